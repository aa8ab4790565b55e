"""The user's arrays, read a batch at a time, and scaled for the network."""

import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from convcp.datasets.layout import Layout
from convcp.datasets.values import Levels, Survey, chunks, require_same_scale, survey
from convcp.errors import InputError

SPREAD = 0.25  # of each channel: about that of the poster's pictures, which its ρ and C assume


class Source:
    """An array in memory or on a disk: anything with a shape, a dtype and NumPy's indexing.

    With `rows`, which are in order, it stands for only those.
    """

    def __init__(self, X: Any, name: str = "X", rows: np.ndarray | None = None) -> None:
        if issparse(X):
            raise InputError(f"{name} is sparse; make it dense with .toarray()")
        if not isinstance(getattr(X, "dtype", None), np.dtype) or X.dtype == object:
            X = _stacked(X, name)
        if X.dtype.kind == "c":
            raise InputError("Complex data not supported; give the two parts as two channels")
        if np.ma.is_masked(X):
            raise InputError(f"{name} has masked values; fill them in with .filled()")
        self._array = np.asarray(X) if isinstance(X, np.matrix | np.ma.MaskedArray) else X
        self.name, self._rows = name, rows
        self.shape = tuple(X.shape) if rows is None else (len(rows), *X.shape[1:])

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, rows: np.ndarray | slice) -> np.ndarray:
        rows = rows if self._rows is None else self._rows[rows]
        if isinstance(rows, slice):
            values = np.array(self._array[rows])
        else:  # HDF5 wants them distinct and in order, and a disk likes that too
            distinct, order = np.unique(rows, return_inverse=True)
            values = np.asarray(self._array[distinct])[order]
        self._release_pages()
        return values

    def _release_pages(self) -> None:
        """Else all of a mapped file that was ever read counts as this process's memory."""
        base = self._array
        if isinstance(base, np.memmap) and base.mode in ("r", "r+", "w+"):  # "c" would lose changes
            while isinstance(base, np.ndarray):
                base = base.base
            if isinstance(base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
                base.madvise(mmap.MADV_DONTNEED)

    def chunks(self) -> Iterator[np.ndarray]:
        return chunks(self.shape, self.read)

    @cached_property
    def values(self) -> Survey:
        return survey(self.chunks(), self.name)


def as_source(X: Any, name: str = "X") -> Source:
    return X if isinstance(X, Source) else Source(X, name)


def _stacked(X: Any, name: str) -> np.ndarray:
    """From a list, a table, or an array of objects."""
    if isinstance(X, str | bytes) or hasattr(X, "__fspath__"):
        raise InputError(f"{name} is a path; read it first, as with convcp.datasets.load_samples")
    try:
        array = np.asarray(X)
        return np.array(array.tolist(), float) if array.dtype == object else array
    except ValueError as error:
        raise InputError(
            f"{name} is not one array of numbers ({str(error).rstrip('.')}); "
            "resize, crop or pad the samples to one shape"
        ) from error


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The network's input is (values / white − mean) · gain, where white is 255 or 1."""

    layout: Layout
    values: Survey  # of the training samples
    mean: np.ndarray  # (channel, 1, 1, 1), or (channel, 1, row, column) for a mean picture
    gain: np.ndarray  # (channel, 1, 1, 1)

    def levels_for(self, found: Survey) -> Levels:
        """Pictures may be fitted as bytes and then come on the 0–1 scale, or the reverse."""
        is_known = self.layout.kind != "series" and "other" not in (found.scale, self.values.levels)
        return found.scale if is_known else self.values.levels

    def check(self, source: Source) -> None:
        self.layout.check(source.shape, source.name)
        low, high, levels = self.values
        if self.layout.kind != "series" and "other" in (levels, source.values.scale):
            deviation = SPREAD / self.gain.min() * (255 if levels == "0-255" else 1)
            require_same_scale(source.values, (low, high), deviation, source.name)

    def clips(self, X: np.ndarray, levels: Levels) -> np.ndarray:
        """float32 (sample, channel, frame, row, column)."""
        values = _in_units(self.layout.as_clips(X), levels)
        with np.errstate(over="ignore"):
            scaled = ((values - self.mean) * self.gain).astype(np.float32, order="C")
        if not np.abs(scaled).max() < 1e15:  # their squares are summed in float32
            raise InputError("X has values far beyond those that were fitted; check its units")
        return scaled


def _in_units(values: np.ndarray, levels: Levels) -> np.ndarray:
    """Bytes, the same as floats, and those divided by 255 all give the very same float32."""
    if levels == "other":
        return values.astype(np.float64)  # float32 would lose a small signal on a large offset
    return values.astype(np.float32) / np.float32(255 if levels == "0-255" else 1)


def fit_preprocessing(
    layout: Layout, sources: Sequence[Source], mean_picture: bool
) -> Preprocessing:
    """Centre each channel, or with `mean_picture` each pixel, and give each channel `SPREAD`."""
    found = [source.values for source in sources]
    plain = Preprocessing(layout, sources[0].values, np.zeros(1), np.ones(1))

    def average(term: Any, axes: tuple[int, ...]) -> np.ndarray:
        total: Any = 0.0
        for source, levels in zip(sources, map(plain.levels_for, found), strict=True):
            for chunk in source.chunks():
                values = _in_units(layout.as_clips(chunk), levels).astype(np.float64, order="C")
                total += term(values).mean(axis=axes, keepdims=True).sum(axis=0)
        return total / sum(map(len, sources))

    mean = average(lambda values: values, (2,) if mean_picture else (2, 3, 4))
    deviation = np.sqrt(average(lambda values: (values - mean) ** 2, (2, 3, 4)))
    varies = deviation > 1e-12 * np.abs(mean).max(axis=(1, 2, 3), keepdims=True)  # beyond rounding
    return Preprocessing(layout, sources[0].values, mean, SPREAD / np.where(varies, deviation, 1))


class Samples:
    """One or more sources end to end, as scaled clips."""

    def __init__(self, preprocessing: Preprocessing, sources: Sequence[Source]) -> None:
        self.layout, self._preprocessing, self._sources = (
            preprocessing.layout,
            preprocessing,
            sources,
        )
        for source in sources:
            preprocessing.check(source)
        self._levels = [preprocessing.levels_for(source.values) for source in sources]
        self._bounds = np.cumsum([0, *map(len, sources)])

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        owners = np.searchsorted(self._bounds, rows, side="right") - 1
        parts = [
            self._preprocessing.clips(
                self._sources[owner].read(rows[owners == owner] - self._bounds[owner]),
                self._levels[owner],
            )
            for owner in np.unique(owners)
        ]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.argsort(np.argsort(owners, kind="stable"))]


def cut_windows(clips: np.ndarray, layout: Layout, clip: np.ndarray, window: Any) -> np.ndarray:
    """The network's pictures, for pairs of a clip and one of its windows."""
    views = np.lib.stride_tricks.sliding_window_view(clips, layout.frames, axis=2)
    chosen = views[clip, :, layout.starts[window]]  # (pair, channel, row, column, frame)
    return np.moveaxis(chosen, -1, 2).reshape(len(clip), *layout.picture)


class Windows:
    """All windows of all samples, indexed like the array of pictures that the learners take."""

    def __init__(self, samples: Samples) -> None:
        self._samples, self._each = samples, len(samples.layout.starts)
        self.shape = (len(samples) * self._each, *samples.layout.picture)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        layout, (sample, window) = self._samples.layout, np.divmod(rows, self._each)
        if self._each == 1:
            return self._samples[sample].reshape(len(rows), *layout.picture)
        pictures = np.empty((len(rows), *layout.picture), np.float32)
        for each in np.unique(sample):  # a clip at a time, since one may be long
            own = sample == each
            clip = self._samples[each[None]]
            pictures[own] = cut_windows(clip, layout, np.zeros(own.sum(), int), window[own])
        return pictures
