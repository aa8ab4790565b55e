"""Chainer's convolution and max-pooling, several times as fast on the CPU.

Their results have Chainer's shape, (picture, channel, row, column), but lie in memory with the
channels last, where a patch is a few runs and a vector holds neighbouring channels.
"""

import math
from typing import Any

import chainer
import chainer.functions as F
import numpy as np
from chainer import Variable
from chainer.utils.conv import get_conv_outsize

from convcp.functions.strided import apart, einsum, is_compiled, padded, patches_of
from convcp.kernels.cpu import pooling
from convcp.kernels.cpu.layout import GROUP
from convcp.kernels.cpu.memory import aligned_empty
from convcp.models.description import Pair, Pooling

_X, _W, _Y = range(3)
FEW_WEIGHTS = 4096


def channels_last(maps: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(maps.transpose(0, 2, 3, 1))


def _channels_first(maps: np.ndarray) -> np.ndarray:
    return maps.transpose(0, 3, 1, 2)


class Convolution(chainer.FunctionNode):
    """The derivative of Σ y · conv(x, W) by one of x, W and y, given the other two in that order.

    By y that is the convolution itself. Each of the three has the other two as its gradients.
    """

    def __init__(
        self, wanted: int, shapes: Any, stride: Pair, pad: Pair, patches: Any = None
    ) -> None:
        self.wanted, self.shapes, self.stride, self.pad = wanted, shapes, stride, pad
        self.patches = patches  # x's, if they are at hand

    def forward_cpu(self, inputs: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray]:
        # n is a picture, y and x a position, i and j the kernel's, c a channel and f a filter.
        self.retain_inputs((0, 1))
        return ((self._by_x, self._by_W, self._by_y)[self.wanted](*inputs),)

    def _patches_of(self, x: np.ndarray) -> np.ndarray:
        if self.patches is None:
            frames = padded(channels_last(x), 1, self.pad)
            self.patches = patches_of(frames, 1, self.shapes[_W][2:], self.stride)
        return self.patches

    def _by_y(self, x: np.ndarray, W: np.ndarray) -> np.ndarray:
        patches = self._patches_of(x)
        y = aligned_empty((*patches.shape[:3], len(W)), x.dtype)
        return _channels_first(einsum("nyxijc,fcij->nyxf", patches, W, y))

    def _by_W(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        filters, channels, *kernel = self.shapes[_W]
        # Few weights give threads too little to share, so then each picture is summed by itself.
        parts = len(x) if math.prod(self.shapes[_W]) <= FEW_WEIGHTS and y[0, 0].size > 16 else 1
        # Filters make the best vectors, but a dense layer's weights would take long to transpose.
        if max(kernel) == 1:
            W = aligned_empty((parts, filters, channels, *kernel), x.dtype)
        else:
            W = aligned_empty((parts, *kernel, channels, filters), x.dtype).transpose(0, 4, 3, 1, 2)
        einsum("nyxijc,nyxf->nfcij", self._patches_of(x), channels_last(y), W)
        return np.ascontiguousarray(W.sum(axis=0) if parts > 1 else W[0])

    def _by_x(self, W: np.ndarray, y: np.ndarray) -> np.ndarray:
        pictures, channels, height, width = self.shapes[_X]
        (top, left), kernel, size = self.pad, W.shape[2:], y.shape[2:]
        W, y = channels_last(W), channels_last(y)
        frame = aligned_empty((pictures, height + 2 * top, width + 2 * left, channels), y.dtype)
        inside = np.s_[:, top : top + height, left : left + width]
        if self.stride == (1, 1) and height * width <= 2 * math.prod(size):
            # Gathering is faster than scattering, unless most of what it gathers is padding.
            around = patches_of(padded(y, 1, (kernel[0] - 1, kernel[1] - 1)), 1, kernel, (1, 1))
            einsum("nyxijf,fijc->nyxc", around[inside], W[:, ::-1, ::-1], frame[inside])
        else:
            frame.fill(0)
            patches = patches_of(frame, 1, kernel, self.stride)
            for some in apart(size, kernel, self.stride):
                einsum("nyxf,fijc->nyxijc", y[:, *some], W, patches[:, *some], add=True)
        return _channels_first(frame[inside])

    def backward(self, indexes: tuple[int, ...], gradients: tuple[Variable]) -> list[Variable]:
        parts, given = list(self.get_retained_inputs()), [i for i in range(3) if i != self.wanted]
        parts.insert(self.wanted, gradients[0])
        settings = self.shapes, self.stride, self.pad, None if self.wanted == _X else self.patches
        return [
            Convolution(i, *settings).apply(parts[:i] + parts[i + 1 :])[0]
            for i in (given[index] for index in indexes)
        ]


def convolution_2d(x: Any, W: Any, stride: Pair = (1, 1), pad: Pair = (0, 0)) -> Variable:
    fits = x.ndim == W.ndim == 4 and x.shape[1] == W.shape[1]
    sizes = zip(x.shape[2:], W.shape[2:], stride, pad, strict=False)
    size = [get_conv_outsize(*axis) for axis in sizes]
    if not (fits and min(size) > 0 and is_compiled(*map(chainer.as_array, (x, W)))):
        return F.convolution_2d(x, W, stride=stride, pad=pad)  # which also says what doesn't fit
    shapes = x.shape, W.shape, (len(x), len(W), *size)
    return Convolution(_Y, shapes, stride, pad).apply((x, W))[0]


def weighted_patches(
    x: np.ndarray, y: np.ndarray, kernel: Pair, stride: Pair, pad: Pair
) -> np.ndarray:
    """For each channel of y, the sum of x's patches, each weighted by y at its position."""
    shapes = x.shape, (y.shape[1], x.shape[1], *kernel), y.shape
    return Convolution(_W, shapes, stride, pad).apply((x, y))[0].array


class MaxPooling(chainer.FunctionNode):
    def __init__(self, window: Pooling) -> None:
        self.window = window

    def forward_cpu(self, inputs: tuple[np.ndarray]) -> tuple[np.ndarray]:
        self.retain_inputs((0,))
        self.retain_outputs((0,))
        x, window = channels_last(inputs[0]), self.window
        maxima = aligned_empty((len(x), *window.output_size(x.shape[1:3]), x.shape[3]), x.dtype)
        pooling.pool_values(x, x.shape[3], (*window.size, *window.stride), 0, maxima)
        return (_channels_first(maxima),)

    def backward(self, indexes: tuple[int], gradients: tuple[Variable]) -> Any:
        (x,), (maxima,), window = (
            self.get_retained_inputs(),
            self.get_retained_outputs(),
            self.window,
        )
        if chainer.config.enable_backprop:  # the gradient is to have a gradient of its own
            pooled = F.max_pooling_2d(x, window.size, window.stride)
            return chainer.grad([pooled], [x], gradients, enable_double_backprop=True)
        values, maxima, gy = (channels_last(each.array) for each in (x, maxima, *gradients))
        gx = aligned_empty(values.shape, values.dtype)
        pooling.unpool(values, maxima, gy, (*window.size, *window.stride), gx)
        return (Variable(_channels_first(gx)),)


def max_pooling_2d(x: Variable, window: Pooling) -> Variable:
    """The last window may hang over the edge, and a tie's gradient goes to the first."""
    if is_compiled(x.array) and min(window.output_size(x.shape[2:])) > 0:
        return MaxPooling(window).apply((x,))[0]
    return F.max_pooling_2d(x, window.size, window.stride)


def channel_maxima(x: Any) -> Any:
    """x.max(axis=1, keepdims=True)"""
    if not (is_compiled(x) and x.ndim == 4 and x.shape[1] >= GROUP and x.strides[1] == x.itemsize):
        return x.max(axis=1, keepdims=True)
    maxima = np.empty((len(x), 1, *x.shape[2:]), x.dtype)
    pooling.pool_channels(channels_last(x), maxima)
    return maxima
