"""Sparse maps on the device, and the patches of a convolution in them. See common.cuh."""

import math
from dataclasses import dataclass

import cupy
import numpy as np

from convcp.kernels.cuda.launch import LARGEST_INDEX, ceil_div, launch, struct
from convcp.kernels.cuda.sources import WARP
from convcp.models.description import Branch, Shape


@dataclass(frozen=True)
class SparseMaps:
    starts: cupy.ndarray  # (picture, row, column + 1)
    entries: cupy.ndarray  # (picture, row, room for every column and channel)
    values: cupy.ndarray | None
    largest: cupy.ndarray | None  # the bits of the largest magnitude among the values
    dense: cupy.ndarray  # what they list


def list_nonzero(
    dense: cupy.ndarray, shape: tuple[int, int, int], strides: tuple[int, int, int], is_binary: bool
) -> SparseMaps:
    """Read each picture of a C-ordered array as `shape`, (row, column, channel), by `strides`."""
    pictures, (height, width, channels) = len(dense), shape
    if max(pictures * height, math.prod(shape) + 1024) > LARGEST_INDEX:
        raise ValueError(f"{pictures} maps of {shape} are too large for 32-bit indices")
    room = (pictures, height, width * channels)
    maps = SparseMaps(
        cupy.empty((pictures, height, width + 1), np.int32),
        cupy.empty(room, np.int32),
        None if is_binary else cupy.empty(room, np.float32),
        None if is_binary else cupy.zeros(1, np.uint32),
        dense,
    )
    view = struct(
        height=height, width=width, channels=channels, picture_stride=math.prod(shape),
        row_stride=strides[0], column_stride=strides[1], channel_stride=strides[2],
    )  # fmt: skip
    # About eight elements a thread, so that long lines get large blocks.
    block = WARP * min(ceil_div(width * channels, 8 * WARP), WARP)
    arguments = (dense, view, maps.starts, maps.entries, maps.values, maps.largest)
    launch("maps.list_nonzero", (pictures * height,), block, arguments)
    return maps


def from_channels_first(x: cupy.ndarray) -> SparseMaps:
    _, channels, height, width = x.shape
    return list_nonzero(x, (height, width, channels), (width, 1, height * width), False)


def from_channels_last(x: cupy.ndarray, is_binary: bool) -> SparseMaps:
    _, height, width, channels = x.shape
    return list_nonzero(x, (height, width, channels), (width * channels, channels, 1), is_binary)


def geometry(branch: Branch, shape: Shape) -> np.ndarray:
    channels, height, width = shape
    out_height, out_width = branch.output_size((height, width))
    (crop_y, crop_x), (pad_y, pad_x) = branch.crop, branch.pad
    return struct(
        height=height, width=width, channels=channels, out_height=out_height, out_width=out_width,
        kernel_height=branch.kernel[0], kernel_width=branch.kernel[1],
        stride_y=branch.stride[0], stride_x=branch.stride[1],
        top=crop_y - pad_y, left=crop_x - pad_x, crop_y=crop_y, crop_x=crop_x,
    )  # fmt: skip
