"""The user's arrays, read a batch at a time, and scaled for the network."""

import math
import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse

from convcp.datasets.checks import finite_range
from convcp.errors import InputError
from convcp.estimators.layout import Layout

Levels = Literal["0-255", "0-1", "other"]

SPREAD = 0.25  # of each channel: about that of the poster's pictures, which its ρ and C assume
MOST_VALUES = 2**22  # read at once


class Source:
    """An array in memory or on a disk: anything with a shape, a dtype and NumPy's indexing."""

    def __init__(self, X: Any, name: str = "X") -> None:
        if issparse(X):
            raise InputError(f"{name} is sparse; make it dense with .toarray()")
        if not isinstance(getattr(X, "dtype", None), np.dtype) or X.dtype == object:
            X = _stacked(X, name)
        if X.dtype.kind == "c":
            raise InputError("Complex data not supported; give the two parts as two channels")
        if np.ma.is_masked(X):
            raise InputError(f"{name} has masked values; fill them in with .filled()")
        self._array = np.asarray(X) if isinstance(X, np.matrix | np.ma.MaskedArray) else X
        self.name, self.shape = name, tuple(X.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, rows: np.ndarray | slice) -> np.ndarray:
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
        size = max(1, MOST_VALUES // 8 // max(1, math.prod(self.shape[1:])))
        return (self.read(slice(start, start + size)) for start in range(0, len(self) or 1, size))

    def levels(self) -> Levels:
        """The scale that the values are on. Refuses any that are not finite numbers."""
        low, high, whole = np.inf, -np.inf, True
        for chunk in self.chunks():
            least, most = finite_range(chunk, self.name)
            low, high = min(low, least), max(high, most)
            whole = whole and (chunk.dtype.kind != "f" or np.array_equal(chunk, np.rint(chunk)))
        if low >= 0 and whole and 1 < high <= 255:
            return "0-255"
        return "0-1" if low >= 0 and not whole and high <= 1 else "other"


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
    levels: Levels  # of the training samples
    mean: np.ndarray  # (channel, 1, 1, 1), or (channel, 1, row, column) for a mean picture
    gain: np.ndarray  # (channel, 1, 1, 1)

    def levels_for(self, found: Levels) -> Levels:
        """Pictures may be fitted as bytes and then come on the 0–1 scale, or the reverse."""
        is_known = self.layout.kind != "series" and "other" not in (found, self.levels)
        return found if is_known else self.levels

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
    found = [source.levels() for source in sources]
    plain = Preprocessing(layout, found[0], np.zeros(1), np.ones(1))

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
    return Preprocessing(layout, found[0], mean, SPREAD / np.where(varies, deviation, 1))


class Samples:
    """One or more sources end to end, as scaled clips."""

    def __init__(self, preprocessing: Preprocessing, sources: Sequence[Source]) -> None:
        self.layout, self._preprocessing, self._sources = (
            preprocessing.layout,
            preprocessing,
            sources,
        )
        for source in sources:
            self.layout.check(source.shape, source.name)
        self._levels = [preprocessing.levels_for(source.levels()) for source in sources]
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
