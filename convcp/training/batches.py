"""Batches for any trainer, whether the pictures are in memory or are read from their files."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from convcp.datasets import Dataset
from convcp.training.sampling import Stream, batch_indices

Batch = tuple[np.ndarray, np.ndarray]  # float32 inputs (N, C, H, W), and int32 labels


@dataclass(frozen=True)
class TrainingBatches:
    """Each batch is a function of the seed and the iteration."""

    data: Dataset
    size: int
    seed: int
    stream: Stream

    def at(self, iteration: int) -> Batch:
        data = self.data
        indices = batch_indices(len(data.t_train), self.size, self.seed, self.stream, iteration)
        return data.scale(data.x_train[indices]), data.t_train[indices]


def scoring_batches(data: Dataset, size: int) -> Iterator[Batch]:
    """The test part, in order."""
    for start in range(0, len(data.t_test), size):
        yield data.scale(data.x_test[start : start + size]), data.t_test[start : start + size]
