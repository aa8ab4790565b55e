"""Pruning a stack, and finding what its filters win. Each needs one pass of its pictures."""

from functools import partial

import numpy as np

from convcp.datasets import load_dataset
from convcp.pruning import RANKING_SAMPLES, filter_importance, prune
from convcp.training.settings import Job
from convcp.training.trained import Trained
from convcp.winnings import winnings
from surveyed.cases import Trial, Yardstick, case
from surveyed.commands import BATCH, readout_file, stack_file
from surveyed.inputs import Data


def _batch(data: Data) -> tuple[Trained, np.ndarray]:
    return Trained.load(stack_file(data)), load_dataset(data.npz).scale(data.X[:BATCH])


def _one_pass(model: Trained, x: np.ndarray, count: int) -> Yardstick:
    return Yardstick("our features", partial(model.learner().features, x), count / len(x))


@case("pruning", "pictures")
def pruning(data: Data) -> Trial:
    (model, x), stack, readout = _batch(data), stack_file(data), readout_file(data)
    job = Job(model.model, load_dataset(data.npz), batch=BATCH)

    def ours() -> None:
        prune(job, stack, filter_importance(job, stack, readout), 0.5, data.folder / "pruned.h5")

    return Trial(ours, [], [_one_pass(model, x, min(len(data.X), RANKING_SAMPLES))], job.model.name)


@case("winnings", "pictures")
def wins(data: Data) -> Trial:
    (model, x), count = _batch(data), -(-data.test.stop // BATCH)
    ours = partial(winnings, model.network, model.weights, "conv2", [x] * count)
    return Trial(ours, [], [_one_pass(model, x, count * len(x))], f"{count * len(x)} of them")
