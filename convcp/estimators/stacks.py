"""A network and a schedule for the data in hand, and the kernels that learn and apply it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convcp.datasets.layout import Layout
from convcp.devices import require_memory
from convcp.errors import InputError
from convcp.estimators.samples import Windows, cut_windows
from convcp.kernels.cpu import stack as poster_kernels
from convcp.kernels.cpu.fused_stack import FusedStack
from convcp.models.description import Network, Pooling, Shape, Stage, grid
from convcp.models.model import described_model
from convcp.models.modern import MODERN, modern_network
from convcp.models.networks import NETWORKS
from convcp.training import layerwise
from convcp.training.patches import start_from_data
from convcp.training.sampling import Stream, batch_indices, seeded
from convcp.training.settings import RATE, RHO
from convcp.training.storage import Arrays, arrays_of, restore

BATCH = 100
MOST_VALUES = 2**22  # in a batch
PATCHES_PER_FILTER = 8  # the modern network is narrowed until each of its filters has so many
LEAST_FILTERS = 256
POSTER_ITERATIONS = {"random": 12_000, "data": 900}


def _with_filters(network: Network, count: int) -> Network:
    *earlier, last = network.stages
    last = replace(last, branches=tuple(replace(b, filters=count) for b in last.branches))
    return replace(network, stages=(*earlier, last))


def _one_row_high(stage: Stage) -> Stage:
    branches = tuple(
        replace(
            b,
            kernel=(1, b.kernel[1]),
            stride=(1, b.stride[1]),
            pad=(0, b.pad[1]),
            crop=(0, b.crop[1]),
        )
        for b in stage.branches
    )
    pooling = Pooling((1, stage.pooling.size[1]), (1, stage.pooling.stride[1]))
    return replace(stage, branches=branches, pooling=pooling)


def _for_series(network: Network) -> Network:
    """A series' level carries meaning, where a picture's brightness seldom does, so it is kept.

    The level then holds most of the variance, and the whitening's floor must lie lower.
    """
    first, second = network.stages
    (branch,) = first.branches
    assert branch.whitening is not None
    branch = replace(branch, contrast=None, whitening=replace(branch.whitening, floor=0.001))
    stages = replace(first, branches=(branch,)), replace(second, pooling=grid((1, 2)))
    return replace(network, stages=stages)


def _last_positions(network: Network, picture: Shape) -> int:
    return math.prod(network.stages[-1].branches[0].output_size(network.shapes(picture)[-2][1:]))


def choose_network(
    wanted: str | Network, picture: Shape, filters: int | None, pictures: float
) -> Network:
    """`filters` is the last stage's width, and `pictures` how many there are to learn from."""
    if isinstance(wanted, Network):
        network = wanted
    elif wanted == MODERN:
        network = modern_network(picture)
        network = _for_series(network) if picture[1] == 1 else network
        supported = pictures * _last_positions(network, picture) / PATCHES_PER_FILTER
        if filters is None and supported < network.stages[-1].filters:
            filters = max(LEAST_FILTERS, int(supported) // 64 * 64)
    else:
        network = NETWORKS[wanted]
        if picture[1] == 1:
            network = replace(network, stages=tuple(map(_one_row_high, network.stages)))
    network.shapes(picture)
    return network if filters is None else _with_filters(network, filters)


def steps_in_a_pass(network: Network, picture: Shape, pictures: int, batch: int) -> int:
    if network.layerwise:
        return math.ceil(pictures * _last_positions(network, picture) / layerwise.PATCHES)
    return math.ceil(pictures / batch)


def choose_iterations(network: Network, picture: Shape, pictures: int, start: str) -> int:
    """The modern recipe's steps draw the same patches again and again from a small set."""
    if not network.layerwise:
        return POSTER_ITERATIONS[start]
    return min(layerwise.ITERATIONS, 20 * steps_in_a_pass(network, picture, pictures, BATCH))


def choose_batch(picture: Shape) -> int:
    return min(BATCH, max(4, MOST_VALUES // math.prod(picture)))


def _unchanged(pictures: np.ndarray) -> np.ndarray:
    return pictures


@dataclass(frozen=True, eq=False)
class Stack:
    """A network with its weights. It is plain data, so it can be copied, pickled and saved."""

    network: Network
    picture: Shape
    weights: Arrays
    winner_ratio: float = 0.0

    def chain(self, seed: int = 0) -> Any:
        """The Chainer chain. Where there are no weights yet, they follow from the seed."""
        with seeded(seed, Stream.STACK):
            chain = described_model(self.network).new_stack(self.picture)
        if self.weights:
            restore(chain, self.weights)
        return chain

    def _poster_kernels(self, weights: Arrays) -> poster_kernels.CpuStack:
        names = [branch.name for stage in self.network.stages for branch in stage.branches]
        pairs = {name: (weights[f"{name}/W"], weights[f"{name}/b"]) for name in names}
        return poster_kernels.CpuStack(self.network, self.picture, pairs, self.winner_ratio)

    def _require_memory(self, batch: int) -> None:
        if self.network.layerwise:
            size = layerwise.working_memory(self.network, self.picture, batch, on_graph=False)
        else:
            size = poster_kernels.working_memory(self.network, self.picture, batch, 0.0)
        purpose = f"{self.network.name} on samples of {'x'.join(map(str, self.picture))}"
        require_memory(size, purpose, "use smaller samples, fewer channels or a lower batch_size")

    def trained(
        self,
        windows: Windows,
        steps: range,
        start: str,
        seed: int,
        batch: int,
        on_step: Callable[[], object],
    ) -> "Stack":
        """After more competitive steps, for each stage if they learn in turn.

        A stack without weights first gets its `start`.
        """
        self._require_memory(batch)
        chain, is_new = self.chain(seed), not self.weights
        pictures: Any = windows  # the learners ask no more of an array than it offers
        if self.network.layerwise:
            learner, stages = layerwise.KernelLearner(chain, self.picture), len(self.network.stages)
            for stage in range(stages):
                if is_new:
                    learner.prepare(stage, pictures, _unchanged, seed, start == "data", batch)
                first = stages * steps.start + stage * len(steps)
                for number in range(first, first + len(steps)):
                    learner.step_on_sample(stage, pictures, _unchanged, seed, number, batch)
                    on_step()
            return replace(self, weights=learner.state())

        if is_new and start == "data":
            start_from_data(chain, pictures, _unchanged, seed)
        kernels = self._poster_kernels(arrays_of(chain))
        for number in steps:
            rows = batch_indices(len(pictures), batch, seed, Stream.PRETRAINING, number)
            kernels.step(pictures[rows], RATE, RHO)
            on_step()
        for name, (W, b) in kernels.weights().items():
            chain[name].W.array, chain[name].b.array = W, b
        return replace(self, weights=arrays_of(chain))

    def width(self, layout: Layout) -> int:
        return len(layout.time_weights) * math.prod(self.network.feature_shape(self.picture))

    def feature_map(self, layout: Layout, batch: int) -> Callable[[np.ndarray], np.ndarray]:
        """From scaled clips to a dense row each. A clip's windows are averaged over time."""
        if self.network.layerwise:
            fused = FusedStack(self.network, self.picture, self.weights)
            of_pictures = layerwise.one_blas_thread()(fused.features)
        else:
            sparse = self._poster_kernels(self.weights)

            def of_pictures(x: np.ndarray) -> np.ndarray:
                return sparse.features(x).toarray()

        time_weights, width = layout.time_weights, self.width(layout)
        cells, windows = time_weights.shape

        def of_clips(clips: np.ndarray) -> np.ndarray:
            if windows == 1:
                return of_pictures(np.ascontiguousarray(clips).reshape(-1, *self.picture))
            rows = np.zeros((len(clips), cells, width // cells), np.float32)
            pairs = np.arange(len(clips) * windows)
            for part in np.split(pairs, range(batch, len(pairs), batch)):
                clip, window = np.divmod(part, windows)
                features = of_pictures(cut_windows(clips, layout, clip, window))
                for row, weights, each in zip(clip, time_weights.T[window], features, strict=True):
                    rows[row] += weights[:, None] * each
            return rows.reshape(len(clips), width)

        return of_clips

    def checked(self, source: str) -> "Stack":
        """The kernels check no index, so weights from a file must fit the network exactly."""
        expected = arrays_of(replace(self, weights={}).chain())
        shapes = [{name: a.shape for name, a in each.items()} for each in (self.weights, expected)]
        if shapes[0] != shapes[1]:
            raise InputError(f"the weights in {source} don't fit its network; save it again")
        return replace(self, weights={n: a.astype(np.float32) for n, a in self.weights.items()})
