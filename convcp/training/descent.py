"""Read-outs that learn by mini-batches: on the kernels, on the graph, or end to end."""

from collections.abc import Sequence
from typing import Any

import chainer
import numpy as np

from convcp.kernels.cpu import linear
from convcp.training.batches import TrainingBatches
from convcp.training.features import Features, dense
from convcp.training.learner import HOST, only_forward
from convcp.training.losses import cross_entropy, graph_loss, squared_error
from convcp.training.readouts import Lesson, LinearReadout, Readout
from convcp.training.runs import Every, Loop, Record, Resumable
from convcp.training.sampling import Stream, seeded
from convcp.training.settings import Compute
from convcp.training.storage import Arrays, arrays_of, prefixed, restore, under


class Descent(Readout, Resumable):
    """A read-out that takes a `step` for each batch."""

    lesson: Lesson
    label = "fine-tuning"  # of its progress

    def step(self, features: Features, batches: TrainingBatches, number: int) -> None:
        raise NotImplementedError

    def fit(self, features: Features, loop: Loop, every: Sequence[Every] = ()) -> Record:
        lesson, samples = self.lesson, features.samples
        batches = TrainingBatches(samples, features.batch, lesson.seed, Stream.FINETUNING)

        def step(number: int) -> None:
            self.step(features, batches, number)

        loop.loop(self.label, lesson.schedule.iterations, step, [self], every)
        return {}


class KernelDescent(LinearReadout, Descent):
    """A linear layer on a frozen stack's sparse features, trained by plain SGD."""

    def __init__(self, weights: Arrays, lesson: Lesson) -> None:
        super().__init__("kernels", weights)
        self.lesson = lesson

    def step(self, features: Features, batches: TrainingBatches, number: int) -> None:
        (x, labels), rate = features.drawn(batches, number), self.lesson.schedule.rate_at(number)
        _, errors = (squared_error if self.lesson.mse else cross_entropy)(self.scores(x), labels)
        linear.add_gradient(x, -rate * errors, self._W)
        self._b -= rate * errors.sum(axis=0)

    def state(self) -> Arrays:
        return self.weights()

    def restore(self, state: Arrays) -> None:
        self.load(*(state[path] for path in self._paths))


class GraphDescent(Descent):
    """Any chain on a frozen stack's features of that `shape`, trained by any optimizer."""

    def __init__(
        self,
        name: str,
        chain: chainer.Link,
        shape: tuple[int, ...],
        lesson: Lesson,
        compute: Compute,
    ) -> None:
        self.name, self.lesson, self._shape = name, lesson, shape
        self._device, self._batch = compute.device, compute.batch
        self._chain = chain.to_device(self._device)
        self._optimizer = lesson.schedule.optimizer.build(chain)

    def _forward(self, inputs: Any) -> chainer.Variable:
        return self._chain(inputs.reshape(-1, *self._shape))

    def step(self, features: Features, batches: TrainingBatches, number: int) -> None:
        x, labels = features.drawn(batches, number)
        x, labels = self._device.send((dense(x), labels))
        if self.lesson.schedule.later_rates:
            self._optimizer.lr = self.lesson.schedule.rate_at(number)
        dropout = seeded(self.lesson.seed, Stream.DROPOUT, number, self._device.xp)
        with chainer.using_device(self._device), dropout:
            loss = graph_loss(self._forward(x), labels, self.lesson.mse)
            self._chain.cleargrads()
            loss.backward()
            self._optimizer.update()

    def scores(self, features: Any) -> np.ndarray:
        starts = range(0, features.shape[0], self._batch)
        parts = (self._device.send(dense(features[i : i + self._batch])) for i in starts)
        with only_forward(self._device):
            return np.concatenate([HOST.send(self._forward(x).array) for x in parts])

    def weights(self) -> Arrays:
        return arrays_of(self._chain)

    def state(self) -> Arrays:
        weights = prefixed("weights", arrays_of(self._chain))
        return weights | prefixed("optimizer", arrays_of(self._optimizer))

    def restore(self, state: Arrays) -> None:
        restore(self._chain, under("weights", state))
        restore(self._optimizer, under("optimizer", state))


class EndToEnd(GraphDescent):
    """Backpropagation through the read-out and the stack, whose filters stay of unit length."""

    def __init__(
        self,
        stack: chainer.Chain,
        readout: chainer.Chain,
        winner_ratio: float,
        lesson: Lesson,
        compute: Compute,
    ) -> None:
        super().__init__("graph", chainer.ChainList(stack, readout), (), lesson, compute)
        self._stack, self._readout, self._winner_ratio = stack, readout, winner_ratio

    def _forward(self, inputs: Any) -> chainer.Variable:
        return self._readout(self._stack(inputs, wr=self._winner_ratio))

    def step(self, features: Features, batches: TrainingBatches, number: int) -> None:
        super().step(features, batches, number)
        with chainer.using_device(self._device):
            self._stack.norm()

    def weights(self) -> Arrays:
        return arrays_of(self._readout)

    def tuned_stack(self) -> Arrays:
        return arrays_of(self._stack)
