"""Which inputs each unit of a layer sees, and the three products over those connections.

Activity is laid out as (height, width, channels, batch). With the batch last, a position's patch is
a matrix, and a whole layer is one batched product. The arrays may be NumPy's or CuPy's.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from convcp.functions.strided import Array, apart, einsum, empty, padded, patches_of
from convcp.models.description import Branch

Shape = tuple[int, int, int]  # height, width, channels

# r and c are a position's row and column, i and j the kernel's, h and o the channels that go in and
# out, and n the sample.
OUTER = "rcon,rcijhn->rcojih"


@dataclass(frozen=True)
class Wiring:
    """A locally connected layer's connections, or with `shared` weights a convolution's."""

    inputs: Shape
    channels: int
    kernel: tuple[int, int]
    stride: int = 1
    pad: int = 0
    shared: bool = False

    @classmethod
    def full(cls, inputs: Shape, units: int) -> "Wiring":
        """A fully connected layer has one position, whose patch is the whole input."""
        return cls(inputs, units, kernel=inputs[:2])

    @cached_property
    def outputs(self) -> Shape:
        rows, columns = (
            (size + 2 * self.pad - kernel) // self.stride + 1
            for size, kernel in zip(self.inputs[:2], self.kernel, strict=True)
        )
        return rows, columns, self.channels

    @property
    def fan_in(self) -> int:
        return math.prod(self.kernel) * self.inputs[2]

    @property
    def fan_out(self) -> int:
        """A convolution's, as Chainer counts it. Otherwise each position is a layer of its own."""
        return self.channels * (math.prod(self.kernel) if self.shared else 1)

    @property
    def weight_shape(self) -> tuple[int, int, int, int]:
        """Row, column, channel and patch. A patch runs over kernel column, kernel row, channel."""
        rows, columns = (1, 1) if self.shared else self.outputs[:2]
        return rows, columns, self.channels, self.fan_in

    @cached_property
    def _cuda(self) -> Any:
        from convcp.kernels.cuda.local import LocalProducts  # needs CuPy

        branch = Branch("", self.channels, self.kernel, (self.stride,) * 2, (self.pad,) * 2)
        return LocalProducts(branch, self.inputs)

    def _is_for_cuda(self, x: Array) -> bool:
        """Shared weights make one large product, which CuPy's own einsum does well."""
        return not (isinstance(x, np.ndarray) or self.shared) and x.dtype == np.float32

    def up(self, W: Array, x: Array) -> Array:
        """W x."""
        if self._is_for_cuda(x):
            return self._cuda.up(W, self.patches(x))
        y = empty((*self.outputs, x.shape[-1]), x)
        return einsum("rcojih,rcijhn->rcon", self.unfolded(W), self.patches(x), y)

    def down(self, W: Array, y: Array) -> Array:
        """Wᵀ y."""
        if self._is_for_cuda(y):
            return self._cuda.down(W, y)
        (height, width, channels), pad = self.inputs, self.pad
        frame = empty((height + 2 * pad, width + 2 * pad, channels, y.shape[-1]), y)
        if is_added := self != Wiring.full(self.inputs, self.channels):
            frame.fill(0)
        W, patches = self.unfolded(W), patches_of(frame, 0, self.kernel, (self.stride,) * 2)
        for some in apart(self.outputs[:2], self.kernel, (self.stride,) * 2):
            own = W if self.shared else W[some]
            einsum("rcojih,rcon->rcijhn", own, y[some], patches[some], add=is_added)
        return frame[pad : pad + height, pad : pad + width]

    def outer(self, y: Array, x: Array) -> Array:
        """y xᵀ at the connections, summed over the batch."""
        if self._is_for_cuda(y):
            return self._cuda.outer(y, self.patches(x))
        sums = empty(self.weight_shape, y)
        einsum(OUTER, y, self.patches(x), self.unfolded(sums))
        return sums

    def unfolded(self, W: Array) -> Array:
        """A view with the patch as three axes."""
        return W.reshape(*W.shape[:3], *self.kernel[::-1], -1)

    def patches(self, x: Array) -> Array:
        """(row, column, kernel row, kernel column, channel, batch). The products take these in
        place of x too, which saves padding it twice.
        """
        if x.ndim == 6:
            return x
        if x.shape[:3] != self.inputs:
            raise ValueError(f"expected activity of shape {self.inputs}, not {x.shape[:3]}")
        if self._is_for_cuda(x):
            return self._cuda.patches(x)
        return patches_of(padded(x, 0, (self.pad,) * 2), 0, self.kernel, (self.stride,) * 2)
