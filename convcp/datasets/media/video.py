"""Video files, through PyAV, which the extra "video" brings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from convcp.datasets.media.frames import Deep, Frame, Reel, UnreadablePicture, require_within_limits
from convcp.errors import InputError

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".ogv"),
)
# FFmpeg would also follow a playlist, to other files and over the network.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,asf,flv,mpeg,mpegvideo,mpegts,m4v,ogg"}
_ORIENTATIONS = {  # of EXIF, by the signs of a, b, c and d in the display matrix
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


@contextmanager
def _stream(path: Path) -> Iterator[Any]:
    try:
        import av
    except ImportError as error:
        raise InputError(
            f"{path} is a video, and reading it needs PyAV; run pip install av, or install convcp "
            "with its extra [video]"
        ) from error
    with path.open("rb") as file, av.open(file, "r", container_options=_CONTAINERS) as container:
        if (stream := container.streams.best("video")) is None:
            raise UnreadablePicture(f"{path} holds no video", "remove it")
        yield stream


def _length(stream: Any, path: Path) -> int:
    """By its packets. Headers may lack the count, or include what an editor has trimmed off."""
    container, pixels = stream.container, stream.codec_context.width * stream.codec_context.height
    require_within_limits(path, 0, pixels)
    count, end, is_broken = 0, 0.0, False
    for packet in container.demux():
        if packet.size and packet.stream is stream:
            count, is_broken = count + (not packet.is_discard), packet.is_corrupt
            require_within_limits(path, count, pixels)
        if packet.pts is not None:
            end = max(end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
    # Matroska ends without an error, wherever it is cut.
    stated = (container.duration or 0) / 1e6 if "matroska" in container.format.name else 0
    if is_broken or not count or end < 0.9 * stated - 0.2:
        raise UnreadablePicture(f"{path} is cut off", "copy it again, or remove it")
    return count


def _orientation(frame: Any) -> int:
    """A phone stores what its sensor saw, with a matrix that turns it upright."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    signs = np.rint(np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]] / 2**16).clip(-1, 1)
    return _ORIENTATIONS.get(tuple(signs.astype(int).tolist()), 1)


def _converted(frame: Any, width: int) -> Frame:
    from av.video.reformatter import Interpolation as Flags

    components = frame.format.components
    is_deep = components[0].bits > 8
    if any(component.is_alpha for component in components):
        formats = "rgba", "rgba64le"
    elif frame.format.name.startswith("gray"):
        formats = "gray", "gray16le"
    else:
        formats = "rgb24", "rgb48le"
    exact = Flags.BICUBIC | Flags.ACCURATE_RND | Flags.BITEXACT | Flags.FULL_CHR_H_INT
    stored = frame.to_ndarray(format=formats[is_deep], width=width, interpolation=exact, threads=1)
    return Deep.of(stored) if is_deep else Image.fromarray(stored)


def reel_of(path: Path) -> Reel:
    def frames(numbers: Sequence[int]) -> Iterator[Frame]:
        with _stream(path) as stream:
            decoded, at, frame = stream.container.decode(stream), -1, None
            for number in numbers:
                # A recording that starts between key frames gives fewer frames than it has packets.
                while at < number and (following := next(decoded, None)) is not None:
                    at, frame = at + 1, following
                if at < 0.9 * number - 1:
                    raise UnreadablePicture(f"{path} has damaged frames", "encode it again")
                yield _converted(frame, round(frame.width * aspect))  # type: ignore[union-attr]

    with _stream(path) as stream:
        length, aspect = _length(stream, path), stream.sample_aspect_ratio or 1
    with _stream(path) as stream:
        first = next(stream.container.decode(stream))
        return Reel(length, first.height, round(first.width * aspect), frames, _orientation(first))
