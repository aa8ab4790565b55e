"""Pooling along one axis as a matrix, which the graph and the kernels share."""

import numpy as np

from convcp.models.description import Pair, Pooling


def pooling_weights(pooling: Pooling, size: Pair) -> list[np.ndarray]:
    """For each axis, the (cell, position) weights of an average. Each row sums to 1.

    A grid's weights fall linearly from a cell's centre to its neighbours' centres. A window that
    hangs over the edge averages what it covers.
    """
    matrices = []
    for axis, cells in enumerate(pooling.output_size(size)):
        position, cell = np.arange(size[axis]), np.arange(cells)[:, None]
        if pooling.kind == "grid":
            weights = np.maximum(0, 1 - abs((position + 0.5) * cells / size[axis] - (cell + 0.5)))
        else:
            offset = position - cell * pooling.stride[axis]
            weights = (offset >= 0) & (offset < pooling.size[axis])
        matrices.append((weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))
    return matrices
