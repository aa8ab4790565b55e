"""Equation 1's sums over the patches that each filter won, for the stack and for the graph."""

import math

import cupy
import numpy as np

from convcp.kernels.cuda.launch import BLOCK, ceil_div, launch, launch_threads
from convcp.kernels.cuda.maps import SparseMaps, from_channels_first, geometry
from convcp.kernels.cuda.sources import TEAM, TILE, WARP
from convcp.models.description import Branch, Pair, Shape


def block_for(elements: int) -> int:
    return min(WARP * ceil_div(elements, WARP), BLOCK)


class PatchSums:
    """`sums` is (filter, tap). `wins` adds up until its user clears it."""

    def __init__(self, branch: Branch, shape: Shape) -> None:
        self._geometry = geometry(branch, shape)
        size = (branch.filters, shape[0] * math.prod(branch.kernel))
        self._totals = cupy.zeros(size, np.uint64)
        self.sums = cupy.empty(size, np.float32)
        self.wins = cupy.zeros(branch.filters, np.int32)

    def collect(self, maps: SparseMaps, learners: cupy.ndarray) -> None:
        (positions, tiles), (filters, taps) = learners.shape, self.sums.shape
        launch_threads(
            "update.add_patches", positions * TEAM,
            (maps.starts, maps.entries, maps.values, maps.largest, self._geometry, positions,
             learners, tiles, self._totals, self.wins),
        )  # fmt: skip
        arguments = (self._totals, self.wins, maps.largest, positions, taps, self.sums)
        launch("update.take_sums", (filters,), block_for(taps), arguments)


def patch_sums(
    x: cupy.ndarray, learns: cupy.ndarray, kernel: Pair, stride: Pair, pad: Pair
) -> cupy.ndarray:
    """The sums in the shape of Chainer's W, from float32 x and a boolean for each output."""
    pictures, filters, height, width = learns.shape
    positions, tiles = pictures * height * width, ceil_div(filters, TILE)
    learners = cupy.empty((positions, tiles), np.uint32)
    launch_threads(
        "update.pack_learners", positions * tiles,
        (cupy.ascontiguousarray(learns), filters, height * width, positions, tiles, learners),
    )  # fmt: skip
    collector = PatchSums(Branch("", filters, kernel, stride, pad), x.shape[1:])
    collector.collect(from_channels_first(cupy.ascontiguousarray(x)), learners)
    sums = collector.sums.reshape(filters, *kernel, -1)
    return cupy.ascontiguousarray(sums.transpose(0, 3, 1, 2))
