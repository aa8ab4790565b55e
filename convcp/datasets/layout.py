"""Which axis of the user's array is which, and how its samples become the network's pictures."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from convcp.datasets.checks import MAX_COLOUR_CHANNELS
from convcp.errors import InputError
from convcp.models.description import Shape, grid
from convcp.models.pooling import pooling_weights

ChannelAxis = int | Literal["auto"] | None

KINDS = ("series", "pictures", "video")  # by their number of axes beside the channels
TIME_CELLS = 2  # that a clip's features are averaged into
_LEAST_SIDE = 8  # of what is taken for a grey picture without being told
_FEW_SENSORS = 12


@dataclass(frozen=True)
class Layout:
    """A series is a picture of height 1. A clip is several pictures, each a window of its frames.

    A window's frames lie on the channel axis, so the first filters span time as well as space.
    """

    shape: tuple[int, ...]  # of one sample, as the user has it
    channel_axis: int | None  # of the array, where 0 counts the samples
    frames: int = 1  # in a window

    @property
    def channels(self) -> int:
        return 1 if self.channel_axis is None else self.shape[self.channel_axis - 1]

    @property
    def extent(self) -> tuple[int, ...]:
        return tuple(n for axis, n in enumerate(self.shape, 1) if axis != self.channel_axis)

    @property
    def kind(self) -> str:
        return KINDS[len(self.extent) - 1]

    @property
    def clip(self) -> tuple[int, ...]:
        """(channels, frames, height, width)"""
        return self.channels, *(1, 1, *self.extent)[-3:]

    @property
    def picture(self) -> Shape:
        return self.channels * self.frames, self.clip[2], self.clip[3]

    @property
    def starts(self) -> np.ndarray:
        """Each window's first frame. They overlap by about half, and cover the whole clip."""
        last = self.extent[0] - self.frames if self.kind == "video" else 0
        count = math.ceil(last / max(1, self.frames // 2)) + 1
        return np.linspace(0, last, count).round().astype(int)

    @property
    def time_weights(self) -> np.ndarray:
        """(cell, window), each row summing to 1."""
        return pooling_weights(grid((1, TIME_CELLS)), (1, len(self.starts)))[1]

    def as_clips(self, X: np.ndarray) -> np.ndarray:
        """A view of the user's array as (sample, channel, frame, row, column)."""
        first = X[:, None] if self.channel_axis is None else np.moveaxis(X, self.channel_axis, 1)
        return np.expand_dims(first, tuple(range(2, 5 - len(self.extent))))

    def from_clips(self, clips: np.ndarray) -> np.ndarray:
        """The inverse of `as_clips`."""
        first = clips.squeeze(tuple(range(2, 5 - len(self.extent))))
        return (
            first[:, 0] if self.channel_axis is None else np.moveaxis(first, 1, self.channel_axis)
        )

    def check(self, shape: tuple[int, ...], name: str) -> None:
        if shape[1:] == self.shape:
            return
        expected = ", ".join(map(str, self.shape))
        if shape == self.shape:
            remedy = f"for a single sample, pass {name}[None]"
        elif sorted(shape[1:]) == sorted(self.shape):
            remedy = "it looks transposed, so order its axes as they were in fit"
        else:
            remedy = "give samples of the shape that was fitted"
        raise InputError(f"{name} has shape {shape}, not (samples, {expected}); {remedy}")


def read_layout(
    shape: tuple[int, ...], channel_axis: ChannelAxis, frames: int = 1, name: str = "X"
) -> Layout:
    if not 2 <= len(shape) <= 5:
        raise InputError(
            f"{name} has shape {shape}. Reshape your data to (samples, length) for series, "
            "(samples, height, width) for grey pictures, or as channel_axis describes"
        )
    axis = _plain_channel_axis(shape, name) if channel_axis == "auto" else channel_axis
    if axis is not None:
        if not 0 < abs(axis) < len(shape):
            raise InputError(
                f"channel_axis={axis} is not an axis of the samples in {name}, whose shape is "
                f"{shape}; use 1 for channels first, -1 for channels last, or None"
            )
        axis %= len(shape)
    layout = Layout(shape[1:], axis)
    if not 1 <= len(layout.extent) <= len(KINDS):
        raise InputError(
            f"with channel_axis={channel_axis}, {name} of shape {shape} has {len(layout.extent)} "
            "axes of time and space, and series, pictures and video have 1, 2 and 3; "
            + ("state its channel axis" if axis is None else "use channel_axis=None")
        )
    if (likely := _likelier_channel_axis(shape, axis)) is not None:
        raise InputError(
            f"{name} of shape {shape} looks transposed: with channel_axis={channel_axis!r} it is "
            f"{layout.kind} of {'x'.join(map(str, layout.extent))} with {layout.channels} "
            f"channel{'s' * (layout.channels > 1)}; pass channel_axis={likely}"
        )
    return (
        replace(layout, frames=min(frames, layout.extent[0])) if layout.kind == "video" else layout
    )


def _plain_channel_axis(shape: tuple[int, ...], name: str) -> int | None:
    """Channels come first, if there are any. A shape that can be read in two ways is refused."""
    short, long = min(shape[1:]), max(shape[1:])
    if len(shape) == 2:
        return None
    if len(shape) == 3:
        if short == 1:
            return shape.index(1, 1)
        if short == long or _LEAST_SIDE <= short >= long / 2:
            return None
        if shape[1] > shape[2]:
            raise InputError(
                f"{name} of shape {shape} looks transposed; pass channel_axis=-1 for series with "
                f"{shape[2]} channels, or channel_axis=None for grey pictures"
            )
        readings = f"1 for series with {shape[1]} channels, or channel_axis=None for grey pictures"
    elif len(shape) == 5 or short <= MAX_COLOUR_CHANNELS:
        return 1
    else:
        readings = "1 or -1 for pictures with many channels, or channel_axis=None for grey video"
    raise InputError(
        f"{name} of shape {shape} can be read in two ways; pass channel_axis={readings}"
    )


def _likelier_channel_axis(shape: tuple[int, ...], axis: int | None) -> int | None:
    """Another axis than the stated one, if it is plainly the one with the channels."""
    last = len(shape) - 1
    if axis is not None and len(shape) == 3:
        channels, length = shape[axis], shape[3 - axis]
        swapped = channels > length and (length <= _FEW_SENSORS or channels >= 8 * length)
        return (-1 if axis == 1 else 1) if swapped else None
    if len(shape) < 4:
        return None
    few = [n <= MAX_COLOUR_CHANNELS for n in shape]
    if axis != last and few[last] and not few[last - 1]:
        return -1 if axis is None or not few[axis] or len(shape) == 5 else None
    if axis is None or few[axis]:
        return None
    if axis != 1 and few[1] and not few[2]:
        return 1
    return 2 if len(shape) == 5 and few[2] else None
