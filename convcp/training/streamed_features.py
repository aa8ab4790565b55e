"""The features of streamed pictures, written to the disk as they come."""

import io
import math
import os
import shutil
from pathlib import Path

import numpy as np

from convcp.datasets.decoding import PictureFiles
from convcp.datasets.samples import TEST, TRAIN
from convcp.datasets.streamed import StreamedDataset
from convcp.errors import InputError
from convcp.files import write_atomically
from convcp.training.backends import announce, build_stack, make_backend
from convcp.training.batches import WithSkipped, skipped_pictures
from convcp.training.runs import Output, Record, Run
from convcp.training.settings import Job
from convcp.training.storage import Arrays, fingerprint


def _header(rows: int, width: int) -> bytes:
    """NumPy leaves room in it for any number of rows, so its length is always the same."""
    shape = {"descr": "<f4", "fortran_order": False, "shape": (rows, width)}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), shape)
    return header.getvalue()


class _Table:
    """An .npy that grows under another name. A memory map would count as the process's memory."""

    def __init__(self, path: Path, width: int) -> None:
        self._path, self._width = path, width
        self._unfinished = path.with_suffix(".unfinished")
        self.rows = 0

    def _end(self, rows: int) -> int:
        return len(_header(0, self._width)) + 4 * rows * self._width

    def missing_bytes(self, rows: int) -> int:
        return self._end(rows) - (self._unfinished.stat().st_size if self.rows else 0)

    def go_on_from(self, rows: int) -> None:
        if not self._unfinished.exists() and self._path.exists():  # stopped among the last files
            self._path.replace(self._unfinished)
        if rows and self._unfinished.stat().st_size < self._end(rows):
            raise InputError(f"{self._unfinished} is cut off; delete the run's checkpoint")
        self.rows = rows

    def append(self, features: np.ndarray) -> None:
        if not self.rows:  # an overwritten run's, which `go_on_from` must not take for this one's
            self._path.unlink(missing_ok=True)
        with self._unfinished.open("r+b" if self.rows else "wb") as file:
            file.seek(self._end(self.rows))
            file.write(np.ascontiguousarray(features, "<f4").data)
        self.rows += len(features)

    def flush(self) -> None:
        with self._unfinished.open("ab") as file:
            os.fsync(file.fileno())

    def finish(self) -> None:
        with self._unfinished.open("r+b") as file:
            file.write(_header(self.rows, self._width))
            file.truncate(self._end(self.rows))
        self.flush()
        self._unfinished.replace(self._path)


class _Tables(dict[str, _Table]):
    def state(self) -> Arrays:
        for table in self.values():
            table.flush()
        return {part: np.array(table.rows) for part, table in self.items()}

    def restore(self, state: Arrays) -> None:
        for part, table in self.items():
            table.go_on_from(int(state[part]))


def _write_index(folder: Path, part: str, files: PictureFiles, labels: np.ndarray | None) -> None:
    """Which picture each row is."""
    rows = np.delete(np.arange(len(files)), sorted(files.skipped))
    write_atomically(folder / f"paths_{part}.txt", files.paths[rows].joined(b"\n"))
    if labels is not None:
        np.save(content := io.BytesIO(), labels[rows])
        write_atomically(folder / f"labels_{part}.npy", content.getvalue())


def export_features(job: Job, stack_file: Path | None, output: Output) -> Record:
    """Write the centre crops' `features_PART.npy`, with `paths_PART.txt` and `labels_PART.npy`."""
    data, folder = job.data, output.folder
    assert isinstance(data, StreamedDataset)
    stack, shape = build_stack(job, stack_file)
    backend = make_backend(job, stack)
    labels = {part: labels for part, (_, labels) in data.parts().items()}
    files = {part: {TRAIN: data.x_train, TEST: data.x_test}[part] for part in labels}
    tables = _Tables({p: _Table(folder / f"features_{p}.npy", math.prod(shape)) for p in files})
    products = [name for part in files for name in (f"features_{part}.npy", f"paths_{part}.txt")]
    products += [f"labels_{part}.npy" for part in files if labels[part] is not None]
    settings = {"command": "features", **job.settings(), "backend": backend.name}
    settings["stack"] = fingerprint(backend.weights())
    batches = [(part, start) for part in files for start in range(0, len(files[part]), job.batch)]

    def require_disk(done: int) -> None:
        size = sum(table.missing_bytes(len(files[part])) for part, table in tables.items())
        if size > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"the features need {size / 1e9:,.1f} GB in {folder}, and {free / 1e9:,.1f} GB is "
                "free; choose another -O, or use fewer samples (-R)"
            )

    def step(done: int) -> None:
        part, start = batches[done]
        if squares := files[part].read_from(start, job.batch)[0]:
            tables[part].append(backend.features(data.inputs(squares)).toarray())

    def write() -> None:
        for part, table in tables.items():
            _write_index(folder, part, files[part], labels[part])
            table.finish()

    with Run(output, "features.json", settings, products) as run:
        if run.finished:
            return run.finished
        output.say(announce(job, "Computing the features of", backend.name))
        run.loop("batches", len(batches), WithSkipped(tables, data), step, on_start=require_disk)
        results = {"model": job.model.name, "dataset": data.name, "backend": backend.name}
        return run.finish(write, results | {"feature_shape": list(shape)} | skipped_pictures(data))
