"""Devices, of which one is current; the capture of graphs; and one product of cuBLAS."""

import ctypes
import types
from contextlib import nullcontext

import numpy as np

from cupy import emulation

_current = [0]
Event = None  # Chainer imports this name
using_allocator = nullcontext


class MemoryPool:
    """CuPy's keeps its blocks, even once it is dropped, until they are freed on their device."""

    malloc = None

    def __init__(self):
        emulation.pools.add((id(self), Device().id))

    def free_all_blocks(self):
        emulation.pools.discard((id(self), Device().id))


class Stream(nullcontext):
    """Only for capturing. As on a device, nothing runs until the graph is launched."""

    def __init__(self, non_blocking):
        super().__init__()

    def begin_capture(self):
        assert emulation.captured is None
        emulation.captured = []

    def end_capture(self):
        actions, emulation.captured = emulation.captured, None
        return types.SimpleNamespace(launch=lambda: [action() for action in actions])


def _matrices(pointer, count, stride, rows, columns, leading, turned=0):
    """As BLAS has them: by columns, which lie `leading` floats apart."""
    rows, columns = (columns, rows) if turned else (rows, columns)
    assert leading >= rows and turned in (0, 1)
    first = np.ctypeslib.as_array(ctypes.cast(pointer, ctypes.POINTER(ctypes.c_float)), (1,))
    strides = 4 * stride, 4, 4 * leading
    view = np.lib.stride_tricks.as_strided(first, (count, rows, columns), strides)
    return view.swapaxes(1, 2) if turned else view


def _batched_product(
    handle, turn_a, turn_b, m, n, k, alpha, a, lda, a_stride, b, ldb, b_stride, beta, c, ldc,
    c_stride, count,
):  # fmt: skip
    assert handle == Device().cublas_handle
    alpha, beta = (ctypes.c_float.from_address(each).value for each in (alpha, beta))
    a = _matrices(a, count, a_stride, m, k, lda, turn_a)
    b = _matrices(b, count, b_stride, k, n, ldb, turn_b)
    c = _matrices(c, count, c_stride, m, n, ldc)
    c[...] = alpha * a @ b + (beta * c if beta else 0)


cublas = types.SimpleNamespace(sgemmStridedBatched=_batched_product)


def _properties(device):
    if not 0 <= device < emulation.DEVICES:
        raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
    return {"name": b"Emulated GPU", "major": 7, "minor": 0}


runtime = types.SimpleNamespace(
    getDeviceProperties=_properties, getDeviceCount=lambda: emulation.DEVICES
)


class Device:
    compute_capability = "70"

    def __init__(self, device=None):
        self.id = _current[-1] if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __enter__(self):
        _properties(self.id)
        _current.append(self.id)
        return self

    def __exit__(self, *exception):
        _current.pop()

    def use(self):
        _properties(self.id)
        _current[-1] = self.id

    def synchronize(self):
        emulation.wait("synchronize")

    @property
    def cublas_handle(self):
        return 1000 + self.id

    @property
    def mem_info(self):
        return emulation.free_memory, 16 * 10**9
