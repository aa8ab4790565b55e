"""The networks that the original trains by backpropagation, as its baselines."""

from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

from convcp.functions import channels_last

# Filters of each 5x5 layer. The first two are followed by pooling.
BASELINES = {"mnist": (25, 50), "lenet": (32, 32, 64)}


class NoStack(chainer.Chain):
    """A baseline has no competitive layers: its read-out is the whole network."""

    def forward(self, x: Any, wr: float = 0.0) -> chainer.Variable:
        return chainer.as_variable(x)

    def norm(self) -> None:
        pass


def dense_weights(widths: tuple[int, ...], picture: tuple[int, ...], hidden: int) -> int:
    """The size of a baseline's first dense layer, which dwarfs the rest."""
    size = np.array(picture[1:])
    for number in range(1, len(widths) + 1):
        size = np.maximum(size - 4, 0)
        if number <= 2:
            size = (size + 1) // 2
    return widths[-1] * int(size.prod()) * hidden


class Baseline(chainer.Chain):
    def __init__(self, widths: tuple[int, ...], hidden: int, n_classes: int) -> None:
        super().__init__()
        self.depth = len(widths)
        for number, filters in enumerate(widths, 1):
            self.add_link(f"conv{number}", L.Convolution2D(None, filters, 5))
        self.add_link(f"fc{self.depth + 1}", L.Linear(None, hidden))
        self.add_link(f"fc{self.depth + 2}", L.Linear(None, n_classes))

    def convolve(self, x: Any) -> chainer.Variable:
        for number in range(1, self.depth + 1):
            x = F.relu(self[f"conv{number}"](x))
            if number <= 2:
                x = F.max_pooling_2d(x, 2)
        return x

    def convolve_channels_last(self, x: Any) -> chainer.Variable:
        """The same, several times as fast on the CPU."""
        x = F.transpose(x, (0, 2, 3, 1))
        x.array = np.ascontiguousarray(x.array)
        for number in range(1, self.depth + 1):
            link = self[f"conv{number}"]
            x = channels_last.Convolution()(x, link.W, link.b)
            x = F.relu(channels_last.MaxPooling()(x) if number <= 2 else x)
        return F.transpose(x, (0, 3, 1, 2))

    def forward(self, x: Any) -> chainer.Variable:
        # The links' first call sizes their weights, and refuses pictures that are too small.
        is_sized = self[f"conv{self.depth}"].W.array is not None
        x = self.convolve_channels_last(x) if is_sized and self.xp is np else self.convolve(x)
        hidden = F.dropout(F.relu(self[f"fc{self.depth + 1}"](x)), 0.5)
        return self[f"fc{self.depth + 2}"](hidden)
