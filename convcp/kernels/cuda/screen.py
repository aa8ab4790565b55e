"""A layer's winners by way of the tensor cores, where that is faster. See screen.cu."""

import math

import cupy
import numpy as np

from convcp.kernels.cuda.launch import launch_threads
from convcp.kernels.cuda.replay import outside_graphs
from convcp.kernels.cuda.sources import PACKET, WARP
from convcp.models.description import Branch, Shape

# A patch, a filter and their product each round by 2⁻¹¹ of the lengths' product at most, which is
# 6 · 2⁻¹¹ for a difference. The rest is for the sums, which cuBLAS may round in several parts.
MARGIN = 2**-7
LONGEST_FILTER = 2.0  # so that no response overflows a half
FEWEST_WEIGHTS = 2**16  # below this, the launches cost more than the product saves
LEAST_DENSITY = 0.03


def is_worthwhile(branch: Branch, shape: Shape, density: float) -> bool:
    """For maps with values in [0, 1], of which about this share is not zero."""
    weights = branch.filters * shape[0] * math.prod(branch.kernel)
    has_tensor_cores = int(cupy.cuda.Device().compute_capability) >= 70
    is_large = weights >= FEWEST_WEIGHTS and density >= LEAST_DENSITY
    return has_tensor_cores and is_large and shape[0] % PACKET == 0


def rough_responses(
    dense: cupy.ndarray, geometry: np.ndarray, positions: int, weights: cupy.ndarray
) -> tuple[cupy.ndarray, cupy.ndarray]:
    """u in half precision, (position, filter), and each patch's length."""
    patches = cupy.empty((positions, weights.shape[1]), np.float16)
    lengths = cupy.empty(positions, np.float32)
    launch_threads(
        "screen.unfold_halves", positions * WARP, (dense, geometry, positions, patches, lengths)
    )
    rough = cupy.empty((positions, len(weights)), np.float16)
    outside_graphs(lambda: patches.dot(weights.T, rough))
    return rough, lengths
