"""Randomness as a function of the seed and the iteration, so that a resumed run repeats it."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController


class Stream(IntEnum):
    """Independent uses of one seed."""

    STACK = 0
    READOUT = 1
    PRETRAINING = 2
    FINETUNING = 3
    DROPOUT = 4
    HELD_OUT = 5
    START = 6
    PATCHES = 7
    VIEWS = 20  # crops and flips of streamed pictures


@cache  # finding them takes longer than a batch's features
def _libraries(with_scipy: bool) -> ThreadpoolController:
    if with_scipy:
        import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)
    return ThreadpoolController()


@contextmanager
def one_blas_thread(with_scipy: bool = True) -> Iterator[None]:
    """Threaded products round differently, and a seed must give one result on any machine size.

    What multiplies only with NumPy may do without loading SciPy's BLAS, which is slow.
    """
    with _libraries(with_scipy).limit(limits=1, user_api="blas"):
        yield


@contextmanager
def seeded(seed: int, stream: Stream, iteration: int = 0, xp: Any = np) -> Iterator[None]:
    """Seed NumPy's global generator for a while: Chainer's initializers and dropout use it.

    On a GPU they use CuPy's. With CuPy as `xp`, the current device's is seeded too, and stays so.
    """
    if xp is not np:
        (number,) = np.random.SeedSequence([seed, stream, iteration]).generate_state(1, np.uint64)
        xp.random.seed(int(number))
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed([seed, stream, iteration])  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


@lru_cache(maxsize=2)
def shuffle(count: int, seed: int, stream: Stream, number: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, stream, number]).permutation(count)


def batch_indices(count: int, batch: int, seed: int, stream: Stream, iteration: int) -> np.ndarray:
    """The next `batch` samples of an endless row of shuffled passes over the data."""
    first, offset = divmod(iteration * batch, count)
    passes = range(first, first + (offset + batch - 1) // count + 1)
    shuffles = [shuffle(count, seed, stream, number) for number in passes]
    row = shuffles[0] if len(shuffles) == 1 else np.concatenate(shuffles)
    return row[offset : offset + batch]
