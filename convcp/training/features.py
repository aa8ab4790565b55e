"""A frozen stack's features: computed once where they fit in memory, else batch by batch."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, save_npz, vstack

from convcp.devices import free_memory, require_memory
from convcp.errors import InputError
from convcp.files import write_atomically
from convcp.training.backends import Backend, announce, build_stack, make_backend
from convcp.training.batches import TrainingBatches, in_order
from convcp.training.runs import Output, Record, Run
from convcp.training.settings import Job
from convcp.training.storage import fingerprint


class Features:
    """The features of some pictures, a sparse row each."""

    def __init__(self, job: Job, backend: Backend, pictures: np.ndarray, part: str) -> None:
        self._job, self._backend, self._pictures, self._part = job, backend, pictures, part
        self.kept: csr_array | None = None

    def size(self) -> float:
        """Bytes to keep them all, estimated from a sample. Joining them needs twice that."""
        sample = self._pictures[:: -(-len(self._pictures) // min(self._job.batch, 20))]
        features = self._backend.features(self._job.data.scale(sample))
        return 8 * features.nnz / len(sample) * len(self._pictures)

    def keep(self, output: Output) -> csr_array:
        if self.kept is None:
            purpose = f"keeping the {self._part} features"
            require_memory(2.2 * self.size(), purpose, "use fewer samples (-R) or a lower -w")
            self.kept = vstack([features for features, _ in self.batches(output)], format="csr")
        return self.kept

    def keep_if_room(self, output: Output) -> None:
        # From a winner ratio of 1, features depend on their batch, and keeping would change them.
        if self._job.winner_ratio >= 1 or self._job.data.is_streamed:
            return
        if 4 * self.size() < free_memory():
            self.keep(output)

    def drawn(self, batches: TrainingBatches, iteration: int) -> tuple[csr_array, np.ndarray]:
        """A training batch's features and labels."""
        if self.kept is None:
            x, labels = batches.at(iteration)
            return self._backend.features(x), labels
        indices = batches.indices(iteration)
        return self.kept[indices], batches.data.t_train[indices]

    def batches(
        self, output: Output | None = None, size: int | None = None
    ) -> Iterator[tuple[csr_array, np.ndarray]]:
        """All in order, with their rows. Kept ones come `size` at a time, by default at once."""
        count = len(self._pictures)
        if self.kept is not None:
            if size is None:
                yield self.kept, np.arange(count)
            else:
                for rows in np.split(np.arange(count), range(size, count, size)):
                    yield self.kept[rows], rows
            return
        output = output or Output(Path(), quiet=True)
        with output.progress(f"{self._part} features", count, "pictures") as bar:
            for x, rows in in_order(self._job.data, self._pictures, self._job.batch):
                yield self._backend.features(x), rows
                bar.update(len(x))


def export_features(job: Job, stack_file: Path | None, output: Output) -> Record:
    """Write `features_PART.npz` for `scipy.sparse.load_npz`, and `labels_PART.npy`."""
    if job.model.is_layerwise:
        raise InputError(f"{job.model.name} has dense features; use layerwise_runs")
    stack, shape = build_stack(job, stack_file)
    backend = make_backend(job, stack)
    data = job.data
    parts, kinds = data.parts(), 1 if data.unlabelled else 2
    files = {part: (f"features_{part}.npz", f"labels_{part}.npy")[:kinds] for part in parts}
    settings = {"command": "features", **job.settings(), "backend": backend.name}
    settings["stack"] = fingerprint(backend.weights())

    with Run(output, "features.json", settings, sum(files.values(), ())) as run:
        if run.finished:
            return run.finished
        output.say(announce(job, "Computing the features of", backend.name))
        kept = {
            part: Features(job, backend, x, part).keep(output) for part, (x, _) in parts.items()
        }

        def write() -> None:
            for part, (_, labels) in parts.items():
                kept[part].sort_indices()
                contents = io.BytesIO(), io.BytesIO()
                save_npz(contents[0], kept[part])
                if labels is not None:
                    np.save(contents[1], labels)
                for name, content in zip(files[part], contents, strict=False):
                    write_atomically(output.folder / name, content.getvalue())

        results = {"model": job.model.name, "dataset": data.name, "backend": backend.name}
        return run.finish(write, {**results, "feature_shape": list(shape)})
