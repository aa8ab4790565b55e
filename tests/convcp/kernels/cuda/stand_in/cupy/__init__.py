"""A strict stand-in for CuPy, which computes on the host. It follows the source of CuPy 14.3.

It has only what the project and Chainer use, and it refuses what a device would refuse or get
silently wrong: host arrays among device arrays, arrays of another device, and kernel arguments
that don't fit the signature. Fresh memory holds rubbish. `emulation` has the tests' switches.
"""

import functools
import sys
import types

import numpy as np
from numpy import bool_, float16, float32, float64, int8, int32, int64, uint32  # noqa: F401

from cupy import cuda, emulation  # noqa: F401
from cupy._array import lift, ndarray
from cupy._elementwise import ElementwiseKernel, ReductionKernel  # noqa: F401
from cupy._raw import RawKernel  # noqa: F401

__version__ = "14.3.0"

_ON_ARRAYS = """
    abs absolute add amax argmax ascontiguousarray broadcast_to concatenate copy copyto cos divide
    dot einsum exp expand_dims full_like isfinite log matmul maximum mean minimum multiply ones_like
    pad reshape rollaxis sign sin sort sqrt square squeeze stack subtract sum take tanh tensordot
    transpose where zeros_like
"""
for _name in _ON_ARRAYS.split():
    globals()[_name] = lift(getattr(np, _name), needs_array=True)
for _name in ("arange", "eye", "full", "ones", "zeros"):
    globals()[_name] = lift(getattr(np, _name))

_stride_tricks = types.SimpleNamespace(as_strided=lift(np.lib.stride_tricks.as_strided, True))
lib = types.SimpleNamespace(stride_tricks=_stride_tricks)


def empty(shape, dtype=float, order="C"):
    data = np.empty(shape, dtype, order)
    data.ravel("K").view(np.uint8)[:] = 0xFF  # NaN, -1 or every bit
    return ndarray(data)


def empty_like(a, dtype=None):
    return empty(a.shape, dtype or a.dtype)


def array(obj, dtype=None, copy=True, order="K"):
    if not isinstance(obj, ndarray):
        return ndarray(np.array(obj, dtype, order=order))
    must_copy = copy or obj.device != cuda.Device()
    return ndarray(np.array(obj._data, dtype, order=order, copy=must_copy or None))


def asarray(a, dtype=None, order=None):
    return array(a, dtype, copy=False, order=order or "K")


def split(ary, indices, axis=0):
    return lift(np.split, needs_array=True)(ary, [int(index) for index in indices], axis)


def flatnonzero(a):
    emulation.wait("counting what is not zero")
    return lift(np.flatnonzero, needs_array=True)(a)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def get_array_module(*arrays):
    return sys.modules[__name__] if any(isinstance(a, ndarray) for a in arrays) else np


def memoize(for_each_device=False):
    return functools.cache


def fuse(*args, **options):
    return args[0] if args else lambda function: function


def get_default_memory_pool():
    return types.SimpleNamespace(free_bytes=lambda: 0)


def get_default_pinned_memory_pool():
    return None


class _Random:
    """A generator for each device, which starts from the system's entropy."""

    def __init__(self):
        self._generators = [np.random.default_rng() for _ in range(emulation.DEVICES)]

    def seed(self, seed):
        if not isinstance(seed, int):
            raise TypeError("the seed must be one integer")
        self._generators[cuda.Device().id] = np.random.default_rng(seed)

    def rand(self, *size, dtype=float):
        return ndarray(self._generators[cuda.Device().id].random(size, dtype))


random = _Random()
