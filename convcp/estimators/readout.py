"""The modern recipe's read-out in bounded memory: on rows kept on disk, or a batch at a time."""

import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from convcp.devices import require_memory
from convcp.errors import InputError
from convcp.training import margin
from convcp.training.losses import squared_hinge
from convcp.training.sampling import Stream

IN_MEMORY = 2**25  # bytes of features, beyond which they go to a temporary file
REHEARSED_ROWS = 1000
REHEARSED_VALUES = 2**23
STIFFNESS = 0.1  # higher suits shuffled batches a little better, and sorted ones much worse


class StoredRows:
    """float32 rows in a file. They are read, not mapped, so they never add up in memory."""

    def __init__(self, file: IO[bytes], shape: tuple[int, int]) -> None:
        self._file, self.shape = file, shape

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        if isinstance(rows, slice):
            first, end, _ = rows.indices(self.shape[0])
            out = np.empty((end - first, self.shape[1]), np.float32)
            self._read(first, out)
        else:
            out = np.empty((len(rows), self.shape[1]), np.float32)
            for row, target in zip(rows, out, strict=True):
                self._read(int(row), target)
        return out

    def _read(self, row: int, out: np.ndarray) -> None:
        self._file.seek(4 * row * self.shape[1])
        self._file.readinto(out)  # type: ignore[attr-defined]


def require_room(shape: tuple[int, int], classes: int) -> None:
    size, folder = 4 * shape[0] * shape[1], tempfile.gettempdir()
    if size > max(IN_MEMORY, free := shutil.disk_usage(folder).free):
        raise InputError(
            f"the features need {size / 1e9:,.1f} GB in {folder}, where {free / 1e9:,.1f} GB is "
            "free; set TMPDIR to a larger disk, lower n_filters, or use partial_fit"
        )
    size = int(margin.working_memory(min(shape[0], margin.SAMPLE), shape[1], classes))
    purpose = f"a read-out from {shape[1]:,} features to {classes:,} classes"
    require_memory(size, purpose, "lower n_filters, or check that y holds classes")


@contextmanager
def stored(batches: Iterable[np.ndarray], shape: tuple[int, int]) -> Iterator[StoredRows]:
    with tempfile.SpooledTemporaryFile(IN_MEMORY, prefix="convcp-features-") as file:
        for batch in batches:
            file.write(np.ascontiguousarray(batch, np.float32).data)
        yield StoredRows(file, shape)


@dataclass(frozen=True, eq=False)
class Readout:
    """Scores are features @ W.T + b. `rows` and `labels` are a random few of the samples seen.

    They are rehearsed beside each later batch, so that a batch of one class undoes no other.
    """

    W: np.ndarray
    b: np.ndarray
    rows: np.ndarray  # float16
    labels: np.ndarray
    seen: np.ndarray  # how many samples, without an axis

    @classmethod
    def blank(cls, classes: int, width: int) -> "Readout":
        W, b = np.zeros((classes, width), np.float32), np.zeros(classes, np.float32)
        return cls(W, b, np.zeros((0, width), np.float16), np.zeros(0, int), np.array(0))

    def without_samples(self) -> "Readout":
        return replace(self, rows=self.rows[:0], labels=self.labels[:0])

    def after(
        self,
        batches: Iterable[np.ndarray],
        labels: np.ndarray,
        penalty: float,
        seed: int,
        on_step: Callable[[], object],
    ) -> "Readout":
        """The read-out that has also learned these rows.

        While every earlier sample is still in hand, it is fitted anew. After that a correction is
        fitted, whose penalty grows with the number of samples that the weights stand for.
        """
        (classes, width), kept, seen = self.W.shape, len(self.labels), int(self.seen)
        everything = np.concatenate([self.labels, labels])
        shape = len(everything), width
        require_room(shape, classes)
        rows: Any
        with stored(itertools.chain([self.rows], batches), shape) as rows:
            if kept == seen:
                W, b = margin.fit_readout(
                    rows, everything, classes, seed, penalty=penalty, on_step=on_step
                )
            else:
                parts = (rows[i : i + margin.ROWS] for i in range(0, shape[0], margin.ROWS))
                so_far = np.concatenate([self.scores(part) for part in parts])
                W, b = margin.fit_readout(
                    rows,
                    np.arange(shape[0]),
                    classes,
                    seed,
                    lambda change, i: squared_hinge(so_far[i] + change, everything[i]),
                    penalty * (1 + STIFFNESS * seen / len(labels)),
                    on_step,
                )
                W, b = self.W + W, self.b + b
            chosen = self._to_rehearse(len(labels), seed)
            rehearsed = rows[chosen].astype(np.float16)
        return Readout(W, b, rehearsed, everything[chosen], np.array(seen + len(labels)))

    def _to_rehearse(self, new: int, seed: int) -> np.ndarray:
        """Among the kept rows and `new` ones, a choice that is uniform over all ever seen."""
        kept, seen = len(self.labels), int(self.seen)
        count = min(REHEARSED_ROWS, max(1, REHEARSED_VALUES // self.W.shape[1]), kept + new)
        rng = np.random.default_rng([seed, Stream.READOUT, seen])
        old = min(kept, max(count - new, rng.hypergeometric(seen, new, count)))
        earlier, later = rng.choice(kept, old, False), rng.choice(new, count - old, False)
        return np.sort(np.concatenate([earlier, kept + later]))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """In float64, so that how BLAS splits a batch doesn't show."""
        return margin.scores(rows.astype(np.float64), self.W, self.b)
