"""Equation 1's sums over the patches that each filter won, for the stack and for the graph."""

import math

import cupy
import numpy as np

from convcp.kernels.cuda.launch import BLOCK, ceil_div, launch, launch_threads
from convcp.kernels.cuda.maps import SparseMaps, from_channels_first, geometry
from convcp.kernels.cuda.sources import SPARE, TEAM, TILE, WARP
from convcp.models.description import Branch, Pair, Shape

MOST_COPIES, MOST_COPIED_TOTALS = 32, 2**20


def block_for(elements: int) -> int:
    return min(WARP * ceil_div(elements, WARP), BLOCK)


class PatchSums:
    """`sums` is (filter, tap). It and `wins` are those of the last `collect`."""

    def __init__(self, branch: Branch, shape: Shape) -> None:
        self._geometry = geometry(branch, shape)
        filters, taps = branch.filters, shape[0] * math.prod(branch.kernel)
        copies = min(max(1, MOST_COPIED_TOTALS // (filters * taps)), MOST_COPIES)
        self._totals = cupy.zeros((copies, filters, taps + SPARE), np.uint64)
        self.sums = cupy.empty((filters, taps), np.float32)
        self.wins = cupy.empty(filters, np.int32)

    def collect(self, maps: SparseMaps, learners: cupy.ndarray) -> None:
        (positions, tiles), (filters, taps) = learners.shape, self.sums.shape
        launch_threads(
            "update.add_patches", positions * TEAM,
            (maps.starts, maps.entries, maps.values, maps.largest, self._geometry, positions,
             learners, tiles, filters, len(self._totals), self._totals),
        )  # fmt: skip
        arguments = (len(self._totals), maps.largest, positions, taps, self.sums, self.wins)
        launch("update.take_sums", (filters,), block_for(taps + 1), (self._totals, *arguments))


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
