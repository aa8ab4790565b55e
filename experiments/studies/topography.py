"""Competitive learning in which a winner shares its patch with its neighbours, as in a SOM."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist

from convcp.kernels.cpu.stack import CpuStack, Join
from convcp.training.batches import TrainingBatches
from convcp.training.learner import Course, compete
from convcp.training.poster import PosterKernels
from convcp.training.pretraining import RECORD_FILE
from convcp.training.runs import Output, Run
from convcp.training.sampling import Stream
from convcp.training.settings import Job
from convcp.training.trained import Trained
from convcp.training.weight_files import STACK_FILE

# The neighbourhood's σ shrinks geometrically, from a share of the grid's side to a part of a cell.
FIRST_WIDTH = 0.25
LAST_WIDTH = 0.3
_WIN_UNITS = 1 << 24


def grid_cells(filters: int) -> np.ndarray:
    """Each filter's row and column, on a grid that is filled row by row."""
    return np.column_stack(np.divmod(np.arange(filters), math.ceil(math.sqrt(filters))))


def neighbourhood(filters: int, progress: float) -> np.ndarray:
    """[i, j] is the share that filter i gets of a patch that j won.

    Each column adds up to 1. Otherwise sharing would also raise the learning rate.
    """
    cells = grid_cells(filters).astype(np.float32)
    width = (FIRST_WIDTH * math.sqrt(filters)) ** (1 - progress) * LAST_WIDTH**progress
    squares = ((cells[:, None] - cells) ** 2).sum(axis=2)
    shares = np.exp(-np.minimum(squares / (2 * width**2), 30))  # less would be slow denormals
    return shares / shares.sum(axis=0)


def sharing(layers: list[np.ndarray]) -> Join:
    """The hook for one `CpuStack.step`, from each layer's neighbourhood in the order they run."""
    remaining = iter(layers)

    def share(sums: np.ndarray, wins: np.ndarray) -> None:
        shares = next(remaining)
        own = sums.reshape(-1, sums.shape[-1])[: len(shares)]
        own[...] = shares @ own
        # The kernels skip a filter without wins. So each gets a sliver of one, too small to
        # change the shares of the wins that the conscience sees.
        counts = wins.reshape(-1)[: len(shares)]
        counts[...] = counts * _WIN_UNITS + 1

    return share


class OnGrid(PosterKernels):
    """The rule's steps 1, 2, 4 and 5 as they are, with step 3's sums spread over the grid.

    It is not a branch's `rule`, whose shares would also be the wins that the conscience counts.
    """

    def __init__(self, start: Trained) -> None:
        super().__init__(CpuStack, start.network, start.picture, start.weights)
        self._sizes = [branch.filters for branch in start.network.branches]

    def step(self, course: Course, number: int) -> None:
        shares = {n: neighbourhood(n, number / course.iterations) for n in set(self._sizes)}
        share = sharing([shares[size] for size in self._sizes])
        self.kernels.step(course.batches.at(number)[0], course.optimizer.rate, course.rho, share)


def pretrain(job: Job, iterations: int, output: Output) -> Path:
    """Train from the same start, on the same batches, as the plain rule does with this seed."""
    start, file = Trained.start(job, None), output.folder / STACK_FILE
    batches = TrainingBatches(job.samples(), job.batch, job.seed, Stream.PRETRAINING)
    learner, course = OnGrid(start), Course(batches, iterations, job.model.recipe.rho, "random")
    own = {"iterations": iterations, "rho": course.rho, "widths": [FIRST_WIDTH, LAST_WIDTH]}
    with Run(output, RECORD_FILE, job.settings() | own, [STACK_FILE]) as run:
        if not run.finished:
            compete(learner, course, run)
            run.finish({}, lambda: replace(start, weights=learner.weights()).save(file))
    return file


def disorder(W: np.ndarray) -> float:
    """The mean distance between adjacent filters over that between any two: about 1 by chance."""
    distances = pdist(W.reshape(len(W), -1))
    return float(distances[pdist(grid_cells(len(W))) == 1].mean() / distances.mean())
