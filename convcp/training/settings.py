"""What to train, on what, and for how long."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import chainer
import numpy as np

from convcp.datasets import Dataset
from convcp.datasets.dataset import WHITE
from convcp.devices import describe_gpu
from convcp.errors import InputError
from convcp.models.model import Model
from convcp.training.gpus import gpu_device
from convcp.training.storage import ATTACHED, Notes

RATE = 0.01
RHO = 0.01


@dataclass(frozen=True)
class Optimizer:
    kind: Literal["sgd", "momentum", "adam", "adadelta"] = "sgd"
    rate: float = RATE
    momentum: float = 0.0
    weight_decay: float = 0.0

    @property
    def is_plain_sgd(self) -> bool:
        return self.kind == "sgd" and self.weight_decay == 0

    def build(self, target: chainer.Link) -> chainer.Optimizer:
        optimizer = {
            "sgd": chainer.optimizers.SGD(self.rate),
            "momentum": chainer.optimizers.MomentumSGD(self.rate, self.momentum),
            "adam": chainer.optimizers.Adam(self.rate),
            "adadelta": chainer.optimizers.AdaDelta(),
        }[self.kind].setup(target)
        if self.weight_decay:
            optimizer.add_hook(chainer.optimizer_hooks.WeightDecay(self.weight_decay))
        return optimizer


@dataclass(frozen=True)
class Schedule:
    """An epoch is a fixed number of iterations, as in the original, not a pass over the data.

    A read-out goes through all epochs again at each of the `later_rates`.
    """

    iterations_per_epoch: int = 500
    epochs: int = 1
    optimizer: Optimizer = Optimizer()
    later_rates: tuple[float, ...] = ()

    @property
    def iterations_per_rate(self) -> int:
        return self.iterations_per_epoch * self.epochs

    @property
    def iterations(self) -> int:
        return self.iterations_per_rate * (1 + len(self.later_rates))

    def rate_at(self, done: int) -> float:
        return (self.optimizer.rate, *self.later_rates)[done // self.iterations_per_rate]

    def ends_epoch(self, done: int, every: int | None) -> bool:
        return every is not None and done % (every * self.iterations_per_epoch) == 0


@dataclass(frozen=True)
class Job:
    """What all commands share. `backend=None` takes the kernels wherever they apply."""

    model: Model
    data: Dataset
    batch: int = 100
    winner_ratio: float = 0.0
    seed: int = 0
    backend: Literal["graph", "kernels"] | None = None
    gpu: int = -1

    def __post_init__(self) -> None:
        if self.gpu >= 0:
            describe_gpu(self.gpu)
        if self.model.is_layerwise and self.winner_ratio:
            raise InputError(f"{self.model.name} takes no winner ratio; leave out -w")
        if self.model.is_layerwise and self.data.is_streamed:
            raise InputError(f"{self.model.name} can't take streamed pictures; give --size instead")

    @property
    def _subtracts_mean(self) -> bool:
        return self.model.network is None or self.model.network.subtracts_mean_picture

    def inputs(self, pictures: np.ndarray) -> np.ndarray:
        """Pictures on the 0–255 scale, as the stack takes them."""
        if self._subtracts_mean:
            return self.data.scale(pictures)
        return np.divide(pictures, WHITE, dtype=np.float32)

    @property
    def device(self) -> Any:
        return gpu_device(self.gpu) if self.gpu >= 0 else chainer.get_device("@numpy")

    def uses_kernels(self, obstacle: str | None = None) -> bool:
        """`obstacle` names anything in the command that the kernels don't cover."""
        if self.model.network is None:
            obstacle = f"{self.model.name}, which is not a built-in competitive network"
        elif self.gpu >= 0 and self.model.is_layerwise:
            obstacle = f"{self.model.name} on a GPU"
        if obstacle and self.backend == "kernels":
            raise InputError(f"the kernels don't cover {obstacle}; leave out --backend kernels")
        return not obstacle and self.backend != "graph"

    def notes(self) -> Notes:
        """What a weight file carries, so that nothing must be repeated to use it."""
        model, data = self.model, self.data
        network: Notes = {"hidden": model.hidden, "from_model_file": model.is_from_file}
        if model.network is not None:
            network = {"network": asdict(model.network)}
        return {
            "model": model.name,
            **network,
            "winner_ratio": self.winner_ratio,
            "picture": data.picture_shape,
            "value_range": data.value_range,
            "classes": data.classes,
            "selected": data.is_selection,
            "whole": data.whole,
            **({"streamed": True} if data.is_streamed else {}),
            ATTACHED: {"mean": data.mean} if self._subtracts_mean else {},
        }

    def settings(self) -> dict[str, Any]:
        """What decides the result. The device doesn't: a run may move between devices."""
        return {
            "model": f"{self.model.name} {self.model.fingerprint}",
            "data": self.data.fingerprint(),
            "batch": self.batch,
            "winner_ratio": self.winner_ratio,
            "seed": self.seed,
        }
