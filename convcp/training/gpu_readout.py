"""The linear read-out on the CUDA kernels. This module needs CuPy."""

import chainer
import numpy as np
from scipy.sparse import csr_array

from convcp.kernels.cuda.linear import CudaLinear, Rows
from convcp.training.backends import KernelBackend
from convcp.training.batches import TrainingBatches
from convcp.training.classifiers import KernelReadout, Scored
from convcp.training.features import Features
from convcp.training.gpus import free_gpu_memory
from convcp.training.runs import Output
from convcp.training.settings import Job
from convcp.training.storage import Arrays, arrays_of, restore


class GpuReadout(KernelReadout):
    """Kept features move to the device if they fit. Others are computed there for each batch."""

    def __init__(
        self, job: Job, backend: KernelBackend, readout: chainer.Chain, rate: float, mse: bool
    ) -> None:
        self._job, self._device, self._stack, self._mse = job, job.device, backend, mse
        self._uploaded: dict[Features, Rows | None] = {}
        super().__init__(job, backend, readout, rate, mse)

    def _on_device(self, features: Features) -> Rows | None:
        if features.kept is not None and features not in self._uploaded:
            fits = 2 * 8 * features.kept.nnz < free_gpu_memory(self._job.gpu)  # half stays free
            self._uploaded[features] = Rows.upload(features.kept) if fits else None
        return self._uploaded.get(features)

    def step(self, batches: TrainingBatches, iteration: int) -> None:
        with chainer.using_device(self._device):
            if kept := self._on_device(self.train):
                chosen = batches.indices(iteration)
                self._linear.step(kept, chosen, batches.data.t_train[chosen], self._rate, self._mse)
            else:
                x, labels = batches.at(iteration)
                self._linear.step(self._stack.rows(x), None, labels, self._rate, self._mse)

    def _scores(self, features: csr_array) -> np.ndarray:
        with chainer.using_device(self._device):
            return self._linear.scores(Rows.upload(features))

    def test_scores(self, output: Output | None = None) -> Scored:
        with chainer.using_device(self._device):
            if kept := self._on_device(self.test):
                return iter([(self._linear.scores(kept), np.arange(len(kept.begins)))])
        batches = self.test.batches(output, self._job.batch)
        return ((self._scores(features), rows) for features, rows in batches)

    def state(self) -> Arrays:
        with chainer.using_device(self._device):
            self._readout.linear.W.array, self._readout.linear.b.array = self._linear.weights()
        return arrays_of(self._readout)

    def restore(self, state: Arrays) -> None:
        restore(self._readout, state)
        with chainer.using_device(self._device):
            self._linear = CudaLinear(self._readout.linear.W.array, self._readout.linear.b.array)
