"""Competitive learning a stage at a time, on arrays: no files, and no labels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import chainer
import numpy as np
import scipy.linalg
from scipy.sparse import csr_array
from threadpoolctl import ThreadpoolController

import convcp.add_forward_grad  # noqa: F401
from convcp.kernels.cpu.fused_stack import FusedStack
from convcp.links.patch_convolution import PatchConvolution
from convcp.models.description import Network, Shape
from convcp.models.layerwise import LayerwiseStack
from convcp.training.patches import CANDIDATES, Scale, choose_distinct, draw_patches, random_batches
from convcp.training.sampling import Stream, batch_indices, seeded
from convcp.training.settings import RATE
from convcp.training.storage import Arrays, arrays_of, restore

ITERATIONS = 40  # for each stage
RHO = 0.5
PATCHES = 8192  # in a step, whatever the pictures' size, so that one ρ suits all data
SAMPLE_PICTURES = 2000  # for the whitening and the start
SAMPLE_PATCHES = 50_000

_HOST = chainer.get_device("@numpy")
_LIBRARIES = ThreadpoolController()  # finding them takes longer than a batch's features


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threaded products round differently, and a seed must give one result on any machine size."""
    with _LIBRARIES.limit(limits=1, user_api="blas"):
        yield


def new_stack(network: Network, picture: Shape, seed: int) -> LayerwiseStack:
    network.shapes(picture)
    with seeded(seed, Stream.STACK):
        return LayerwiseStack(network, picture[0])


def working_memory(network: Network, picture: Shape, batch: int, on_graph: bool) -> float:
    """Bytes for the largest of a stage's whitening, its steps and its features."""
    sizes, shapes = [], network.shapes(picture)
    for stage, shape, output in zip(network.stages, shapes, shapes[1:], strict=False):
        for branch in stage.branches:
            taps = shape[0] * math.prod(branch.kernel)
            positions = batch * math.prod(branch.output_size(shape[1:]))
            maps = 3 * batch * (math.prod(shape) + math.prod(output))
            dense = 5 * max(positions, PATCHES) * (taps + branch.filters) if on_graph else 0
            whitening = 6 * taps**2 if branch.whitening else 0
            sizes.append(maps + max(dense, 3 * SAMPLE_PATCHES * taps + whitening))
    return 4.0 * max(sizes)


def _fit_whitening(link: PatchConvolution, patches: np.ndarray) -> None:
    """Principal components of normalised patches, scaled to a mean square of 1 once whitened."""
    assert link.branch.whitening is not None
    mean = patches.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = patches - mean
    covariance = (centred.T @ centred).astype(np.float64) / len(patches)
    taps = len(covariance)
    leading = (taps - link.n_components, taps - 1)
    variances, basis = scipy.linalg.eigh(covariance, subset_by_index=leading)
    variances, basis = np.maximum(variances[::-1], 0), basis[:, ::-1]
    floor = link.branch.whitening.floor * np.trace(covariance) / taps or 1.0
    gains = 1 / np.sqrt(variances + floor)
    gains /= np.sqrt(np.mean(variances * gains**2)) or 1.0
    link.mean[...], link.basis[...], link.gains[...] = mean, basis.T, gains


