"""Which inputs each unit of a layer sees, and the three products over those connections.

Activity is laid out as (height, width, channels, batch). With the batch last, a position's patch is
a matrix, and a whole layer is one batched product. The arrays may be NumPy's or CuPy's.
"""

import math
from dataclasses import dataclass
from typing import Any

from chainer.backend import get_array_module

Array = Any
Shape = tuple[int, int, int]  # height, width, channels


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

    @property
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

    def up(self, W: Array, x: Array) -> Array:
        """W x."""
        return W @ self._patches(x)

    def down(self, W: Array, y: Array) -> Array:
        """Wᵀ y. A row of positions at a time, so that what is added up is still in the cache."""
        (height, width, channels), (rows, columns, _) = self.inputs, self.outputs
        (kernel_height, kernel_width), stride = self.kernel, self.stride
        padded = self._padded_zeros(y)
        for row in range(rows):
            shares = W[0 if self.shared else row].swapaxes(1, 2) @ y[row]
            shares = shares.reshape(columns, kernel_width, kernel_height, channels, -1)
            strip = padded[row * stride : row * stride + kernel_height].swapaxes(0, 1)
            for j in range(kernel_width):
                strip[j::stride][:columns] += shares[:, j]
        return padded[self.pad : self.pad + height, self.pad : self.pad + width]

    def outer(self, y: Array, x: Array, out: Array | None = None) -> Array:
        """y xᵀ at the connections, summed over the batch. It may be written into `out`."""
        patches = self._patches(x).swapaxes(2, 3)
        if not self.shared:
            return get_array_module(y).matmul(y, patches, out=out)
        by_column = y[0] @ patches[0]
        for row in range(1, len(y)):
            by_column += y[row] @ patches[row]
        return by_column.sum(axis=0).reshape(self.weight_shape)

    def _padded_zeros(self, like: Array) -> Array:
        height, width, channels = self.inputs
        shape = height + 2 * self.pad, width + 2 * self.pad, channels, like.shape[-1]
        return get_array_module(like).zeros(shape, like.dtype)

    def _patches(self, x: Array) -> Array:
        """(rows, columns, fan-in, batch).

        Each row of positions gets a copy of its strip of the input, column after column. In it the
        patches are overlapping views, so the input is copied about k times instead of k².
        """
        xp, (height, width, _), (rows, columns, _) = get_array_module(x), self.inputs, self.outputs
        if x.shape[:3] != self.inputs:  # the views below would read other memory
            raise ValueError(f"expected activity of shape {self.inputs}, not {x.shape[:3]}")
        if self.pad:
            padded = self._padded_zeros(x)
            padded[self.pad : self.pad + height, self.pad : self.pad + width] = x
            x = padded
        strips = xp.empty((rows, x.shape[1], self.kernel[0], *x.shape[2:]), x.dtype)
        for i in range(self.kernel[0]):
            strips[:, :, i] = x[i :: self.stride][:rows]
        row, column, _, channel, sample = strips.strides
        return xp.lib.stride_tricks.as_strided(
            strips,
            (rows, columns, self.fan_in, x.shape[-1]),
            (row, column * self.stride, channel, sample),
        )
