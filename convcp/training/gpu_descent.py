"""The linear read-out on the CUDA kernels. This module needs CuPy."""

import chainer
import numpy as np
from scipy.sparse import csr_array

from convcp.devices import free_gpu_memory
from convcp.kernels.cuda.linear import CudaLinear, Rows
from convcp.training.batches import TrainingBatches
from convcp.training.descent import KernelDescent
from convcp.training.features import Features
from convcp.training.poster import PosterKernels
from convcp.training.readouts import Lesson
from convcp.training.runs import Loop
from convcp.training.settings import Compute
from convcp.training.storage import Arrays


class GpuDescent(KernelDescent):
    """Features are kept on the device if they fit, and else computed there for each batch."""

    def __init__(self, weights: Arrays, lesson: Lesson, compute: Compute) -> None:
        self._compute, self._device = compute, compute.device
        self._kept: dict[Features, Rows] = {}
        super().__init__(weights, lesson)

    def load(self, W: np.ndarray, b: np.ndarray) -> None:
        with chainer.using_device(self._device):
            self._linear = CudaLinear(W, b)

    def layer(self) -> tuple[np.ndarray, np.ndarray]:
        with chainer.using_device(self._device):
            return self._linear.weights()

    def keep_if_room(self, features: Features, quiet: bool) -> None:
        samples, learner, parts = features.samples, features.learner, []
        assert isinstance(learner, PosterKernels)
        if samples.windows > 1:
            return super().keep_if_room(features, quiet)
        if samples.files is not None or 3 * features.size() > free_gpu_memory(self._compute.gpu):
            return

        def step(number: int) -> None:
            x, _ = samples.read_from(number * features.batch, features.batch)
            parts.append(learner.kernels.rows(x).packed())

        with chainer.using_device(self._device):
            Loop(quiet).loop(features.label, len(features), step, unit="batches")
            self._kept[features] = Rows.joined(parts)

    def step(self, features: Features, batches: TrainingBatches, number: int) -> None:
        assert isinstance(features.learner, PosterKernels)
        with chainer.using_device(self._device):
            if rows := self._kept.get(features):
                chosen = batches.indices(number)
                labels = features.samples.labels[chosen]
            elif features.samples.windows > 1:  # a clip's windows are averaged on the host
                x, labels = features.drawn(batches, number)
                rows, chosen = Rows.upload(x), None
            else:
                x, labels = batches.at(number)
                rows, chosen = features.learner.kernels.rows(x), None
            rate = self.lesson.schedule.rate_at(number)
            self._linear.step(rows, chosen, labels, rate, self.lesson.mse)

    def scores(self, features: csr_array) -> np.ndarray:
        batch = self._compute.batch
        parts = (features[i : i + batch] for i in range(0, features.shape[0], batch))
        with chainer.using_device(self._device):
            return np.concatenate([self._linear.scores(Rows.upload(part)) for part in parts])

    def scores_of_kept(self, features: Features) -> np.ndarray | None:
        if features not in self._kept:
            return super().scores_of_kept(features)
        with chainer.using_device(self._device):
            return self._linear.scores(self._kept[features])
