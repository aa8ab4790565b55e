"""Max-pooling of (picture, row, column, channel) values. The last window may hang over the edge."""

import numpy as np

from convcp.kernels.cpu.layout import GROUP
from convcp.kernels.cpu.simd import load_some, maximum, splat, store, store_some, where_equal
from convcp.kernels.cpu.threads import Team, parallel_kernel, share

Window = tuple[int, int, int, int]  # height and width, then their strides


@parallel_kernel
def pool_values(
    team: Team, values: np.ndarray, count: int, window: Window, first: int, maxima: np.ndarray
) -> None:
    """Pool the first `count` channels into those of `maxima` from `first` on."""
    _, height, width, channels = values.shape
    pictures, out_height, out_width, out_channels = maxima.shape
    for line in share(team, pictures * out_height):
        top, origin = line % out_height * window[2], line // out_height * height
        for out_x in range(out_width):
            left = out_x * window[3]
            for channel in range(0, count, GROUP):
                best, some = splat(np.float32(-np.inf), GROUP), min(GROUP, count - channel)
                for y in range(origin + top, origin + min(top + window[0], height)):
                    for x in range(y * width + left, y * width + min(left + window[1], width)):
                        best = maximum(best, load_some(values, x * channels + channel, some))
                at = (line * out_width + out_x) * out_channels + first + channel
                store_some(maxima, at, best, some)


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
    size = height * width * channels
    for picture in share(team, pictures):
        for i in range(picture * size, (picture + 1) * size):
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
                            store_some(out, at, load_some(out, at, some) + claimed, some)
                            unclaimed = unclaimed - claimed
