"""Learning in all layers at once, from whole pictures, and the learner that does so on kernels."""

from dataclasses import asdict
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from convcp.devices import using_gpu
from convcp.models.description import Network, Shape
from convcp.training.learner import Course, Learner
from convcp.training.patches import by_layer, start_from_data
from convcp.training.storage import Arrays, prefixed, under


class AllAtOnce(Learner):
    def __init__(self, network: Network | None, winner_ratio: float) -> None:
        self._network, self._winner_ratio = network, winner_ratio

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


class PosterKernels(AllAtOnce):
    """The poster's rule under plain SGD. `kind` is `CpuStack` or `CudaStack`."""

    name = "kernels"

    def __init__(
        self,
        kind: Any,
        network: Network,
        picture: Shape,
        weights: Arrays,
        winner_ratio: float = 0.0,
        gpu: int = -1,
    ) -> None:
        super().__init__(network, winner_ratio)
        self._gpu = gpu
        self._new = lambda weights: kind(network, picture, by_layer(network, weights), winner_ratio)
        self._load(weights)

    def _load(self, weights: Arrays) -> None:
        with using_gpu(self._gpu):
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
