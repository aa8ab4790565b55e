"""Max-pooling of (picture, row, column, channel) values. The last window may hang over the edge."""

import numpy as np

from convcp.kernels.cpu.layout import GROUP
from convcp.kernels.cpu.simd import (
    item,
    largest_or_nan,
    load,
    load_some,
    maximum_or_nan,
    store,
    store_some,
    where_equal,
)
from convcp.kernels.cpu.threads import Team, parallel_kernel, share

Window = tuple[int, int, int, int]  # height and width, then their strides


@parallel_kernel
def pool_values(
    team: Team, values: np.ndarray, count: int, window: Window, first: int, maxima: np.ndarray
) -> None:
    """Pool the first `count` channels into those of `maxima` from `first` on."""
    _, height, width, channels = values.shape
    pictures, out_height, out_width, out_channels = maxima.shape
    pitch = width * channels
    columns = np.empty(pitch + GROUP, np.float32)  # each one's maximum over a window's rows
    for line in share(team, pictures * out_height):
        top = line % out_height * window[2]
        origin, rows = (line // out_height * height + top) * pitch, min(window[0], height - top)
        for i in range(pitch):
            store(columns, i, item(values, origin + i))
        for row in range(origin + pitch, origin + rows * pitch, pitch):
            for i in range(pitch):
                store(columns, i, np.maximum(item(columns, i), item(values, row + i)))
        for out_x in range(out_width):
            left, at = out_x * window[3], (line * out_width + out_x) * out_channels + first
            for channel in range(0, count, GROUP):
                best = load(columns, left * channels + channel, GROUP)
                for x in range(left + 1, min(left + window[1], width)):
                    best = maximum_or_nan(best, load(columns, x * channels + channel, GROUP))
                store_some(maxima, at + channel, best, count - channel)


@parallel_kernel
def unpool(
    team: Team,
    values: np.ndarray,
    maxima: np.ndarray,
    gradients: np.ndarray,
    window: Window,
    out: np.ndarray,
) -> None:
    """Pass each window's gradient to the first of its values that is its maximum."""
    _, height, width, channels = values.shape
    pictures, out_height, out_width, _ = maxima.shape
    size, overlaps = height * width * channels, window[0] > window[2] or window[1] > window[3]
    for picture in share(team, pictures):
        for i in range(picture * size, (picture + overlaps) * size):
            store(out, i, 0)
        for line in range(picture * out_height, (picture + 1) * out_height):
            top, origin = line % out_height * window[2], picture * height
            for out_x in range(out_width):
                left = out_x * window[3]
                for channel in range(0, channels, GROUP):
                    at, some = (
                        (line * out_width + out_x) * channels + channel,
                        min(GROUP, channels - channel),
                    )
                    best, unclaimed = load_some(maxima, at, some), load_some(gradients, at, some)
                    for y in range(origin + top, origin + min(top + window[0], height)):
                        for x in range(y * width + left, y * width + min(left + window[1], width)):
                            at = x * channels + channel
                            claimed = where_equal(load_some(values, at, some), best, unclaimed)
                            unclaimed = unclaimed - claimed
                            if overlaps:
                                claimed = claimed + load_some(out, at, some)
                            store_some(out, at, claimed, some)


@parallel_kernel
def pool_channels(team: Team, values: np.ndarray, maxima: np.ndarray) -> None:
    """Each position's largest of at least 16 channels. NumPy is slow at many short maxima."""
    channels = values.shape[3]
    for position in share(team, maxima.size):
        last = (position + 1) * channels - GROUP
        best = load(values, last, GROUP)
        for at in range(position * channels, last, GROUP):
            best = maximum_or_nan(best, load(values, at, GROUP))
        store(maxima, position, largest_or_nan(best))
