"""`einsum` of two float32 arrays on all threads, with no copy of strided views."""

import math
import re
import threading

import numpy as np

from convcp.kernels.cpu import products
from convcp.kernels.cpu.blocks import COLUMNS, ROWS
from convcp.kernels.cpu.layout import GROUP, round_up
from convcp.kernels.cpu.memory import aligned_zeros, remembered
from convcp.kernels.cpu.operands import FIRST_RUN, STRIP, Product
from convcp.kernels.cpu.optimizers import SGD, Descent
from convcp.kernels.cpu.products import ADD, DESCEND, TALL_COLUMNS, TALL_ROWS, WRITE
from convcp.kernels.cpu.threads import thread_count

Layout = tuple[tuple[int, ...], tuple[int, ...]]  # shape, and strides in bytes
Adam = tuple[Descent, np.ndarray, np.ndarray]  # with the two moments

TILE_COLUMNS, TILE_ROWS = 256, 384
PANEL = 1 << 16  # floats of b that stay in the L2 cache
STREAM = 1 << 19  # floats of an array that is unlikely to be in the cache
FAR = 256  # floats between two terms of a, from which they compete for a few sets of the cache

_NO_STEP = Descent(SGD, 0.0)
_local = threading.local()


def _offsets(labels: list[str], sizes: dict[str, int], strides: dict[str, int]) -> np.ndarray:
    offsets = np.zeros(1, np.int64)
    for label in labels:
        offsets = (offsets[:, None] + np.arange(sizes[label]) * strides[label]).ravel()
    return offsets


def _runs(offsets: np.ndarray) -> np.ndarray:
    """How many offsets from each on are consecutive, up to a group."""
    ends = np.flatnonzero(np.append(np.diff(offsets) != 1, True))
    numbers = np.arange(len(offsets))
    return np.minimum(ends[np.searchsorted(ends, numbers)] + 1 - numbers, GROUP)


