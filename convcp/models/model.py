"""What `-M` names: a built-in network, a baseline, or a model file written for the original."""

import importlib.util
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chainer
import numpy as np

from convcp.errors import InputError
from convcp.models.backpropagation import BASELINES, Baseline, NoStack, dense_weights
from convcp.models.chains import Readout, Stack
from convcp.models.description import Network, Shape
from convcp.models.layerwise import LayerwiseStack
from convcp.models.networks import NETWORKS, RECIPES, recipe_of
from convcp.models.recipe import Recipe
from convcp.models.records import fingerprint_of

HIDDEN_UNITS = 4096
MODEL_NAMES = (*RECIPES, *BASELINES)


@dataclass(frozen=True)
class Model:
    name: str
    fingerprint: str  # changes with the definition, so that a checkpoint can't outlive it
    new_stack: Callable[..., chainer.Chain]  # from the pictures' shape, and perhaps `initialW`
    new_readout: Callable[[tuple[int, ...], int], chainer.Chain]  # features' shape, classes
    network: Network | None = None  # the description, without which there are no kernels
    hidden: int | None = None  # of a read-out that has such a setting
    is_from_file: bool = False
    # About how many weights `new_readout` would make, where that is known beforehand.
    readout_weights: Callable[[tuple[int, ...], int], int] = lambda features, n_classes: 0

    @property
    def is_layerwise(self) -> bool:
        return self.network is not None and self.network.layerwise

    @property
    def identity(self) -> str:
        return f"{self.name} {self.fingerprint}"

    @property
    def recipe(self) -> Recipe:
        return recipe_of(self.network)


def described_model(network: Network) -> Model:
    def new_stack(picture: Shape, initialW: Any = None) -> chainer.Chain:
        network.shapes(picture)
        kind = LayerwiseStack if network.layerwise else Stack
        return kind(network, picture[0], initialW=initialW)

    def new_readout(features: tuple[int, ...], n_classes: int) -> Readout:
        return Readout(network.readout, math.prod(features), n_classes)

    return Model(
        network.name,
        fingerprint_of(network),
        new_stack,
        new_readout,
        network,
        readout_weights=lambda features, n_classes: math.prod(features) * n_classes,
    )


def _baseline_model(name: str, hidden: int) -> Model:
    return Model(
        name,
        fingerprint_of(f"{BASELINES[name]} {hidden}"),
        lambda picture, initialW=None: NoStack(),
        lambda features, n_classes: Baseline(BASELINES[name], hidden, n_classes),
        hidden=hidden,
        readout_weights=lambda picture, n_classes: dense_weights(BASELINES[name], picture, hidden),
    )


@contextmanager
def blamed_on_model(what: str, remedy: str) -> Iterator[None]:
    """Turn whatever a user's model code raises into one line."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{what} ({type(error).__name__}: {cause}); {remedy}") from error


def _file_model(path: Path, hidden: int) -> Model:
    if not path.is_file():
        raise InputError(f"there is no model file {path}; check -M and -N")
    spec = importlib.util.spec_from_file_location(f"convcp_model_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with blamed_on_model(f"{path} does not import", "mend the file"):
        spec.loader.exec_module(module)

    def build(chain: str, argument: object) -> chainer.Chain:
        remedy = "a model file defines the chains CP(with_bp) and BP(n)"
        with blamed_on_model(f"{chain}({argument}) of {path} fails", remedy):
            return getattr(module, chain)(argument)

    def new_readout(features: tuple[int, ...], n_classes: int) -> chainer.Chain:
        """n is the number of hidden units, unless the file makes it the number of outputs."""
        readout = build("BP", hidden)
        with (
            blamed_on_model(f"BP of {path} fails on the stack's output", "mend the file"),
            chainer.using_config("train", False),
        ):
            outputs = readout(np.zeros((1, *features), np.float32)).shape[1:]
        return build("BP", n_classes) if outputs == (hidden,) else readout

    return Model(
        path.stem,
        fingerprint_of(f"{path.read_bytes()!r} {hidden}"),
        lambda picture, initialW=None: build("CP", True),  # it is training that freezes a stack
        new_readout,
        hidden=hidden,
        is_from_file=True,
    )


def load_model(
    name: str, folder: Path | None = None, hidden: int = HIDDEN_UNITS, picture: Shape | None = None
) -> Model:
    """A built-in name, a path that ends in .py, or the name of a file in `folder`.

    A network such as the modern one follows from the shape of a `picture`.
    """
    if folder is not None or name.endswith(".py"):
        return _file_model(Path(folder or "", name.removesuffix(".py") + ".py"), hidden)
    if name in RECIPES and picture is not None:
        return described_model(RECIPES[name].network(picture))
    if name in NETWORKS:
        return described_model(NETWORKS[name])
    if name in RECIPES:
        raise InputError(f"{name} follows from the data's shape; give load_model the picture")
    if name in BASELINES:
        return _baseline_model(name, hidden)
    raise InputError(f"unknown model {name!r}; give a .py file or one of {', '.join(MODEL_NAMES)}")
