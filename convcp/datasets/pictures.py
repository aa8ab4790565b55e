"""Picture files as people have them, brought to one size, one orientation and one scale."""

import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median_low

import numpy as np
from PIL import ExifTags, Image, ImageOps

from convcp.devices import require_memory
from convcp.errors import InputError

Size = tuple[int, int]  # (height, width)

# Pillow would also open PostScript, by running it.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2"),
    *(".heic", ".heif", ".avif", ".dcm"),  # unreadable, but not to be left out without a word
}
LARGEST_KEPT = 256  # side of pictures that all have one size
LARGEST_CHOSEN = 128
SMALL_FILE = 20_000  # bytes, stored or decoded
_UPRIGHTING = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)


class UnreadablePicture(InputError):
    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}; {remedy}" if remedy else cause)
        self.cause = cause


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps a plain TIFF, and garbles it if its orientation is sideways.
        with path.open("rb") as file, Image.open(file, formats=FORMATS) as image:
            yield image
    except Image.DecompressionBombError as error:
        cause = f"{path} has too many pixels"
        raise UnreadablePicture(cause, "scale it down, or remove it") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or in an unknown format"
        raise UnreadablePicture(
            f"can't read the picture {path} ({cause})", "remove it, or save it as PNG or JPEG"
        ) from error


def _orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF by itself.
    return 1 if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation, 1)


def upright_size(path: Path) -> Size:
    with _opened(path) as image:
        return image.size if _orientation(image) in _SIDEWAYS else (image.height, image.width)


def usual_size(paths: Sequence[Path]) -> Size:
    """The size that all share. Or else, and for large ones, the median within `LARGEST_CHOSEN`."""
    sizes = [upright_size(path) for path in paths]
    if len(set(sizes)) == 1 and max(sizes[0]) <= LARGEST_KEPT:
        return sizes[0]
    height, width = map(median_low, zip(*sizes, strict=True))
    factor = min(1, LARGEST_CHOSEN / max(height, width))
    return max(1, round(height * factor)), max(1, round(width * factor))


def _read(path: Path, size: Size, as_grey: bool) -> tuple[np.ndarray, bool]:
    """(channel, row, column), and whether the file holds floats, which keep their values.

    Others come on the 0–255 scale; as float32 where the file has more than 8 bits.
    """
    with _opened(path) as stored:
        stored.draft(None, (2 * max(size),) * 2)  # a large JPEG decodes faster at a fraction
        stored.load()
        # `ImageOps.exif_transpose` would also rewrite the tags, and fails on a camera's odd ones.
        turn = _UPRIGHTING.get(_orientation(stored))
        image = stored if turn is None else stored.transpose(turn)
        holds_floats = image.mode == "F"
        if image.mode.startswith(("I", "F")):  # `convert` would clip these at 255
            white = np.float32(1 if holds_floats else 257)
            image = Image.fromarray(np.asarray(image).astype(np.float32) / white)
        else:
            if image.has_transparency_data:
                ground = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(ground, image.convert("RGBA"))
            image = image.convert("L" if as_grey or image.mode in ("1", "L") else "RGB")
    whole = np.asarray(image)
    if holds_floats and not np.isfinite(whole).all():
        cause = f"{path} contains NaN or infinity"
        raise UnreadablePicture(cause, "remove it, or fill in those values")
    pixels = whole if image.size == size[::-1] else np.asarray(ImageOps.fit(image, size[::-1]))
    if image.mode == "F":  # resampling overshoots at edges
        pixels = pixels.clip(whole.min(), whole.max())
    pixels = np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1))  # to compare quickly
    return pixels[:1] if (pixels == pixels[:1]).all() else pixels, holds_floats


def read_square(path: Path, side: int) -> np.ndarray:
    """The centre square as RGB bytes, (channel, row, column). Floats within 0–1 are fractions."""
    pixels, holds_floats = _read(path, (side, side), as_grey=False)
    if pixels.dtype != np.uint8:
        white = 255 if holds_floats and 0 <= pixels.min() <= pixels.max() <= 1 else 1
        pixels = np.rint(white * pixels).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(pixels, (3, side, side)))


def _on_one_scale(read: list[tuple[np.ndarray, bool]]) -> list[np.ndarray]:
    """Among files of whole numbers, floats from 0 to 1 would be black."""
    floats = [pixels for pixels, holds_floats in read if holds_floats]
    widen = len(floats) < len(read) and all(0 <= each.min() <= each.max() <= 1 for each in floats)
    return [255 * pixels if widen and holds_floats else pixels for pixels, holds_floats in read]


def read_pictures(paths: Sequence[Path], size: Size, channels: int | None = None) -> np.ndarray:
    """(picture, channel, row, column), each scaled to cover `size` and cut to its centre.

    Without `channels` there are three if any picture has colour, and else one.
    """
    if channels not in (None, 1, 3):
        raise InputError(
            f"the model takes {channels} channels, and picture files have 1 or 3; give an .npy"
        )
    purpose = f"holding {len(paths):,} pictures of {size[0]}x{size[1]}"
    values = len(paths) * (channels or 3) * size[0] * size[1]
    require_memory(2 * values, purpose, "choose a smaller --size, or fewer pictures")
    # Small files are mostly Python's work, in which threads only hold each other up.
    sizes = [path.stat().st_size for path in paths[:: len(paths) // 20 + 1] if path.is_file()]
    pool = ThreadPoolExecutor(4 if max([values // max(1, len(paths)), *sizes]) > SMALL_FILE else 1)
    step = min(32, len(paths) // 64 + 1)  # a task costs as much as a small picture
    tasks = (paths[start : start + step] for start in range(0, len(paths), step))
    try:
        read = pool.map(lambda some: [_read(path, size, channels == 1) for path in some], tasks)
        pictures = _on_one_scale([picture for some in read for picture in some])
    finally:
        pool.shutdown(cancel_futures=True)
    shape = (channels or max(map(len, pictures)), *size)
    return np.stack([np.broadcast_to(picture, shape) for picture in pictures])
