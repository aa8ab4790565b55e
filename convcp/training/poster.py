"""The learners of a network whose layers all learn at once, from whole pictures."""

from dataclasses import asdict
from typing import Any

import chainer
import numpy as np
from scipy.sparse import csr_array

import convcp.add_forward_grad  # noqa: F401
from convcp.models.description import DECAY, Network, Shape
from convcp.training.learner import HOST, Course, Learner, only_forward
from convcp.training.patches import by_layer, start_from_data
from convcp.training.sampling import Stream, seeded
from convcp.training.settings import Optimizer
from convcp.training.storage import Arrays, arrays_of, prefixed, restore, under


class _AllAtOnce(Learner):
    def __init__(self, network: Network | None, winner_ratio: float, device: Any) -> None:
        self._network, self._winner_ratio, self._device = network, winner_ratio, device

    def _learn(self, x: np.ndarray, course: Course, number: int, join: Any) -> None:
        raise NotImplementedError

    def _load(self, weights: Arrays) -> None:
        raise NotImplementedError

    def begin(self, course: Course) -> None:
        if course.start == "data":
            assert self._network is not None
            weights, batches = self.weights(), course.batches
            start_from_data(
                self._network, weights, batches.samples, batches.seed, self._winner_ratio
            )
            self._load(weights)

    def step(self, course: Course, number: int) -> None:
        number, ranks = course.earlier + number, course.batches.ranks
        self._learn(course.batches.at(number)[0], course, number, ranks.join if ranks else None)

    def settings(self, course: Course, origin: str | None) -> dict[str, Any]:
        start = {"start": "data"} if course.start == "data" else {}
        return {
            "backend": self.name,
            "optimizer": asdict(course.optimizer),
            "stack": origin,
            **start,
        }

    def state(self) -> Arrays:
        return prefixed("stack", self.weights())

    def restore(self, state: Arrays) -> None:
        self._load(under("stack", state))


class PosterGraph(_AllAtOnce):
    """Any chain, any rule and any optimizer. A model file's chain has no `network`."""

    name = "graph"

    def __init__(
        self,
        stack: chainer.Chain,
        network: Network | None,
        winner_ratio: float = 0.0,
        optimizer: Optimizer = Optimizer(),
        device: Any = HOST,
    ) -> None:
        super().__init__(network, winner_ratio, device)
        self._stack = stack.to_device(device)
        self._optimizer = optimizer.build(stack)

    def _learn(self, x: np.ndarray, course: Course, number: int, join: Any) -> None:
        dropout = seeded(course.batches.seed, Stream.DROPOUT, number, self._device.xp)
        with chainer.using_device(self._device), dropout:  # a model file's stack may have it
            y = self._stack(self._device.send(x), wr=self._winner_ratio)
            self._stack.cleargrads()
            y.forward_grad(course.rho, DECAY, number, join)
            self._optimizer.update()
            self._stack.norm()

    def features(self, x: np.ndarray) -> csr_array:
        with only_forward(self._device):
            y = self._stack(self._device.send(x), wr=self._winner_ratio)
        return csr_array(HOST.send(y.array).reshape(len(x), -1))

    def weights(self) -> Arrays:
        return arrays_of(self._stack)

    def _load(self, weights: Arrays) -> None:
        restore(self._stack, weights)

    def state(self) -> Arrays:
        return super().state() | prefixed("optimizer", arrays_of(self._optimizer))

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        restore(self._optimizer, under("optimizer", state))


class PosterKernels(_AllAtOnce):
    """The poster's rule under plain SGD. `kind` is `CpuStack` or `CudaStack`."""

    name = "kernels"

    def __init__(
        self,
        kind: Any,
        network: Network,
        picture: Shape,
        weights: Arrays,
        winner_ratio: float = 0.0,
        device: Any = HOST,
    ) -> None:
        super().__init__(network, winner_ratio, device)
        self._new = lambda weights: kind(network, picture, by_layer(network, weights), winner_ratio)
        self._load(weights)

    def _load(self, weights: Arrays) -> None:
        with chainer.using_device(self._device):
            self.kernels = self._new(weights)

    def _learn(self, x: np.ndarray, course: Course, number: int, join: Any) -> None:
        self.kernels.step(x, course.optimizer.rate, course.rho, join)

    def features(self, x: np.ndarray) -> csr_array:
        return self.kernels.features(x)

    def weights(self) -> Arrays:
        layers = sorted(self.kernels.weights().items())
        return {
            f"{name}/{kind}": np.ascontiguousarray(array)
            for name, pair in layers
            for kind, array in zip("Wb", pair, strict=True)
        }
