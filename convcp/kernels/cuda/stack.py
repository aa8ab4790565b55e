"""A described network on the CUDA kernels, with the interface of `CpuStack`."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import cupy
import numpy as np
from scipy.sparse import csr_array

from convcp.kernels.cuda import screen
from convcp.kernels.cuda.launch import struct, upload
from convcp.kernels.cuda.layer import Join, Layer
from convcp.kernels.cuda.linear import Rows
from convcp.kernels.cuda.maps import (
    SparseMaps,
    from_channels_first,
    from_channels_last,
    list_nonzero,
)
from convcp.kernels.cuda.replay import Replay
from convcp.kernels.cuda.sources import TILE
from convcp.models.description import Branch, Network, Pooling, Shape, Stage

Weights = Mapping[str, tuple[np.ndarray, np.ndarray]]  # W and b by layer name, on the host
_Teach = Callable[[Layer, SparseMaps, cupy.ndarray], None]

STEPS_BEFORE_REPLAY = 2  # by then each layer has compiled its kernels and laid out its weights
MOST_REPLAYED = 2**30  # bytes; a step that needs more is slow enough for the host to keep up


def _takes_all(stage: Stage, branch: Branch, winner_ratio: float) -> bool:
    is_competitive = stage.activation == "wsa" and winner_ratio < 1
    return is_competitive and int(branch.filters * winner_ratio) <= 1


def _screened(network: Network, shapes: Sequence[Shape], winner_ratio: float) -> set[str]:
    """The layers that find their winners on the tensor cores. Their input must be winners."""
    names = set()
    for below, stage, shape in zip(network.stages, network.stages[1:], shapes[1:], strict=False):
        if below.activation == "wsa" and winner_ratio < 1:
            winners = sum(max(1, int(b.filters * winner_ratio)) for b in below.branches)
            # Neighbours often share a winner, so a window holds about half as many as it could.
            density = winners * math.prod(below.pooling.size) / 2 / shape[0]
            names |= {b.name for b in stage.branches if screen.is_worthwhile(b, shape, density)}
    return names


class _Stage:
    def __init__(
        self,
        stage: Stage,
        shape: Shape,
        out_shape: Shape,
        weights: Weights,
        winner_ratio: float,
        screened: set[str],
    ) -> None:
        if stage.has_options or not isinstance(stage.pooling, Pooling):
            raise ValueError("the CUDA kernels cover only the poster's stages")
        self._stage, self._winner_ratio = stage, winner_ratio
        self.is_binary = all(_takes_all(stage, b, winner_ratio) for b in stage.branches)
        channels, height, width = out_shape
        self._pooled_shape = (height, width, channels)
        (size_y, size_x), (stride_y, stride_x) = stage.pooling.size, stage.pooling.stride
        self.layers: list[Layer] = []
        for branch in stage.branches:
            pooling = struct(
                size_y=size_y, size_x=size_x, stride_y=stride_y, stride_x=stride_x,
                height=height, width=width, channels=channels,
                first_channel=sum(layer.branch.filters for layer in self.layers),
            )  # fmt: skip
            name = branch.name
            self.layers.append(Layer(branch, shape, pooling, *weights[name], name in screened))

    def run(self, maps: SparseMaps, teach: _Teach | None, with_output: bool) -> cupy.ndarray | None:
        """The output, (picture, row, column, channel), is that of the weights before they learn."""
        pooled = None
        if with_output:
            pooled = cupy.zeros((len(maps.starts), *self._pooled_shape), np.float32)
        for layer in self.layers:
            is_fused = _takes_all(self._stage, layer.branch, self._winner_ratio)
            learners, responses = layer.compete(
                maps, teach is not None, pooled if is_fused else None, with_output and not is_fused
            )
            if responses is not None:
                self._activate(layer, responses, pooled)
            if teach is not None:
                teach(layer, maps, learners)
        return pooled

    def _activate(self, layer: Layer, u: cupy.ndarray, pooled: cupy.ndarray) -> None:
        if self._stage.activation == "identity":
            layer.pool_responses(u, None, pooled)
        elif self._winner_ratio >= 1:
            layer.pool_responses(u, cupy.sqrt((u * u).sum(axis=1)).mean(), pooled)
        else:
            layer.share_ranks(u, int(layer.branch.filters * self._winner_ratio), pooled)


class CudaStack:
    """Competitive steps and features for batches of (picture, channel, row, column).

    It lives on the device that is current when it is made. A batch may be there or on the host.
    """

    def __init__(
        self, network: Network, picture: Shape, weights: Weights, winner_ratio: float = 0.0
    ) -> None:
        self._device = cupy.cuda.Device()
        self._shapes = shapes = network.shapes(picture)
        self._dampings = network.dampings()
        screened = _screened(network, shapes, winner_ratio)
        self._stages = [
            _Stage(stage, shapes[i], shapes[i + 1], weights, winner_ratio, screened)
            for i, stage in enumerate(network.stages)
        ]
        self._step_memory = partial(_step_memory, network, picture, winner_ratio=winner_ratio)
        self._start_counting()

    def _start_counting(self, kind_of_step: object = None) -> None:
        self._kind_of_step, self._steps_alike = kind_of_step, 0
        self._replay: Replay | None = None

    def _forward(self, x: np.ndarray | cupy.ndarray, teach: _Teach | None = None) -> cupy.ndarray:
        if x.shape[1:] != self._shapes[0] or not len(x):  # the kernels check no index
            raise ValueError(f"expected a batch of {self._shapes[0]} pictures, not {x.shape}")
        maps = from_channels_first(upload(x, np.float32))
        for stage in self._stages[:-1]:
            maps = from_channels_last(stage.run(maps, teach, with_output=True), stage.is_binary)
        return self._stages[-1].run(maps, teach, with_output=teach is None)

    def step(
        self, x: np.ndarray | cupy.ndarray, rate: float, rho: float, join: Join | None = None
    ) -> None:
        """Queue one competitive step of every layer, by SGD at `rate`, and return at once.

        `join` may add other processes' patch sums and win counts to each layer's, in place.
        """

        def teach(layer: Layer, maps: SparseMaps, learners: cupy.ndarray) -> None:
            layer.learn(maps, learners, rate * self._dampings[layer.branch.name], rho, join)

        if (kind := (x.shape, rate, rho, join is None)) != self._kind_of_step:
            self._start_counting(kind)
        with self._device:
            is_due = self._steps_alike == STEPS_BEFORE_REPLAY and join is None
            if is_due and self._step_memory(len(x)) <= MOST_REPLAYED:
                self._replay = Replay(partial(self._forward, teach=teach), x.shape)
            if self._replay:
                self._replay(x)
            else:
                self._forward(x, teach)
        self._steps_alike += 1

    def rows(self, x: np.ndarray | cupy.ndarray) -> Rows:
        """The stack's output on the device, a row per picture, flattened as Chainer does."""
        channels, height, width = self._shapes[-1]
        cells, is_binary = height * width, self._stages[-1].is_binary
        self._start_counting()  # a layer may lay out its weights anew
        with self._device:
            # One line a picture, in which the channels take the columns' place.
            maps = list_nonzero(self._forward(x), (1, channels, cells), (0, 1, channels), is_binary)
            begins = cupy.arange(len(x), dtype=np.int64) * (channels * cells)
            ends = begins + maps.starts[:, 0, channels]
        return Rows(begins, ends, maps.entries, maps.values, channels * cells)

    def features(self, x: np.ndarray | cupy.ndarray) -> csr_array:
        """The same rows on the host. Only their filled part is copied."""
        with self._device:
            return self.rows(x).packed().download()

    def weights(self) -> Weights:
        with self._device:
            layers = (layer for stage in self._stages for layer in stage.layers)
            return {layer.branch.name: layer.weights() for layer in layers}


def working_memory(network: Network, picture: Shape, batch: int, winner_ratio: float) -> int:
    """About how many bytes of the device's memory a `CudaStack` takes, at most."""
    size = _step_memory(network, picture, batch, winner_ratio)
    return size + min(size, MOST_REPLAYED)


def _step_memory(network: Network, picture: Shape, batch: int, winner_ratio: float) -> int:
    shapes = network.shapes(picture)
    size = 12 * batch * sum(map(math.prod, shapes))  # each map, with its entries and values
    screened = _screened(network, shapes, winner_ratio)
    for stage, shape in zip(network.stages, shapes, strict=False):
        for branch in stage.branches:
            padded, taps = branch.filters + TILE, shape[0] * math.prod(branch.kernel)
            size += 22 * padded * taps
            positions = batch * math.prod(branch.output_size(shape[1:]))
            size += positions * padded // 8
            takes_all = _takes_all(stage, branch, winner_ratio)
            if branch.name in screened and (takes_all or stage is network.stages[-1]):
                size += 2 * positions * (taps + padded)
            if not takes_all:
                size += 8 * positions * padded
    return size
