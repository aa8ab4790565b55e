"""Convolution and pooling of (picture, row, column, channel) maps, on the CPU.

Chainer's own functions keep channels first, and spend most of a step on copying.
"""

from itertools import product

import chainer
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Arrays = tuple[np.ndarray, ...]


class Convolution(chainer.Function):
    """Of (x, W, b), with stride 1 and no padding. W is laid out as Chainer's links hold it."""

    def forward_cpu(self, inputs: Arrays) -> Arrays:
        x, W, b = inputs
        windows = sliding_window_view(x, W.shape[2:], axis=(1, 2)).transpose(0, 1, 2, 4, 5, 3)
        self._filters = W.transpose(0, 2, 3, 1).reshape(len(W), -1)
        self._patches = windows.reshape(-1, self._filters.shape[1])
        y = self._patches @ self._filters.T
        y += b
        return (y.reshape(*windows.shape[:3], len(W)),)

    def backward_cpu(self, inputs: Arrays, gradients: Arrays) -> tuple[np.ndarray | None, ...]:
        x, W, _ = inputs
        pictures, height, width, filters = gradients[0].shape
        gy = gradients[0].reshape(-1, filters)
        gW = (gy.T @ self._patches).reshape(filters, *W.shape[2:], -1).transpose(0, 3, 1, 2)
        gx = None
        if self.inputs[0].requires_grad:
            gx = np.zeros_like(x)
            for row, column in product(*map(range, W.shape[2:])):
                share = gy @ np.ascontiguousarray(W[:, :, row, column])
                covered = gx[:, row : row + height, column : column + width]
                covered += share.reshape(pictures, height, width, -1)
        return gx, np.ascontiguousarray(gW), np.ones(len(gy), gy.dtype) @ gy


class MaxPooling(chainer.Function):
    """Over 2×2 cells. As in Chainer, the last may hang over, and a tie goes to the first."""

    @staticmethod
    def _corners(maps: np.ndarray) -> list[np.ndarray]:
        return [maps[:, row::2, column::2] for row, column in product(range(2), repeat=2)]

    def forward_cpu(self, inputs: Arrays) -> Arrays:
        first, *others = self._corners(inputs[0])
        self._maxima = first.copy()
        for corner in others:
            covered = self._maxima[:, : corner.shape[1], : corner.shape[2]]
            np.maximum(covered, corner, out=covered)
        return (self._maxima,)

    def backward_cpu(self, inputs: Arrays, gradients: Arrays) -> Arrays:
        gx, unclaimed = np.empty_like(inputs[0]), gradients[0].copy()
        for corner, share in zip(self._corners(inputs[0]), self._corners(gx), strict=True):
            covered = np.s_[:, : corner.shape[1], : corner.shape[2]]
            np.multiply(unclaimed[covered], corner == self._maxima[covered], out=share)
            unclaimed[covered] -= share
        return (gx,)
