"""A locally connected layer's products, as cuBLAS's of a matrix for each position. See local.cu."""

import cupy
import numpy as np

from convcp.kernels.cuda.launch import BLOCK, ceil_div, launch
from convcp.kernels.cuda.maps import geometry
from convcp.models.description import Branch

_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


def _product(
    a: cupy.ndarray, b: cupy.ndarray, turn_a: bool = False, turn_b: bool = False
) -> cupy.ndarray:
    """Of the last two axes, either transposed. CuPy's own would first copy a transposed batch."""
    a, b = cupy.ascontiguousarray(a), cupy.ascontiguousarray(b)
    rows, inner = a.shape[2:][:: -1 if turn_a else 1]
    other, columns = b.shape[2:][:: -1 if turn_b else 1]
    if (*a.shape[:2], inner) != (*b.shape[:2], other):  # cuBLAS checks no index
        raise ValueError(f"matrices of {a.shape} and {b.shape} don't fit")
    if (count := a.shape[0] * a.shape[1]) == 1:
        return (a[0, 0].T if turn_a else a[0, 0]).dot(b[0, 0].T if turn_b else b[0, 0])[None, None]
    out = cupy.empty((*a.shape[:2], rows, columns), np.float32)
    # To cuBLAS each matrix is its transpose, so the factors change places.
    cupy.cuda.cublas.sgemmStridedBatched(
        out.device.cublas_handle, int(turn_b), int(turn_a), columns, rows, inner, _ONE.ctypes.data,
        b.data.ptr, b.shape[3], inner * columns, a.data.ptr, a.shape[3], rows * inner,
        _ZERO.ctypes.data, out.data.ptr, columns, rows * columns, count,
    )  # fmt: skip
    return out


class LocalProducts:
    """The methods of `Wiring`, for float32 arrays. `inputs` is (row, column, channel)."""

    def __init__(self, branch: Branch, inputs: tuple[int, int, int]) -> None:
        self._inputs, self._kernel = inputs, branch.kernel
        self._positions = branch.output_size(inputs[:2])
        self._geometry = geometry(branch, (inputs[2], *inputs[:2]))

    def patches(self, x: cupy.ndarray) -> cupy.ndarray:
        patches = cupy.empty((*self._positions, *self._kernel[::-1], *x.shape[2:]), np.float32)
        depth = x.shape[2] * x.shape[3]
        grid = patches.size // depth, ceil_div(depth, 4 * BLOCK)
        arguments = cupy.ascontiguousarray(x), self._geometry, depth, patches
        launch("local.unfold", grid, BLOCK, arguments)
        return patches.transpose(0, 1, 3, 2, 4, 5)

    def _matrices(self, patches: cupy.ndarray) -> cupy.ndarray:
        return patches.transpose(0, 1, 3, 2, 4, 5).reshape(*self._positions, -1, patches.shape[5])

    def up(self, W: cupy.ndarray, patches: cupy.ndarray) -> cupy.ndarray:
        return _product(W, self._matrices(patches))

    def down(self, W: cupy.ndarray, y: cupy.ndarray) -> cupy.ndarray:
        x = cupy.empty((*self._inputs, y.shape[3]), np.float32)
        depth = x.shape[2] * x.shape[3]
        arguments = _product(W, y, turn_a=True), self._geometry, depth, x
        launch("local.fold", (x.size // depth * ceil_div(depth, BLOCK),), BLOCK, arguments)
        return x

    def outer(self, y: cupy.ndarray, patches: cupy.ndarray) -> cupy.ndarray:
        return _product(y, self._matrices(patches), turn_b=True)
