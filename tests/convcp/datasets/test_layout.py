import numpy as np
import pytest

from convcp.datasets.layout import read_layout
from convcp.errors import InputError


@pytest.mark.parametrize(
    ("sample", "axis", "kind", "clip"),
    [
        ((150,), "auto", "series", (1, 1, 1, 150)),
        ((1, 150), "auto", "series", (1, 1, 1, 150)),
        ((150, 1), "auto", "series", (1, 1, 1, 150)),
        ((6, 100), 1, "series", (6, 1, 1, 100)),
        ((100, 6), -1, "series", (6, 1, 1, 100)),
        ((144, 62), 1, "series", (144, 1, 1, 62)),
        ((8, 8), "auto", "pictures", (1, 1, 8, 8)),
        ((40, 101), None, "pictures", (1, 1, 40, 101)),
        ((3, 32, 48), "auto", "pictures", (3, 1, 32, 48)),
        ((32, 48, 13), -1, "pictures", (13, 1, 32, 48)),
        ((200, 3, 3), 1, "pictures", (200, 1, 3, 3)),
        ((900, 1, 6), 1, "pictures", (900, 1, 1, 6)),
        ((10, 32, 48), None, "video", (1, 10, 32, 48)),
        ((3, 10, 32, 48), "auto", "video", (3, 10, 32, 48)),
        ((10, 3, 32, 48), 2, "video", (3, 10, 32, 48)),
        ((3, 32, 48, 3), -1, "video", (3, 3, 32, 48)),
    ],
)
def test_shapes(sample, axis, kind, clip):
    X = np.arange(2 * np.prod(sample)).reshape(2, *sample)
    layout = read_layout(X.shape, axis)
    assert (layout.kind, layout.as_clips(X).shape[1:], layout.clip) == (kind, clip, clip)
    np.testing.assert_array_equal(layout.from_clips(layout.as_clips(X)), X)


@pytest.mark.parametrize(
    ("sample", "axis", "cause"),
    [
        ((32, 32, 3), "auto", "transposed.*channel_axis=-1"),
        ((28, 28, 1), 1, "transposed.*channel_axis=-1"),
        ((32, 32, 3), None, "transposed.*channel_axis=-1"),
        ((3, 32, 32), -1, "transposed.*channel_axis=1"),
        ((128, 9), 1, "transposed.*channel_axis=-1"),
        ((128, 9), "auto", "transposed.*channel_axis=-1"),
        ((64, 1000), -1, "transposed.*channel_axis=1"),
        ((10, 32, 32, 3), "auto", "transposed.*channel_axis=-1"),
        ((10, 3, 32, 32), "auto", "transposed.*channel_axis=2"),
        ((6, 100), "auto", "two ways"),
        ((10, 32, 32), "auto", "two ways"),
        ((32, 32), 0, "not an axis"),
        ((32, 32), 3, "not an axis"),
        ((150,), 1, "channel_axis=None"),
        ((3, 10, 32, 32), None, "state its channel axis"),
    ],
)
def test_doubtful_shapes_are_refused(sample, axis, cause):
    with pytest.raises(InputError, match=cause):
        read_layout((5, *sample), axis)


@pytest.mark.parametrize("frames", [1, 2, 4, 7])
def test_windows_cover_every_frame(frames):
    for length in range(1, 30):
        layout = read_layout((2, 1, length, 9, 9), 1, frames)
        covered = {t for first in layout.starts for t in range(first, first + layout.frames)}
        assert covered == set(range(length))
