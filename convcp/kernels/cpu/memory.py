"""Arrays that start on a cache line, and are used again, since fresh pages are slow to touch."""

import math
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

SLACK = 128  # bytes after an array's end, which a vector may read
REMEMBERED = 1 << 26

# glibc keeps freed blocks only up to the size of the largest so far, and at most 32 MiB (see
# mallopt(3)). After this one, a step's temporary arrays reuse their pages.
np.empty(31 << 20, np.uint8)

_pool: ContextVar["Pool | None"] = ContextVar("pool", default=None)


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = allocate(size + 64 + SLACK, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """From the pool that is in use, if there is one."""
    pool = _pool.get()
    return _aligned(pool.take if pool else np.empty, shape, dtype)


def remembered(size_of: Callable[[Any], int]) -> Any:
    """A cache of a function's latest results, up to `REMEMBERED` bytes."""
    return cached(LRUCache(REMEMBERED, size_of), lock=threading.Lock())


class Pool:
    """Memory for steps that repeat. It comes back when its last view is gone."""

    def __init__(self) -> None:
        self._free: dict[int, list[np.ndarray]] = {}  # by size, for those that this step has taken
        self._earlier: dict[int, list[np.ndarray]] = {}  # and for the others of the last step

    def take(self, count: int, dtype: Any) -> np.ndarray:
        free = self._free.setdefault(count, self._earlier.pop(count, []))
        owner = free.pop() if free else np.empty(count, dtype)
        lent = np.frombuffer(owner.data, dtype)  # its views keep this alive, not the owner
        weakref.finalize(lent, free.append, owner)
        return lent

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """For one step. What it doesn't take is let go, as when the batch's size changes."""
        token, self._earlier, self._free = _pool.set(self), self._free, {}
        try:
            yield
        finally:
            _pool.reset(token)
            self._earlier = {}


class Buffers:
    """Working arrays by name."""

    def __init__(self) -> None:
        self._arrays: dict[str, np.ndarray] = {}

    def get(self, name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Zeros at first, and then what the last user left."""
        array = self._arrays.get(name)
        if array is None or array.shape != shape:
            array = self._arrays[name] = aligned_zeros(shape, dtype)
        return array
