import sys

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from convcp.datasets import load_samples
from convcp.datasets.media import frames

CLIP = np.random.default_rng(0).integers(256, size=(6, 16, 32, 3), dtype=np.uint8)
LEVELS = np.linspace([200, 20, 60], [20, 120, 220], 12).astype(np.uint8)
FADE = np.ascontiguousarray(np.broadcast_to(LEVELS[:, None, None], (12, 16, 32, 3)))


def save(path, clip, codec="png", pixels="rgb24", given="rgb24", prepare=None, first=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options=options) as container:
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = container.add_stream(codec, rate=25, options=quiet)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *clip.shape[1:3], pixels
        if prepare:
            prepare(stream)
        for number, picture in enumerate(clip, first):
            frame = av.VideoFrame.from_ndarray(picture, given)
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def one(path, **options):
    (x,) = load_samples(path.parent, **options)[0]
    return np.moveaxis(x, 0, -1)


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.MOV", "libx265", "yuv420p10le"),
        ("a.mts", "libx264", "yuv420p"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.wmv", "wmv2", "yuv420p"),
        ("a.mpg", "mpeg2video", "yuv420p"),
    ],
)
def test_usual_codecs_give_every_frame_in_order(tmp_path, name, codec, pixels):
    assert_allclose(one(save(tmp_path / name, FADE, codec, pixels)).astype(float), FADE, atol=7)


def test_random_clips_give_frames_evenly_apart(tmp_path):
    rng = np.random.default_rng(1)
    for _ in range(12):
        (length, height, width), wanted = rng.integers(1, 30, 3), int(rng.integers(2, 12))
        clip = rng.integers(256, size=(length, height, width, 3), dtype=np.uint8)
        found = one(save(tmp_path / "a.mov", clip), size=(wanted, height, width))
        assert_array_equal(found, clip[np.arange(wanted) * length // wanted])


def test_deep_video_keeps_every_level(tmp_path):
    clip = CLIP[..., 0] * np.uint16(3)
    path = save(tmp_path / "a.mkv", clip, "ffv1", "gray16le", "gray16le")
    assert_allclose(one(path)[..., 0], clip / 257, rtol=1e-6)


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_turned_phone_is_undone(tmp_path, turns, is_mirrored):
    def turn(stream):
        stream.set_display_rotation(90 * turns, hflip=is_mirrored)

    expected = np.rot90(CLIP, turns, axes=(1, 2))[:, :, :: -1 if is_mirrored else 1]
    assert_array_equal(one(save(tmp_path / "a.mov", CLIP, prepare=turn)), expected)


def test_wide_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = 2

    path = save(tmp_path / "a.mp4", FADE, "libx264", "yuv420p", prepare=widen)
    assert one(path).shape == (12, 16, 64, 3)


def test_frames_that_an_editor_trimmed_off_stay_out(tmp_path):
    path = save(tmp_path / "a.mp4", FADE, "libx264", "yuv420p", first=-4)
    assert_allclose(one(path).astype(int), FADE[4:], atol=7)


def test_folders_of_unequal_clips(tmp_path):
    save(tmp_path / "train/a/1.mov", CLIP)
    save(tmp_path / "train/b/2.mov", CLIP[:3])
    save(tmp_path / "train/b/3.mov", np.pad(CLIP, [(0, 0), (0, 0), (8, 8), (0, 0)]))
    save(tmp_path / "test/b/4.mov", CLIP.repeat(2, axis=0))
    X, y = load_samples(tmp_path)
    assert y.tolist() == ["a", "b", "b"]
    assert_array_equal(np.moveaxis(X, 1, -1), [CLIP, CLIP[:3].repeat(2, axis=0), CLIP])
    assert_array_equal(load_samples(tmp_path, "test")[0], X[:1])


@pytest.mark.parametrize(
    ("name", "options"), [("a.mov", {}), ("a.mov", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_a_cut_off_video_is_refused(tmp_path, refused, name, options):
    path = save(tmp_path / name, CLIP.repeat(5, axis=0), "libx264rgb", **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    refused(tmp_path, f"{name}.*(cut off|Invalid data)")


def test_a_playlist_is_not_followed(tmp_path, refused, monkeypatch):
    monkeypatch.chdir(save(tmp_path / "other.mov", CLIP).parent)
    (tmp_path / "set").mkdir()
    (tmp_path / "set/a.mp4").write_text("ffconcat version 1.0\nfile other.mov\n")
    refused(tmp_path / "set", "can't read the video .*a.mp4")


def test_a_long_video_and_a_missing_extra_are_named(tmp_path, refused, monkeypatch):
    save(tmp_path / "a.mov", CLIP)
    monkeypatch.setattr(frames, "MOST_FRAMES", 5)
    refused(tmp_path, "more than 5 frames; cut it into clips")
    monkeypatch.setitem(sys.modules, "av", None)
    refused(tmp_path, r"a.mov is a video.*extra \[video\]")
