"""Calling a kernel. CuPy copies each argument's bytes, and checks none against the signature."""

from collections.abc import Callable, Iterable
from functools import cache
from types import NoneType
from typing import Any

import cupy
import numpy as np

from convcp.kernels.cuda.sources import OPTIONS, source

BLOCK = 256  # threads, where a kernel has no need of its own
LARGEST_INDEX = 2**31 - 1

_SCALARS: dict[type, Callable[[Any], Any]] = {
    bool: np.bool_,
    int: np.int32,
    float: np.float32,
    NoneType: lambda _: np.uintp(0),
}


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def struct(**fields: int) -> np.ndarray:
    """A C struct of ints. CuPy passes a host array of one element by value."""
    return np.array(tuple(fields.values()), [(name, np.int32) for name in fields])


def upload(array: Any, dtype: Any) -> cupy.ndarray:
    """CuPy stages a host array in pinned memory, so this doesn't wait for the device."""
    return cupy.asarray(array, dtype=dtype, order="C")


@cache
def _kernel(name: str) -> cupy.RawKernel:
    unit, function = name.split(".")
    return cupy.RawKernel(source(unit), function, OPTIONS)


def launch(name: str, grid: tuple[int, ...], block: int, arguments: Iterable[Any]) -> None:
    """Queue `unit.kernel`. Python's numbers go as C's int and float, and None as null."""
    typed = tuple(_SCALARS[type(a)](a) if type(a) in _SCALARS else a for a in arguments)
    _kernel(name)(grid, (block,), typed)


def launch_threads(name: str, threads: int, arguments: Iterable[Any], block: int = BLOCK) -> None:
    launch(name, (ceil_div(threads, block),), block, arguments)
