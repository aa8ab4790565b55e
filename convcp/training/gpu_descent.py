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
from convcp.training.settings import Compute
from convcp.training.storage import Arrays


class GpuDescent(KernelDescent):
    """Kept features move to the device if they fit. Others are computed there for each batch."""

    def __init__(self, weights: Arrays, lesson: Lesson, compute: Compute) -> None:
        self._compute, self._device = compute, compute.device
        self._uploaded: dict[Features, Rows | None] = {}
        super().__init__(weights, lesson)

    def load(self, W: np.ndarray, b: np.ndarray) -> None:
        with chainer.using_device(self._device):
            self._linear = CudaLinear(W, b)

    def layer(self) -> tuple[np.ndarray, np.ndarray]:
        with chainer.using_device(self._device):
            return self._linear.weights()

    def _on_device(self, features: Features) -> Rows | None:
        if features.kept is not None and features not in self._uploaded:
            fits = 2 * 8 * features.kept.nnz < free_gpu_memory(self._compute.gpu)  # half stays free
            self._uploaded[features] = Rows.upload(features.kept) if fits else None
        return self._uploaded.get(features)

    def step(self, features: Features, batches: TrainingBatches, number: int) -> None:
        assert isinstance(features.learner, PosterKernels)
        with chainer.using_device(self._device):
            if rows := self._on_device(features):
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

    def scores_of_kept(self, features: Features) -> np.ndarray:
        with chainer.using_device(self._device):
            rows = self._on_device(features)
            return self._linear.scores(rows) if rows else self.scores(features.kept)
