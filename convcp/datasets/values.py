"""The scale that an array's values are on."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from convcp.datasets.checks import finite_range

Levels = Literal["0-255", "0-1", "other"]

CHUNK_VALUES = 2**19


class Survey(NamedTuple):
    low: float
    high: float
    levels: Levels  # "0-255" means whole numbers; "0-1" is never said of integers


def chunks(shape: tuple[int, ...], read: Callable[[slice], np.ndarray]) -> Iterator[np.ndarray]:
    size = max(1, CHUNK_VALUES // max(1, math.prod(shape[1:])))
    return (read(slice(start, start + size)) for start in range(0, shape[0] or 1, size))


def survey(parts: Iterable[np.ndarray], source: str) -> Survey:
    """Refuses values that are not finite numbers."""
    low, high, whole, integers = math.inf, -math.inf, True, True
    for part in parts:
        least, most = finite_range(part, source)
        low, high = min(low, least), max(high, most)
        integers = part.dtype.kind in "iu"
        whole = whole and (part.dtype.kind != "f" or np.array_equal(part, np.rint(part)))
    if low >= 0 and whole and 1 < high <= 255:
        return Survey(low, high, "0-255")
    return Survey(low, high, "0-1" if low >= 0 and high <= 1 and not integers else "other")