class GraphLearner:
    """Trains a stack in place, on the Chainer graph. x is float32 (picture, channel, row, column).

    For each stage in turn, call `prepare` once and then `step`. `fit` does all of that.
    """

    name = "graph"

    def __init__(self, stack: LayerwiseStack, picture: Shape, device: Any = _HOST) -> None:
        self.stack, self.network, self.picture = stack.to_device(device), stack.network, picture
        self._device = device

    def _stage_input(self, stage: int, x: np.ndarray) -> np.ndarray:
        with chainer.using_device(self._device), chainer.no_backprop_mode():
            maps = self._device.send(x)
            for earlier in self.network.stages[:stage]:
                maps = self.stack.run_stage(earlier, maps).array
        return _HOST.send(maps)

    def _changed(self, stage: int) -> None:
        """Called when a stage's weights have changed."""

    def _compete(self, link: PatchConvolution, patches: Any, rate: float, rho: float) -> None:
        link.cleargrads()
        link.respond(link.components(patches)).forward_grad(rho)
        chainer.optimizers.SGD(rate).setup(link).update()

    @one_blas_thread()
    def prepare(
        self,
        stage: int,
        pictures: np.ndarray,
        scale: Scale,
        seed: int,
        from_data: bool = True,
        batch: int = 100,
    ) -> None:
        """Fit a stage's contrast floor and whitening, and start its filters, from a sample."""
        rng = np.random.default_rng([seed, Stream.START, stage])
        count = min(SAMPLE_PICTURES, len(pictures))
        branches = self.network.stages[stage].branches
        drawn: list[list[np.ndarray]] = [[] for _ in branches]
        for x in random_batches(pictures, scale, count, batch, rng):
            maps = self._stage_input(stage, x)
            for branch, parts in zip(branches, drawn, strict=True):
                parts.append(draw_patches(maps, branch, -(-SAMPLE_PATCHES * len(x) // count), rng))

        for branch in branches:
            link, patches = self.stack[branch.name].to_device(_HOST), np.concatenate(drawn.pop(0))
            if branch.contrast is not None:
                link.contrast_floor[...] = branch.contrast * patches.var(dtype=np.float64) or 1.0
            if branch.whitening is not None:
                _fit_whitening(link, link.normalised(patches))
            W = link.filter_components()  # random, but now within the components that are kept
            if from_data:
                some = rng.permutation(len(patches))[: 4 * CANDIDATES * branch.filters]
                candidates = link.components(patches[some])
                chosen = choose_distinct(candidates, branch.filters, rng)
                W[: len(chosen)] = candidates[chosen]
            link.W.array[...] = link.to_taps(W).reshape(link.W.shape)
            link.norm()
            link.to_device(self._device)
        self._changed(stage)

    @one_blas_thread()
    def step(
        self,
        stage: int,
        x: np.ndarray,
        rng: np.random.Generator,
        rate: float = RATE,
        rho: float = RHO,
    ) -> None:
        """The poster's rule, with conscience, on `PATCHES` patches of a stage's input."""
        maps = self._stage_input(stage, x)
        for branch in self.network.stages[stage].branches:
            link, patches = self.stack[branch.name], draw_patches(maps, branch, PATCHES, rng)
            with chainer.using_device(self._device):
                self._compete(link, self._device.send(patches), rate, rho)
                link.norm()
        self._changed(stage)

    def step_on_sample(
        self, stage: int, pictures: np.ndarray, scale: Scale, seed: int, number: int, batch: int,
        rate: float = RATE, rho: float = RHO,
    ) -> None:  # fmt: skip
        """A step whose batch and patches follow from the seed and its `number`."""
        indices = batch_indices(len(pictures), batch, seed, Stream.PRETRAINING, number)
        rng = np.random.default_rng([seed, Stream.PATCHES, number])
        self.step(stage, scale(pictures[indices]), rng, rate, rho)

    def fit(
        self,
        pictures: np.ndarray,
        scale: Scale,
        seed: int,
        iterations: int = ITERATIONS,
        from_data: bool = True,
        batch: int = 100,
    ) -> None:
        """The whole schedule. With 0 iterations the filters stay as they start."""
        for stage in range(len(self.network.stages)):
            self.prepare(stage, pictures, scale, seed, from_data, batch)
            for number in range(stage * iterations, (stage + 1) * iterations):
                self.step_on_sample(stage, pictures, scale, seed, number, batch)

    @one_blas_thread()
    def features(self, x: np.ndarray) -> np.ndarray:
        """Dense float32, a row for each picture."""
        with chainer.using_device(self._device), chainer.no_backprop_mode():
            return _HOST.send(self.stack(self._device.send(x)).array)

    def state(self) -> Arrays:
        return arrays_of(self.stack)

    def restore(self, state: Arrays) -> None:
        restore(self.stack, state)
        self._changed(0)


class KernelLearner(GraphLearner):
    """The same on the CPU kernels. Filters compete in the space of the components."""

    name = "kernels"

    def __init__(self, stack: LayerwiseStack, picture: Shape) -> None:
        super().__init__(stack, picture)
        self._fused: dict[int, FusedStack] = {}  # by their number of stages

    def _first_stages(self, count: int) -> FusedStack:
        if count not in self._fused:
            network = replace(self.network, stages=self.network.stages[:count])
            self._fused[count] = FusedStack(network, self.picture, self.state())
        return self._fused[count]

    def _stage_input(self, stage: int, x: np.ndarray) -> np.ndarray:
        return self._first_stages(stage).output(x) if stage else x

    def _changed(self, stage: int) -> None:
        self._fused = {count: fused for count, fused in self._fused.items() if count <= stage}

    def _compete(self, link: PatchConvolution, patches: Any, rate: float, rho: float) -> None:
        """Equations 1 and 2: winners move to their patches, and the conscience evens the wins."""
        assert link.b is not None
        W, b = link.filter_components(), link.b.array
        sums, wins = np.zeros_like(W), np.zeros(len(W))
        for part in np.array_split(patches, len(patches) // 256):
            components = link.components(part)
            scores = components @ W.T + b
            patch, winner = np.divmod(np.flatnonzero(scores == scores.max(axis=1)[:, None]), len(W))
            learners = csr_array((np.ones(len(patch), np.float32), (winner, patch)), scores.T.shape)
            sums += learners @ components
            wins += np.bincount(winner, minlength=len(W))
        link.W.array += rate * rho * link.to_taps(sums).reshape(link.W.shape)
        b += rate * link.cf * (1 / len(W) - wins / wins.sum())

    @one_blas_thread()
    def features(self, x: np.ndarray) -> np.ndarray:
        return self._first_stages(len(self.network.stages)).features(x)
