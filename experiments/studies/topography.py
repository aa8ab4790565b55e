"""Competitive learning in which a winner shares its patch with its neighbours, as in a SOM."""

import math
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist

from convcp.kernels.cpu.stack import CpuStack, Join
from convcp.training.pretraining import STACK_FILE
from convcp.training.runs import Output, Run
from convcp.training.sampling import Stream, batch_indices
from convcp.training.settings import RATE, RHO, Job
from convcp.training.storage import Arrays, write_arrays
from experiments.trained import weights_of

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


class TopographicStack:
    """The rule's steps 1, 2, 4 and 5 as they are, with step 3's sums spread over the grid."""

    def __init__(self, job: Job) -> None:
        assert job.model.network is not None
        self._job, self._network = job, job.model.network
        self._branches = [branch for stage in self._network.stages for branch in stage.branches]
        self.restore(weights_of(job, None))

    def step(self, x: np.ndarray, progress: float) -> None:
        sizes = [branch.filters for branch in self._branches]
        by_size = {size: neighbourhood(size, progress) for size in set(sizes)}
        self._kernels.step(x, RATE, RHO, sharing([by_size[size] for size in sizes]))

    def state(self) -> Arrays:
        layers = self._kernels.weights().items()
        return {f"{name}/{p}": a for name, pair in layers for p, a in zip("Wb", pair, strict=True)}

    def restore(self, state: Arrays) -> None:
        weights = {b.name: (state[f"{b.name}/W"], state[f"{b.name}/b"]) for b in self._branches}
        self._kernels = CpuStack(self._network, self._job.data.picture_shape, weights)


def pretrain(job: Job, iterations: int, output: Output) -> Path:
    """Train from the same start, on the same batches, as the plain rule does with this seed."""
    stack, data, file = TopographicStack(job), job.data, output.folder / STACK_FILE
    settings = job.settings() | {"iterations": iterations, "widths": [FIRST_WIDTH, LAST_WIDTH]}

    def step(done: int) -> None:
        indices = batch_indices(len(data.x_train), job.batch, job.seed, Stream.PRETRAINING, done)
        stack.step(data.scale(data.x_train[indices]), done / iterations)

    with Run(output, "pretrain.json", settings, [STACK_FILE]) as run:
        if not run.finished:
            run.loop("competing on a grid", iterations, stack, step)
            run.finish(lambda: write_arrays(file, stack.state(), job.notes()), {})
    return file


def disorder(W: np.ndarray) -> float:
    """The mean distance between adjacent filters over that between any two: about 1 by chance."""
    distances = pdist(W.reshape(len(W), -1))
    return float(distances[pdist(grid_cells(len(W))) == 1].mean() / distances.mean())
