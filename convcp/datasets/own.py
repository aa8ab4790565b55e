"""From a user's samples to a Dataset: channels first, on the 0–255 scale, classes numbered."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from convcp.datasets.dataset import Dataset, Range
from convcp.datasets.layout import ChannelAxis, Layout, read_layout
from convcp.datasets.pictures import Size
from convcp.datasets.samples import (
    TRAIN,
    Parts,
    Samples,
    class_names,
    hold_out,
    numbered_classes,
    scored_part,
)
from convcp.datasets.values import DIM, Survey, chunks, require_same_scale, survey
from convcp.errors import InputError

_USUAL_RANGES = {"0-255": (0.0, 255.0), "0-1": (0.0, 1.0)}


@dataclass(frozen=True)
class Reading:
    """How to read a user's data. What is None follows from the data."""

    size: Size | None = None  # of picture files
    channels: int | None = None
    channel_axis: ChannelAxis = "auto"  # of arrays
    value_range: Range | None = None  # what becomes 0 and 255


def layout_of(samples: Samples, channel_axis: ChannelAxis) -> Layout:
    if samples.channels_first:
        return Layout(samples.x.shape[1:], 1)
    return read_layout(samples.x.shape, channel_axis, name=samples.source)


def layouts_giving(samples: Samples, clip: tuple[int, ...]) -> list[Layout]:
    """The ways to read the samples as (channels, frames, height, width) of that size."""
    axes = [1] if samples.channels_first else [None, *range(1, samples.x.ndim)]
    layouts = [Layout(samples.x.shape[1:], axis) for axis in axes]
    fitting = [layout for layout in layouts if 1 <= len(layout.extent) <= 3 and layout.clip == clip]
    return fitting[:1] if clip[0] == 1 else fitting


def conformed(samples: Samples, layout: Layout, channel_axis: ChannelAxis = "auto") -> np.ndarray:
    """A view of the samples with their axes as in `layout`, a model's."""
    if (
        channel_axis == "auto"
        and not samples.channels_first
        and samples.x.shape[1:] == layout.shape
    ):
        return samples.x
    fitting = layouts_giving(samples, layout.clip)
    if channel_axis != "auto" or len(fitting) > 1:
        fitting = [layout_of(samples, channel_axis)]
    if not fitting or fitting[0].clip != layout.clip:
        raise InputError(
            f"{samples.source} has shape {samples.x.shape}, but the model takes "
            f"{(len(samples.x), *layout.shape)}; give samples of that shape, along the first axis"
        )
    return layout.from_clips(fitting[0].as_clips(samples.x))


def as_pictures(samples: Samples, reading: Reading) -> np.ndarray:
    """(sample, channel, row, column). A series is one row high."""
    known = []
    if reading.channel_axis == "auto" and reading.channels and reading.size:
        known = layouts_giving(samples, (reading.channels, 1, *reading.size))
    layout = known[0] if len(known) == 1 else layout_of(samples, reading.channel_axis)
    if layout.clip[1] > 1:
        raise InputError(f"{samples.source} holds video; train on it with convcp fit")
    return layout.as_clips(samples.x)[:, :, 0]


def _range_of(found: Survey, known: Range | None, is_series: bool, source: str) -> Range:
    if known is not None:
        if is_series:
            return known
        usual = _USUAL_RANGES.get(found.scale)
        if usual and known in _USUAL_RANGES.values():
            return usual  # bytes may come again as fractions, or the reverse
        require_same_scale(found, known, (known[1] - known[0]) / 6, source)  # a usual deviation
        return known
    if found.fills_bytes:
        return _USUAL_RANGES["0-255"]
    if found.levels == "0-1" and 255 * found.high > DIM:
        return _USUAL_RANGES["0-1"]
    return found.low, found.high if found.high > found.low else found.low + 255


def on_byte_scale(x: np.ndarray, source: str, known: Range | None) -> tuple[np.ndarray, Range]:
    """uint8 where that loses nothing, else float32; and the values that became 0 and 255."""
    found = survey(chunks(x.shape, x.__getitem__), source)
    low, high = value_range = _range_of(found, known, x.shape[2] == 1, source)
    if x.dtype == np.uint8 and value_range == (0, 255):
        return np.asarray(x), value_range
    scaled, is_whole = np.empty(x.shape, np.float32), low <= found.low <= found.high <= high
    for part, target in zip(*(chunks(x.shape, a.__getitem__) for a in (x, scaled)), strict=True):
        target[...] = (part.astype(np.float64) - low) * (255 / (high - low))
        is_whole = is_whole and np.abs(target - np.rint(target)).max() < 1e-4
    return np.rint(scaled, out=scaled).astype(np.uint8) if is_whole else scaled, value_range


def own_dataset(name: str, parts: Parts, reading: Reading, hold_some_out: bool = True) -> Dataset:
    """Without a labelled test part, a fifth is held out; or all is tested, for a trained model."""
    train, test = parts[TRAIN], scored_part(parts)
    x, value_range = on_byte_scale(as_pictures(train, reading), train.source, reading.value_range)
    names = remark = whole = None
    if train.y is None:
        t = np.zeros(len(x), np.int32)
        arrays = x, t, x[:0], t[:0]
    else:
        t = numbered_classes(train, names := class_names(train.y))
        if test is not None:
            reading = replace(reading, channels=x.shape[1], size=x.shape[2:])
            x_test = on_byte_scale(as_pictures(test, reading), test.source, value_range)[0]
            if x_test.shape[1:] != x.shape[1:]:
                raise InputError(
                    f"{test.source} has samples of shape {x_test.shape[1:]}, but the training "
                    f"samples are {x.shape[1:]}; save both parts at one size"
                )
            arrays = x, t, x_test, numbered_classes(test, names)
        else:
            whole = hashlib.sha256(np.ascontiguousarray(x).data).hexdigest()[:16]
            arrays = x, t, x, t
            if hold_some_out:
                held = hold_out(train.y)
                arrays = x[~held], t[~held], x[held], t[held]
                remark = held_out_remark(name, held)
    mean = arrays[0].mean(axis=0, dtype=np.float64).astype(np.float32)
    unlabelled = f"{train.source} {train.unlabelled_because}" if train.y is None else None
    return Dataset(name, *arrays, mean, names, value_range, unlabelled, remark, whole)


def held_out_remark(name: str, held: np.ndarray) -> str:
    return f"{name} has no test part, so {held.sum():,} of its {len(held):,} samples are held out."
