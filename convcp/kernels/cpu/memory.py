"""Arrays that start on a cache line, and are used again, since fresh pages are slow to touch."""

import math
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

SLACK = 128  # bytes after an array's end, which a vector may read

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


class Pool:
    """Memory for steps that repeat. It comes back when its last view is gone."""

    def __init__(self) -> None:
        self._free: dict[int, list[np.ndarray]] = defaultdict(list)

    def take(self, count: int, dtype: Any) -> np.ndarray:
        free = self._free[count]
        owner = free.pop() if free else np.empty(count, dtype)
        lent = np.frombuffer(owner.data, dtype)  # its views keep this alive, not the owner
        weakref.finalize(lent, free.append, owner)
        return lent

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _pool.set(self)
        try:
            yield
        finally:
            _pool.reset(token)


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
