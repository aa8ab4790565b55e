"""Patches as views, and products of such views. The arrays may be NumPy's or CuPy's."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from chainer.backend import get_array_module

from convcp.kernels.cpu import einsum as compiled
from convcp.kernels.cpu.memory import aligned_empty
from convcp.models.description import Pair

Array = Any


def is_compiled(*arrays: Array) -> bool:
    """Whether the CPU kernels take these."""
    return all(
        isinstance(x, np.ndarray) and x.dtype == np.float32 and x.size and x.flags.aligned
        for x in arrays
    )


def empty(shape: tuple[int, ...], like: Array) -> Array:
    xp = get_array_module(like)
    return (aligned_empty if xp is np else xp.empty)(shape, like.dtype)


def padded(x: Array, axis: int, pad: Pair, always: bool = False) -> Array:
    """With zeros around the rows at `axis` and the columns after them. `always` makes a copy."""
    if not (any(pad) or always):
        return x
    (height, width), (top, left), before = x.shape[axis : axis + 2], pad, (slice(None),) * axis
    frame = empty((*x.shape[:axis], height + 2 * top, width + 2 * left, *x.shape[axis + 2 :]), x)
    rows, columns = slice(top, top + height), slice(left, left + width)
    frame[*before, : rows.start] = frame[*before, rows.stop :] = 0
    frame[*before, rows, : columns.start] = frame[*before, rows, columns.stop :] = 0
    frame[*before, rows, columns] = x
    return frame


def einsum(spec: str, a: Array, b: Array, out: Array, add: bool = False) -> Array:
    """Write the product to `out`, or `add` it. An axis of length 1 counts as absent."""
    if is_compiled(a, b, out):
        return compiled.einsum(spec, a, b, out, add)
    first, second, result = (
        "".join(label for label, size in zip(labels, array.shape, strict=True) if size != 1)
        for labels, array in zip(spec.replace("->", ",").split(","), (a, b, out), strict=True)
    )
    xp = get_array_module(out)
    sums = xp.einsum(f"{first},{second}->{result}", xp.squeeze(a), xp.squeeze(b), optimize=True)
    out[...] = out + sums.reshape(out.shape) if add else sums.reshape(out.shape)
    return out


def patches_of(frame: Array, axis: int, kernel: Sequence[int], stride: Pair) -> Array:
    """A view in which the rows at `axis`, and the columns after them, become four axes: row,
    column, kernel row and kernel column.
    """
    shape, strides, plane = frame.shape, frame.strides, slice(axis, axis + 2)
    counts = ((n - k) // s + 1 for n, k, s in zip(shape[plane], kernel, stride, strict=True))
    steps = (step * s for step, s in zip(strides[plane], stride, strict=True))
    return get_array_module(frame).lib.stride_tricks.as_strided(
        frame,
        (*shape[:axis], *counts, *kernel, *shape[axis + 2 :]),
        (*strides[:axis], *steps, *strides[axis:]),
    )


def apart(positions: Pair, kernel: Sequence[int], stride: Pair) -> Iterator[tuple[slice, ...]]:
    """All rows and columns, in sets whose patches don't overlap, and so can be added to at once."""
    gaps = (-(-k // s) for k, s in zip(kernel, stride, strict=True))
    return product(
        *(
            [slice(i, None, gap) for i in range(min(gap, n))]
            for gap, n in zip(gaps, positions, strict=True)
        )
    )
