"""The winners-share-all activation, of which winner-takes-all is the default case."""

import math
from typing import Any

import chainer

from convcp.functions.convolution import channel_maxima


class WinnersShareAll(chainer.FunctionNode):
    def __init__(self, wr: float, normalize: bool) -> None:
        self.wr = wr
        self.normalize = normalize

    def forward(self, inputs: tuple[Any]) -> tuple[Any]:
        (x,) = inputs
        xp = chainer.backend.get_array_module(x)
        channels = x.shape[1]
        k = int(channels * self.wr)

        if self.wr >= 1:
            self.winners = xp.ones(x.shape, bool)
            mean_norm = xp.sqrt((x * x).sum(axis=1)).mean()
            shares = x / xp.where(mean_norm > 0, mean_norm, x.dtype.type(1))
        elif k <= 1:
            self.winners = x == channel_maxima(x)
            shares = self.winners
        else:
            # The sort is stable, so of two tied channels the higher ranks higher.
            ranks = x.argsort(axis=1, kind="stable").argsort(axis=1) - (channels - k - 1)
            self.winners = ranks > 0
            length = math.sqrt(k * (k + 1) * (2 * k + 1) / 6)  # of the vector (1, ..., k)
            shares = ranks * self.winners / length

        return ((shares if self.normalize else x * self.winners).astype(x.dtype),)

    def backward(self, indexes: tuple[int], gradients: tuple[Any]) -> tuple[Any]:
        (gy,) = gradients
        return (gy * self.winners.astype(gy.dtype),)


def wsa(x: Any, wr: float = 0.0, normalize: bool = True) -> chainer.Variable:
    """Keep the top k = int(channels * wr) channels at each position, and zero the rest.

    With k <= 1, every channel tied at the maximum gives 1. With k > 1, the winners give their
    ranks 1 ... k, scaled to unit length. With wr >= 1, x is divided by the mean length of its
    channel vectors. With `normalize=False` the winners keep their own values instead.

    The gradient passes unchanged through the winners, and is 0 elsewhere.
    """
    return WinnersShareAll(wr, normalize).apply((x,))[0]
