"""A frozen stack's features: computed batch by batch, or once where they fit in memory."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from convcp.datasets.samples import Samples
from convcp.devices import free_memory, require_memory
from convcp.training.batches import TrainingBatches
from convcp.training.learner import Learner
from convcp.training.runs import Loop, Resumable


def dense(rows: Any) -> np.ndarray:
    return rows.toarray() if issparse(rows) else rows


@dataclass(eq=False)
class Features:
    """A row for each sample. Without a learner, the pictures themselves go to the read-out."""

    learner: Learner | None
    samples: Samples
    batch: int  # pictures at a time
    label: str = "features"
    mirrored: bool = False  # averaged with the mirror image's, and so blind to left and right
    kept: csr_array | None = None
    known: Mapping[int, np.ndarray] = field(default_factory=dict)  # dense, by row; none is skipped

    @property
    def samples_at_once(self) -> int:
        return max(1, self.batch // self.samples.windows)

    def _plain(self, x: np.ndarray) -> Any:
        """A clip's windows are averaged into a few cells of time."""
        if self.learner is None:
            return x
        if (windows := self.samples.windows) == 1:
            return self.learner.features(x)
        parts = [self.learner.features(x[i : i + self.batch]) for i in range(0, len(x), self.batch)]
        by_window = np.concatenate([*map(dense, parts)]).reshape(len(x) // windows, windows, 1, -1)
        weights = self.samples.scaling.layout.time_weights
        cells: Any = sum(weights[:, i, None] * by_window[:, i] for i in range(windows))
        rows = cells.reshape(len(cells), -1)
        return csr_array(rows) if issparse(parts[0]) else rows

    def both_ways(self, x: np.ndarray) -> tuple[Any, Any]:
        """Those of the samples, and those of their mirror images."""
        return self._plain(x), self._plain(self.samples.scaling.mirrored(x))

    def of(self, x: np.ndarray) -> Any:
        if not self.mirrored:
            return self._plain(x)
        plain, turned = self.both_ways(x)
        return (plain + turned) / 2

    def __len__(self) -> int:
        """The number of batches."""
        return -(-len(self.samples) // self.samples_at_once)

    def at(self, number: int) -> Iterator[tuple[Any, np.ndarray]]:
        """That batch with its samples' rows, unless all its pictures are skipped."""
        first = number * self.samples_at_once
        if self.known:
            own = range(first, min(first + self.samples_at_once, len(self.samples)))
            missing = np.array([row for row in own if row not in self.known])
            new = iter(dense(self.of(self.samples.batch(missing))) if len(missing) else ())
            found = [self.known[row] if row in self.known else next(new) for row in own]
            yield np.stack(found), np.array(own)
            return
        x, rows = self.samples.read_from(first, self.samples_at_once)
        if len(rows):
            yield self.of(x), rows

    def feed(
        self,
        take: Callable[[Any, np.ndarray], object],
        loop: Loop,
        *parts: Resumable,
        keep_last: bool = False,
    ) -> None:
        """Give `take` all batches in order. The `parts` hold what it has gathered."""

        def step(number: int) -> None:
            for batch in self.at(number):
                take(*batch)

        loop.loop(self.label, len(self), step, parts, unit="batches", keep_last=keep_last)

    def size(self) -> float:
        """Bytes to keep sparse ones, estimated from a sample. Joining them needs twice that."""
        count = len(self.samples)
        some = np.arange(0, count, -(-count // min(self.samples_at_once, 20)))
        return 8 * self.of(self.samples.batch(some)).nnz / len(some) * count

    def require_room(self) -> None:
        remedy = "use fewer samples (-R) or a lower -w"
        require_memory(2.2 * self.size(), f"keeping the {self.label}", remedy)

    def keep(self, quiet: bool) -> csr_array:
        if self.kept is None:
            self.require_room()
            parts: list[csr_array] = []
            self.feed(lambda features, rows: parts.append(features), Loop(quiet))
            self.kept = vstack(parts, format="csr")
        return self.kept

    def keep_if_room(self, quiet: bool) -> None:
        if self.learner and self.samples.files is None and 4 * self.size() < free_memory():
            self.keep(quiet)

    def drawn(self, batches: TrainingBatches, iteration: int) -> tuple[Any, np.ndarray]:
        """A training batch's features and labels."""
        if self.kept is None:
            x, labels = batches.at(iteration)
            return self.of(x), labels
        indices = batches.indices(iteration)
        return self.kept[indices], self.samples.labels[indices]