def _in_groups(offsets: np.ndarray) -> np.ndarray:
    """The numbers of the offsets, with each run padded to whole groups by repeating its last."""
    starts = np.flatnonzero(np.append(True, np.diff(offsets) != 1))
    lengths = np.diff(starts, append=len(offsets))
    padded = -(-lengths // GROUP) * GROUP
    within = np.arange(padded.sum()) - np.repeat(np.cumsum(padded) - padded, padded)
    return np.repeat(starts, padded) + np.minimum(within, np.repeat(lengths - 1, padded))


def _index(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.stack([first, second, _runs(first), _runs(second)])


def _even_part(count: int, most: int, multiple: int) -> int:
    return round_up(-(-count // -(-count // most)), multiple)


def _tiled(
    batch: list[np.ndarray],
    rows: list[np.ndarray],
    columns: list[np.ndarray],
    terms: list[np.ndarray],
    threads: int,
) -> Product:
    """From each index's offsets in the arrays that have it."""
    grouped = _in_groups(columns[1])
    count, n_rows, n_columns, n_terms = len(batch[0]), len(rows[0]), len(grouped), len(terms[0])
    is_tall = n_columns <= TALL_COLUMNS
    height, width = (TALL_ROWS, TALL_COLUMNS) if is_tall else (ROWS, COLUMNS)
    tile_columns = _even_part(n_columns, TILE_COLUMNS, width)
    tile_terms = min(n_terms, _even_part(n_terms, min(PANEL // tile_columns, 512), GROUP))
    is_far = n_terms > 1 and abs(terms[0][1] - terms[0][0]) >= FAR
    copies_rows = bool(is_far and n_rows > 1 and rows[0][1] - rows[0][0] == 1)
    others = count * -(-n_columns // tile_columns)
    row_tiles = round_up(-(-n_rows // TILE_ROWS), threads // math.gcd(others, threads))
    padded, of_terms = np.pad(rows, ((0, 0), (0, STRIP)), "edge"), _index(*terms)
    return Product(
        batch=np.stack(batch, axis=1),
        rows=_index(*padded) if copies_rows else padded,
        columns=_index(columns[0][grouped], columns[1][grouped]),
        terms=of_terms,
        n_rows=n_rows,
        tile_rows=round_up(-(-n_rows // row_tiles), STRIP if copies_rows else height),
        tile_columns=tile_columns,
        tile_terms=tile_terms,
        is_tall=is_tall,
        streams_a=bool(of_terms[FIRST_RUN, 0] == GROUP) and count * n_rows * n_terms > STREAM,
        streams_out=count * n_rows * n_columns > STREAM,
        copied_terms=np.arange(tile_terms * copies_rows)[None] * STRIP,
    )


@remembered(lambda plan: sum(index.nbytes for index in plan[0][:4]))
def _plan(spec: str, layouts: tuple[Layout, ...], threads: int) -> tuple[Product, bool]:
    """Also whether the operands swap roles, as they do if a has out's innermost axis."""
    shapes, sizes = [shape for shape, _ in layouts], dict[str, int]()
    a, b, out = strides = [dict[str, int]() for _ in range(3)]
    for labels, layout, own in zip(re.split(",|->", spec), layouts, strides, strict=True):
        for label, size, step in zip(labels, *layout, strict=True):
            if size != 1:
                own[label], odd = divmod(step, 4)
                if odd:
                    raise ValueError(f"expected aligned arrays, not strides of {layout[1]}")
                if sizes.setdefault(label, size) != size:  # the kernel checks no index
                    raise ValueError(f"shapes {shapes} don't fit {spec}")
    if any(size == 0 or sum(x in own for own in strides) < 2 for x, size in sizes.items()):
        raise ValueError(f"each axis of {spec} must be in two of {shapes}, and not be empty")

    innermost = min(out, key=lambda label: abs(out[label]), default="")
    if swaps := innermost in a and innermost not in b:
        a, b = b, a

    def along(labels: set[str], order: dict[str, int], *owners: dict[str, int]) -> list[np.ndarray]:
        outer_first = sorted(labels, key=lambda label: (-abs(order[label]), label))
        return [_offsets(outer_first, sizes, own) for own in owners]

    summed = a.keys() - out.keys()
    batch = along(a.keys() & b.keys() & out.keys(), out, a, b, out)
    rows, columns = along(a.keys() - b.keys(), a, a, out), along(b.keys() - a.keys(), out, b, out)
    terms = along(summed, b if any(b[label] == 1 for label in summed) else a, a, b)
    return _tiled(batch, rows, columns, terms, threads), swaps


def _scratch(threads: int) -> tuple[np.ndarray, np.ndarray]:
    if len(getattr(_local, "scratch", ())) < threads:
        _local.scratch = aligned_zeros((threads, 1 << 18), np.float32)
        _local.wishes = np.full((threads, 1 << 13), _local.scratch.ctypes.data)
    return _local.scratch, _local.wishes


def einsum(
    spec: str,
    a: np.ndarray,
    b: np.ndarray,
    out: np.ndarray,
    add: bool = False,
    adam: Adam | None = None,
) -> np.ndarray:
    """Write the result to `out`, `add` it, or take it as a gradient that `out` descends by Adam.

    An axis of length 1 counts as absent. It is fastest where out's innermost axis is long.
    """
    step, *moments = adam or (_NO_STEP,)
    is_like_out = all(x.strides == out.strides and x.dtype == out.dtype for x in moments)
    if not (a.dtype == b.dtype == out.dtype == np.float32 and is_like_out):
        raise ValueError("expected float32 arrays, and moments in the layout of their weights")
    threads = thread_count()
    layouts = (a.shape, a.strides), (b.shape, b.strides), (out.shape, out.strides)
    product, swaps = _plan(spec, layouts, threads)
    addresses = [x.ctypes.data for x in (*((b, a) if swaps else (a, b)), out, *moments)]
    action = DESCEND if adam else ADD if add else WRITE
    products.multiply((*addresses, 0, 0)[:5], product, action, step, *_scratch(threads))
    return out
