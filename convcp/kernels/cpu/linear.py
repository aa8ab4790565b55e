"""Products of sparse feature rows with a linear layer, a vector of 16 classes at a time.

Rows without any zero, such as alex_cp's, take loops that fetch each weight once for many rows. They
add the same terms in the same order, so choosing them never changes a result.
"""

import numpy as np
from scipy.sparse import csr_array

from convcp.kernels.cpu.compiling import inline
from convcp.kernels.cpu.layout import GROUP, round_up
from convcp.kernels.cpu.memory import aligned_zeros
from convcp.kernels.cpu.simd import item, load, multiply_add, splat, store
from convcp.kernels.cpu.threads import Team, parallel_kernel, share

BLOCKS = 8  # of rows, summed apart and then in order, so that threads change nothing


def pack(W: np.ndarray) -> np.ndarray:
    """(class, feature) weights as (group of classes, feature, class in the group)."""
    classes, features = W.shape
    padded = np.pad(W, ((0, -classes % GROUP), (0, 0))).reshape(-1, GROUP, features)
    packed = aligned_zeros((len(padded), features, GROUP), np.float32)
    packed[...] = padded.transpose(0, 2, 1)
    return packed


def unpack(packed: np.ndarray, classes: int) -> np.ndarray:
    return packed.transpose(0, 2, 1).reshape(-1, packed.shape[1])[:classes].copy()


@inline
def _weigh_row(
    columns: np.ndarray, values: np.ndarray, packed: np.ndarray, out: np.ndarray
) -> None:
    for group in range(len(packed)):
        W = packed[group]
        even = odd = splat(np.float32(0), GROUP)  # two chains hide the additions' latency
        for i in range(0, len(columns) - 1, 2):
            first = load(W, item(columns, i) * GROUP, GROUP)
            second = load(W, item(columns, i + 1) * GROUP, GROUP)
            even = multiply_add(splat(item(values, i), GROUP), first, even)
            odd = multiply_add(splat(item(values, i + 1), GROUP), second, odd)
        if len(columns) % 2:
            even = multiply_add(splat(values[-1], GROUP), load(W, columns[-1] * GROUP, GROUP), even)
        store(out, group * GROUP, even + odd)


@parallel_kernel
def _weigh(
    team: Team,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    packed: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in share(team, len(out)):
        begin, end = starts[row], starts[row + 1]
        _weigh_row(columns[begin:end], values[begin:end], packed, out[row])


@parallel_kernel
def _scatter(
    team: Team,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
    targets: np.ndarray,
) -> None:
    blocks, groups = targets.shape[:2]
    for task in share(team, blocks * groups):
        block, group = task // groups, task % groups
        W = targets[block, group]
        for row in range(len(errors) * block // blocks, len(errors) * (block + 1) // blocks):
            error = load(errors, (row * groups + group) * GROUP, GROUP)
            for i in range(starts[row], starts[row + 1]):
                at, value = item(columns, i) * GROUP, splat(item(values, i), GROUP)
                store(W, at, multiply_add(value, error, load(W, at, GROUP)))


@parallel_kernel
def _weigh_full(team: Team, values: np.ndarray, packed: np.ndarray, out: np.ndarray) -> None:
    """For an even number of features."""
    rows, features = values.shape
    for group in share(team, len(packed)):
        W = packed[group]
        for first in range(0, rows, 4):  # the last row fills a block up
            r0, r1 = first, min(first + 1, rows - 1)
            r2, r3 = min(first + 2, rows - 1), min(first + 3, rows - 1)
            x0, x1, x2, x3 = values[r0], values[r1], values[r2], values[r3]
            even0 = even1 = even2 = even3 = odd0 = odd1 = odd2 = odd3 = splat(np.float32(0), GROUP)
            for i in range(0, features, 2):
                w = load(W, i * GROUP, GROUP)
                even0 = multiply_add(splat(item(x0, i), GROUP), w, even0)
                even1 = multiply_add(splat(item(x1, i), GROUP), w, even1)
                even2 = multiply_add(splat(item(x2, i), GROUP), w, even2)
                even3 = multiply_add(splat(item(x3, i), GROUP), w, even3)
                w = load(W, (i + 1) * GROUP, GROUP)
                odd0 = multiply_add(splat(item(x0, i + 1), GROUP), w, odd0)
                odd1 = multiply_add(splat(item(x1, i + 1), GROUP), w, odd1)
                odd2 = multiply_add(splat(item(x2, i + 1), GROUP), w, odd2)
                odd3 = multiply_add(splat(item(x3, i + 1), GROUP), w, odd3)
            store(out[r0], group * GROUP, even0 + odd0)
            store(out[r1], group * GROUP, even1 + odd1)
            store(out[r2], group * GROUP, even2 + odd2)
            store(out[r3], group * GROUP, even3 + odd3)


@parallel_kernel
def _scatter_full(
    team: Team, by_feature: np.ndarray, errors: np.ndarray, packed: np.ndarray
) -> None:
    features, rows = by_feature.shape
    groups = len(packed)
    for group in share(team, groups):
        W = packed[group]
        for i in range(features):
            w = load(W, i * GROUP, GROUP)
            for row in range(rows):
                error = load(errors, (row * groups + group) * GROUP, GROUP)
                w = multiply_add(splat(item(by_feature, i * rows + row), GROUP), error, w)
            store(W, i * GROUP, w)


def _full(features: csr_array) -> np.ndarray | None:
    """The values as (row, feature), if all are stored, in order."""
    rows, width = features.shape
    if width % 2 or features.nnz != rows * width or not features.has_canonical_format:
        return None
    return features.data.astype(np.float32, copy=False).reshape(rows, width)


def _parts(features: csr_array, packed: np.ndarray) -> tuple[np.ndarray, ...]:
    if features.shape[1] != packed.shape[1]:  # the kernels check no index
        raise ValueError(f"{features.shape[1]} features don't fit {packed.shape[1]} weights")
    return features.indptr, features.indices, features.data.astype(np.float32, copy=False)


def _padded(errors: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(errors), round_up(errors.shape[1], GROUP)), np.float32)
    padded[:, : errors.shape[1]] = errors
    return padded


def product(features: csr_array, packed: np.ndarray, classes: int) -> np.ndarray:
    """features @ W.T"""
    out = np.empty((features.shape[0], len(packed) * GROUP), np.float32)
    parts = _parts(features, packed)
    if (values := _full(features)) is None:
        _weigh(*parts, packed, out)
    else:
        _weigh_full(values, packed, out)
    return out[:, :classes]


def add_gradient(features: csr_array, errors: np.ndarray, packed: np.ndarray) -> None:
    """W += errors.T @ features, touching only the features that are on."""
    parts = _parts(features, packed)
    if (values := _full(features)) is None:
        _scatter(*parts, _padded(errors), packed[None])
    else:
        _scatter_full(np.ascontiguousarray(values.T), _padded(errors), packed)


def gradient(features: csr_array, errors: np.ndarray) -> np.ndarray:
    """errors.T @ features, over many rows."""
    padded = _padded(errors)
    groups = padded.shape[1] // GROUP
    sums = aligned_zeros((max(1, BLOCKS // groups), groups, features.shape[1], GROUP), np.float32)
    _scatter(*_parts(features, sums[0]), padded, sums)
    return unpack(sums.sum(axis=0), errors.shape[1])
