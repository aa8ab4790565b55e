"""`CompetitiveClassifier` and `CompetitiveFeatures`, with their defaults."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from convcp import CompetitiveClassifier, CompetitiveFeatures
from convcp.models.modern import RECIPE
from convcp.training.settings import batch_for
from convcp.training.trained import Trained
from surveyed import peers
from surveyed.cases import Trial, Yardstick, case
from surveyed.inputs import Data
from surveyed.limits import arithmetic, patch_operations, stage_operations

KINDS = ("pictures", "series", "video")
_FITTED: dict[Data, CompetitiveClassifier] = {}


def _settings(data: Data) -> dict[str, Any]:
    """Only a scale under 1 shortens the recipe's schedule."""
    steps = data.inputs.scaled(RECIPE.iterations, least=1)
    return {"channel_axis": 1, "iterations": "auto" if steps >= RECIPE.iterations else steps}


def _fit(data: Data) -> None:
    _FITTED[data] = CompetitiveClassifier(**_settings(data)).fit(data.X, data.y)


def fitted(data: Data) -> CompetitiveClassifier:
    if data not in _FITTED:
        _fit(data)
    return _FITTED[data]


def saved(data: Data) -> Path:
    fitted(data).save(path := data.folder / "estimator.h5")
    return path


def _feature_operations(model: Trained, samples: int) -> int:
    pictures = samples * len(model.scaling.layout.starts) * (2 if model.mirrored else 1)
    return pictures * sum(stage_operations(model.network, model.picture))


def _learning_operations(model: Trained, steps: int) -> int:
    """Of each stage's steps: the earlier stages on a batch, and the competition for patches."""
    network, picture = model.network, model.picture
    stages, shapes, total = stage_operations(network, picture), network.shapes(picture), 0
    for depth, stage in enumerate(network.stages):
        patch = sum(patch_operations(branch, shapes[depth][0]) for branch in stage.branches)
        total += batch_for(picture) * sum(stages[:depth]) + RECIPE.patches * patch
    return steps * total


def _fit_limit(get: Callable[[], CompetitiveClassifier], samples: int) -> Iterator[Yardstick]:
    """It leaves out the whitening, the choice of mirroring and the read-out."""
    stack, steps = get().stack_, get().n_iter_
    yield arithmetic(_learning_operations(stack, steps) + _feature_operations(stack, samples))


@case("classifier.fit", *KINDS)
def fit(data: Data) -> Trial:
    rocket = Yardstick("MiniRocket", lambda: peers.minirocket(data.X, data.y))
    peer = [rocket] if data.X.ndim == 3 else []
    return Trial(lambda: _fit(data), peer, _fit_limit(lambda: fitted(data), len(data.X)))


@case("classifier.fit_mapped", "grey")
def fit_mapped(data: Data) -> Trial:
    """Mirroring doubles the cost, so it must not be chosen at one size only."""
    X = np.load(data.npy, mmap_mode="r")
    model = CompetitiveClassifier(mirror=False, **_settings(data))
    return Trial(lambda: model.fit(X, data.y), limit=_fit_limit(lambda: model, len(X)))


@case("classifier.partial_fit", "pictures", "series")
def partial_fit(data: Data) -> Trial:
    model, X, y = fitted(data), data.X[data.test], data.y[data.test]
    limit = arithmetic(_feature_operations(model.stack_, len(X)))
    return Trial(lambda: copy.copy(model).partial_fit(X, y), [], [limit], f"{len(X)} more")


def _applying(data: Data, X: np.ndarray, model: Trained, ours: Any, detail: str = "") -> Trial:
    peer = peers.torch_features(model, X, len(X) * (2 if model.mirrored else 1))
    return Trial(lambda: ours(X), [peer], [arithmetic(_feature_operations(model, len(X)))], detail)


@case("classifier.predict", *KINDS)
def predict(data: Data) -> Trial:
    trial = _applying(data, data.X, fitted(data).stack_, fitted(data).predict)
    if data.X.ndim > 3:
        return trial
    rocket = cache(lambda: peers.minirocket(data.X[data.test], data.y[data.test]))
    return replace(trial, peer=[Yardstick("MiniRocket", lambda: rocket()(data.X), prepare=rocket)])


@case("classifier.predict_one", "pictures")
def predict_one(data: Data) -> Trial:
    trial = _applying(data, data.X[:1], fitted(data).stack_, fitted(data).predict, "1 of them")
    return replace(trial, limit=[])


@case("classifier.save", "pictures")
def save(data: Data) -> Trial:
    path, stack = saved(data), fitted(data).stack_

    def write() -> None:
        with h5py.File(data.folder / "plain.h5", "w") as file:
            file.update(stack.weights | stack.readout)

    return Trial(lambda: fitted(data).save(path), [Yardstick("h5py", write)])


@case("classifier.load", "pictures")
def load(data: Data) -> Trial:
    path = saved(data)

    def read_one(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            np.asarray(item)

    def read() -> None:
        with h5py.File(path) as file:
            file.visititems(read_one)

    return Trial(lambda: CompetitiveClassifier.load(path), [Yardstick("h5py", read)])


@case("features.fit", "pictures")
def fit_features(data: Data) -> Trial:
    limit = arithmetic(_learning_operations(fitted(data).stack_, fitted(data).n_iter_))
    return Trial(lambda: CompetitiveFeatures(**_settings(data)).fit(data.X), limit=[limit])


@case("features.partial_fit", "pictures")
def partial_fit_features(data: Data) -> Trial:
    model = CompetitiveFeatures.load(saved(data))
    X = data.X[data.test]
    steps = copy.copy(model).partial_fit(X).n_iter_ - model.n_iter_
    limit = arithmetic(_learning_operations(model.stack_, steps))
    return Trial(lambda: copy.copy(model).partial_fit(X), [], [limit], f"{len(X)} more")


@case("features.transform", *KINDS)
def transform(data: Data) -> Trial:
    model = CompetitiveFeatures.load(saved(data))
    return _applying(data, data.X, model.stack_, model.transform)


@case("features.poster", "pictures", "series")
def poster(data: Data) -> Trial:
    """`fit_transform` with one of the poster's networks."""
    steps, batch, X = data.inputs.scaled(50, least=1), 48, data.X[data.test]
    model = CompetitiveFeatures("mnist_cp_l", channel_axis=1, iterations=steps, batch_size=batch)
    stack = model.fit(X).stack_
    peer = [peers.torch_steps(stack, X, batch, steps), peers.torch_features(stack, X, len(X))]
    return Trial(lambda: model.fit_transform(X), peer, detail=f"{len(X)} of them, {steps} steps")
