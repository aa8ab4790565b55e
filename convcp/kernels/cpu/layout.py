"""How the kernels lay out their data.

Weights
    (filter, tap), where a tap is (kernel row, kernel column, channel) flattened. Both axes are
    padded with zeros to whole groups of 16.
Tables
    The weights again, as (tile, tap, filter in the tile), so that an input adds one row. Each
    tile ends with a row of zeros.
Winner masks
    uint16 (group of 16 filters, position), a bit per filter. A position is (picture, row,
    column) flattened. A tie simply sets several bits.
Sparse maps
    Per picture, `entries` lists the flat (row, column, channel) indices that are not zero, in
    order, and `starts` says where each (row, column) cell begins in that list. So each kernel
    row of a patch is one run of entries.
"""

from typing import NamedTuple

import numpy as np

from convcp.kernels.cpu.compiling import inline
from convcp.kernels.cpu.memory import remembered
from convcp.kernels.cpu.simd import item, load, splat, store
from convcp.models.description import Pair

GROUP = 16
RUN = 32  # entries copied at once; lists have this much slack at their end


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@remembered(lambda array: array.nbytes + 1000)
def origins_of(frames: tuple[int, ...], kernel: Pair, stride: Pair) -> np.ndarray:
    """Where each patch begins in (picture, row, column, channel) frames, and a block of zeros."""
    pictures, height, width, channels = frames
    n, y, x = np.ogrid[
        :pictures, : height - kernel[0] + 1 : stride[0], : width - kernel[1] + 1 : stride[1]
    ]
    return np.pad((((n * height + y) * width + x) * channels).ravel(), (0, GROUP))


@remembered(lambda array: array.nbytes + 1000)
def offsets_of(frames: tuple[int, ...], kernel: Pair) -> np.ndarray:
    """Where each tap lies from its patch's beginning."""
    _, _, width, channels = frames
    return (
        np.arange(kernel[0])[:, None] * width * channels + np.arange(kernel[1] * channels)
    ).ravel()


class Geometry(NamedTuple):
    """One layer's convolution. The patch of output (0, 0) begins at input (top, left)."""

    height: int
    width: int
    channels: int
    out_height: int
    out_width: int
    kernel_height: int
    kernel_width: int
    stride_y: int
    stride_x: int
    top: int
    left: int
    crop_y: int
    crop_x: int


class BinaryMaps(NamedTuple):
    """Pooled winners, as sparse maps whose values are all 1, and again as masks."""

    starts: np.ndarray
    entries: np.ndarray
    bits: np.ndarray  # (picture, row, column, group)


@inline
def list_taps(
    starts: np.ndarray,
    entries: np.ndarray,
    g: Geometry,
    picture: int,
    out_y: int,
    out_x: int,
    taps: np.ndarray,
    at: int,
    upwards: bool,
) -> int:
    """From `taps[at]` on, list where one patch of sparse maps is not zero. Returns how many."""
    top, left = g.top + out_y * g.stride_y, g.left + out_x * g.stride_x
    first, last = max(left, g.crop_x), min(left + g.kernel_width, g.width - g.crop_x)
    if first >= last:
        return 0
    count = 0
    listed = picture * entries.shape[1]
    highest, lowest = max(top, g.crop_y), min(top + g.kernel_height, g.height - g.crop_y) - 1
    for i in range(lowest - highest + 1):
        y = lowest - i if upwards else highest + i
        row = picture * starts.shape[1] + y * g.width
        begin, end = item(starts, row + first), item(starts, row + last)
        shift = splat(np.int32(((y - top) * g.kernel_width - y * g.width - left) * g.channels), RUN)
        copied = 0
        while True:
            store(taps, at + count + copied, load(entries, listed + begin + copied, RUN) + shift)
            copied += RUN
            if copied >= end - begin:
                break
        count += end - begin
    return count
