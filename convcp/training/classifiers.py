"""A stack with its read-out, in the three ways that they can be computed and trained."""

from collections.abc import Iterator
from typing import Any

import chainer
import numpy as np
from scipy.sparse import csr_array

from convcp.kernels.cpu import linear
from convcp.training.backends import Backend, require_graph_memory
from convcp.training.batches import TrainingBatches, in_order
from convcp.training.features import Features
from convcp.training.losses import cross_entropy, graph_loss, squared_error
from convcp.training.runs import Output
from convcp.training.sampling import Stream, seeded
from convcp.training.settings import Job, Optimizer
from convcp.training.snapshots import READOUT, STACK, Chains
from convcp.training.storage import Arrays, arrays_of, prefixed, restore, under

Scored = Iterator[tuple[np.ndarray, np.ndarray]]  # batches of test scores, with their rows


class KernelReadout:
    """A linear layer on a frozen stack's sparse features, trained by plain SGD."""

    name = "kernels"

    def __init__(
        self, job: Job, backend: Backend, readout: chainer.Chain, rate: float, mse: bool
    ) -> None:
        self.train = Features(job, backend, job.data.x_train, "training")
        self.test = Features(job, backend, job.data.x_test, "test")
        self._backend, self._readout = backend, readout
        self._rate, self._loss = rate, squared_error if mse else cross_entropy
        self.restore(arrays_of(readout))

    def _scores(self, features: csr_array) -> np.ndarray:
        return linear.product(features, self._W, len(self._b)) + self._b

    def set_rate(self, rate: float) -> None:
        self._rate = rate

    def step(self, batches: TrainingBatches, iteration: int) -> None:
        features, labels = self.train.drawn(batches, iteration)
        _, errors = self._loss(self._scores(features), labels)
        linear.add_gradient(features, -self._rate * errors, self._W)
        self._b -= self._rate * errors.sum(axis=0)

    def test_scores(self, output: Output | None = None) -> Scored:
        return ((self._scores(features), rows) for features, rows in self.test.batches(output))

    def chains(self) -> Chains:
        return {STACK: self._backend.weights(), READOUT: self.state()}

    def state(self) -> Arrays:
        self._readout.linear.W.array = linear.unpack(self._W, len(self._b))
        return arrays_of(self._readout)

    def restore(self, state: Arrays) -> None:
        restore(self._readout, state)
        self._W, self._b = linear.pack(self._readout.linear.W.array), self._readout.linear.b.array


class _GraphClassifier:
    name = "graph"

    def __init__(self, job: Job, trained: chainer.Link, optimizer: Optimizer, mse: bool) -> None:
        self._job, self._mse, self._device = job, mse, job.device
        self._trained = trained.to_device(self._device)
        self._optimizer = optimizer.build(trained)

    def _forward(self, inputs: Any) -> chainer.Variable:
        raise NotImplementedError

    def set_rate(self, rate: float) -> None:
        """Of SGD, with or without momentum."""
        self._optimizer.lr = rate

    def _descend(self, inputs: np.ndarray, labels: np.ndarray, iteration: int) -> None:
        inputs, labels = self._device.send((inputs, labels))
        dropout = seeded(self._job.seed, Stream.DROPOUT, iteration, self._device.xp)
        with chainer.using_device(self._device), dropout:
            loss = graph_loss(self._forward(inputs), labels, self._mse)
            self._trained.cleargrads()
            loss.backward()
            self._optimizer.update()

    def _scores(self, x: np.ndarray) -> np.ndarray:
        host = chainer.get_device("@numpy")
        with (
            chainer.using_device(self._device),
            chainer.using_config("train", False),
            chainer.no_backprop_mode(),
        ):
            return host.send(self._forward(self._device.send(x)).array)

    def state(self) -> Arrays:
        weights = prefixed("weights", arrays_of(self._trained))
        return weights | prefixed("optimizer", arrays_of(self._optimizer))

    def restore(self, state: Arrays) -> None:
        restore(self._trained, under("weights", state))
        restore(self._optimizer, under("optimizer", state))


class GraphReadout(_GraphClassifier):
    """Any chain on a frozen stack's features, trained by any optimizer."""

    def __init__(
        self,
        job: Job,
        backend: Backend,
        readout: chainer.Chain,
        shape: tuple[int, ...],
        optimizer: Optimizer,
        mse: bool,
    ) -> None:
        super().__init__(job, readout, optimizer, mse)
        self.train = Features(job, backend, job.data.x_train, "training")
        self.test = Features(job, backend, job.data.x_test, "test")
        self._backend, self._shape = backend, shape
        if backend.name != self.name:
            self.name = f"{backend.name} (stack) and the graph (read-out)"

    def _forward(self, inputs: Any) -> chainer.Variable:
        return self._trained(inputs.reshape(-1, *self._shape))

    def step(self, batches: TrainingBatches, iteration: int) -> None:
        features, labels = self.train.drawn(batches, iteration)
        self._descend(features.toarray(), labels, iteration)

    def test_scores(self, output: Output | None = None) -> Scored:
        for features, rows in self.test.batches(output, self._job.batch):
            yield self._scores(features.toarray()), rows

    def chains(self) -> Chains:
        return {STACK: self._backend.weights(), READOUT: arrays_of(self._trained)}


class EndToEnd(_GraphClassifier):
    """Backpropagation through the read-out and the stack, whose filters stay of unit length."""

    def __init__(
        self,
        job: Job,
        stack: chainer.Chain,
        readout: chainer.Chain,
        optimizer: Optimizer,
        mse: bool,
    ) -> None:
        self._stack, self._readout = stack, readout
        if job.gpu < 0:
            require_graph_memory(job, lambda x: readout(stack(x, wr=job.winner_ratio)))
        super().__init__(job, chainer.ChainList(stack, readout), optimizer, mse)

    def _forward(self, inputs: Any) -> chainer.Variable:
        return self._readout(self._stack(inputs, wr=self._job.winner_ratio))

    def step(self, batches: TrainingBatches, iteration: int) -> None:
        self._descend(*batches.at(iteration), iteration)
        with chainer.using_device(self._device):
            self._stack.norm()

    def test_scores(self, output: Output | None = None) -> Scored:
        data = self._job.data
        return ((self._scores(x), rows) for x, rows in in_order(data, data.x_test, self._job.batch))

    def chains(self) -> Chains:
        return {STACK: arrays_of(self._stack), READOUT: arrays_of(self._readout)}


Classifier = KernelReadout | GraphReadout | EndToEnd
