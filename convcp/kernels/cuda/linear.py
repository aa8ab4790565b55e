"""A linear read-out of sparse feature rows, trained by SGD without leaving the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from scipy.sparse import csr_array

from convcp.kernels.cuda.launch import ceil_div, launch, launch_threads, upload
from convcp.kernels.cuda.sources import GROUP, SLICES, WARP


@dataclass(frozen=True)
class Rows:
    """Row r has distinct `columns` from `begins[r]` up to `ends[r]`, counted flat."""

    begins: cupy.ndarray
    ends: cupy.ndarray
    columns: cupy.ndarray
    values: cupy.ndarray | None  # None where all are 1
    features: int

    @classmethod
    def upload(cls, features: csr_array) -> "Rows":
        if not features.has_sorted_indices:  # their order decides how sums round
            features = features.sorted_indices()
        starts = upload(features.indptr, np.int64)
        values = None if (features.data == 1).all() else upload(features.data, np.float32)
        columns = upload(features.indices, np.int32)
        return cls(starts[:-1], starts[1:], columns, values, features.shape[1])

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Of packed rows, which all have values or all lack them."""
        counts = cupy.concatenate([part.ends - part.begins for part in parts])
        columns, values = cupy.concatenate([part.columns for part in parts]), None
        if parts[0].values is not None:
            values = cupy.concatenate([part.values for part in parts])
        return cls._from_counts(counts, columns, values, parts[0].features)

    @classmethod
    def _from_counts(cls, counts: cupy.ndarray, *others: Any) -> "Rows":
        ends = counts.cumsum()
        return cls(ends - counts, ends, *others)

    def packed(self) -> "Rows":
        """Without the gaps in rows that each have room for all features. Waits for the device."""
        counts = self.ends - self.begins
        filled = cupy.flatnonzero(cupy.arange(self.features) < counts[:, None])
        values = None if self.values is None else self.values.take(filled)
        return self._from_counts(counts, self.columns.take(filled), values, self.features)

    def download(self) -> csr_array:
        """Of packed rows."""
        columns, starts = self.columns.get(), np.append(0, self.ends.get()).astype(np.int32)
        values = np.ones(len(columns), np.float32) if self.values is None else self.values.get()
        return csr_array((values, columns, starts), shape=(len(self.ends), self.features))


class CudaLinear:
    """Starts from Chainer's W, (class, feature), and b. Use it with its device current."""

    def __init__(self, W: np.ndarray, b: np.ndarray) -> None:
        self._classes, self._features = W.shape
        self._W, self._b = upload(W.T, np.float32), upload(b, np.float32)

    def _batch(self, rows: Rows, chosen: np.ndarray | None) -> tuple[tuple[object, ...], int]:
        """The arguments that describe a batch, and its size. The kernels check no index."""
        if rows.features != self._features:
            raise ValueError(f"{rows.features} features don't fit {self._features} weights")
        parts = (rows.begins, rows.ends, rows.columns, rows.values)
        if chosen is None:
            return (*parts, None), len(rows.begins)
        if not 0 <= chosen.min() <= chosen.max() < len(rows.begins):
            raise IndexError(f"the chosen rows are not all among the {len(rows.begins)} given")
        return (*parts, upload(chosen, np.int32)), len(chosen)

    def _scores(
        self, batch: tuple[object, ...], samples: int, spread: cupy.ndarray | None = None
    ) -> cupy.ndarray:
        scores = cupy.empty((samples, self._classes), np.float32)
        launch(
            "linear.score_rows", (samples, ceil_div(self._classes, GROUP)), SLICES * GROUP,
            (*batch, self._W, self._b, self._features, self._classes, scores, spread),
        )  # fmt: skip
        return scores

    def scores(self, rows: Rows) -> np.ndarray:
        """features @ W.T + b, on the host."""
        return self._scores(*self._batch(rows, None)).get()

    def step(
        self, rows: Rows, chosen: np.ndarray | None, labels: np.ndarray, rate: float, mse: bool
    ) -> None:
        """Queue one step on the `chosen` rows, or on all. `labels` are those of the batch."""
        batch, samples = self._batch(rows, chosen)
        if labels.shape != (samples,):
            raise ValueError(f"{samples} rows don't fit labels of shape {labels.shape}")
        spread = cupy.zeros((samples, self._features), np.float32)
        errors = self._scores(batch, samples, spread)
        arguments = (errors, upload(labels, np.int32), self._classes, bool(mse))
        launch("linear.loss_gradient", (samples,), WARP, arguments)
        launch_threads(
            "linear.descend", (self._features + 1) * self._classes,
            (spread, samples, errors, self._features, self._classes, float(rate), self._W, self._b),
        )  # fmt: skip

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        return self._W.get().T.copy(), self._b.get()
