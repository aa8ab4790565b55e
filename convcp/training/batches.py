"""Batches for any trainer, whether the pictures are in memory or are read from their files."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from convcp.datasets import Dataset
from convcp.datasets.decoding import PictureFiles
from convcp.datasets.samples import TEST, TRAIN
from convcp.datasets.streamed import VIEWS, StreamedDataset
from convcp.errors import InputError
from convcp.training.ranks import Ranks
from convcp.training.runs import Resumable
from convcp.training.sampling import Stream, batch_indices
from convcp.training.storage import Arrays

Batch = tuple[np.ndarray, np.ndarray]  # float32 inputs (N, C, H, W), and int32 labels


@dataclass(frozen=True)
class TrainingBatches:
    """Each batch is a function of the seed and the iteration. Several `ranks` get a share each."""

    data: Dataset
    size: int
    seed: int
    stream: Stream
    ranks: Ranks | None = None

    def _share(self, whole: np.ndarray) -> np.ndarray:
        return self.ranks.share(whole) if self.ranks else whole

    def indices(self, iteration: int) -> np.ndarray:
        count = len(self.data.t_train)
        return self._share(batch_indices(count, self.size, self.seed, self.stream, iteration))

    def at(self, iteration: int) -> Batch:
        data, rows = self.data, self.indices(iteration)
        if not isinstance(data, StreamedDataset):
            return data.scale(data.x_train[rows]), data.t_train[rows]
        files = data.x_train
        coming = range(iteration + 1, iteration + 1 + files.batches_ahead(len(rows)))
        squares, rows = files.read_drawn(rows, np.concatenate([*map(self.indices, coming)]))
        if self.ranks:
            files.skipped = self.ranks.union(files.skipped)
        rng = np.random.default_rng([self.seed, Stream.VIEWS, self.stream, iteration])
        views = self._share(rng.integers(VIEWS, size=self.size))
        return data.inputs(squares, views), data.t_train[rows]


def in_order(data: Dataset, pictures: Any, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The inputs of `data.x_train` or `data.x_test`, with their rows. Skipped ones are left out."""
    starts = range(0, len(pictures), size)
    if not isinstance(data, StreamedDataset):
        for start in starts:
            x = data.scale(pictures[start : start + size])
            yield x, np.arange(start, start + len(x))
        return
    pictures.skipped.clear()
    for start in starts:
        squares, rows = pictures.read_from(start, size)
        if squares:
            yield data.inputs(squares), rows
    if len(pictures.skipped) == len(pictures):
        raise InputError(f"no picture in {pictures.paths.folder} can be read; check the files")


def scoring_batches(data: Dataset, size: int) -> Iterator[Batch]:
    """The test part, in order."""
    return ((x, data.t_test[rows]) for x, rows in in_order(data, data.x_test, size))


def skipped_pictures(data: Dataset) -> dict[str, Any]:
    """For a run's record."""
    return {"skipped": data.skipped()} if isinstance(data, StreamedDataset) else {}


class WithSkipped:
    """A learner's state together with the pictures skipped so far, so that a record lacks none."""

    def __init__(self, learner: Resumable, data: Dataset) -> None:
        self._learner = learner
        self._files: dict[str, PictureFiles] = {}
        if isinstance(data, StreamedDataset):
            self._files = {f"skipped/{TRAIN}": data.x_train, f"skipped/{TEST}": data.x_test}

    def state(self) -> Arrays:
        rows = {key: np.array(sorted(each.skipped), np.int64) for key, each in self._files.items()}
        return self._learner.state() | rows

    def restore(self, state: Arrays) -> None:
        for key, files in self._files.items():
            files.skipped = set(state.pop(key).tolist())
        self._learner.restore(state)
