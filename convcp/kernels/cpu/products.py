"""A matrix product whose operands lie anywhere in memory, such as in overlapping patches.

Every row, column and term has an offset of its own in each array. An output is one chain of
multiply-adds in the terms' order, so no division of the work among threads changes a bit.
"""

from typing import Any

import numpy as np

from convcp.kernels.cpu.blocks import (
    COLUMNS,
    ROWS,
    add_outer,
    items,
    load_rows,
    no_sums,
    spaced,
    store_rows,
)
from convcp.kernels.cpu.compiling import Constant, inline
from convcp.kernels.cpu.layout import GROUP
from convcp.kernels.cpu.operands import (
    FIRST,
    SECOND,
    SECOND_RUN,
    STRIP,
    Product,
    Span,
    copy_tile,
    entry,
    wish_for,
)
from convcp.kernels.cpu.optimizers import Descent, adam
from convcp.kernels.cpu.simd import floats_at, item, load, load_some, prefetch, store, store_some
from convcp.kernels.cpu.threads import THREAD, Team, parallel_kernel, share

# For few columns, a block of another shape.
TALL_ROWS, TALL_COLUMNS = (8, COLUMNS // 2) if COLUMNS > GROUP else (ROWS, COLUMNS)
WRITE, ADD, DESCEND = range(3)  # what is done with the product


@inline
def _add_block(
    places: tuple[int, int, int], p: Product, row: int, top: int, depth: Span,
    wishes: np.ndarray, wish: int, height: Constant, width: Constant,
) -> None:  # fmt: skip
    a, panel, sums = floats_at(places[0]), floats_at(places[1]), floats_at(places[2])
    origins, offsets, first = items(p.rows, row, height), p.terms, depth.first
    if p.copied_terms.size:
        origins, offsets, first = spaced(row - top, 1, height), p.copied_terms, 0
    block = no_sums(height, width)
    if depth.first:
        block = load_rows(sums, spaced(0, p.tile_columns, height), 0, width)
    for k in range(depth.size):
        prefetch(item(wishes, wish + k))
        w = load(panel, k * width, width)
        block = add_outer(block, a, origins, item(offsets, first + k), w)
    store_rows(sums, 0, p.tile_columns, block)


@inline
def _finish(
    sums: Any, targets: Any, p: Product, rows: Span, columns: Span, action: int, step: Descent
) -> None:
    out, means, squares = floats_at(targets[0]), floats_at(targets[1]), floats_at(targets[2])
    for i in range(rows.size):
        origin = entry(p.rows, SECOND, rows.first + i)
        for j in range(0, columns.size, GROUP):
            at = origin + entry(p.columns, SECOND, columns.first + j)
            run = entry(p.columns, SECOND_RUN, columns.first + j)
            value = load(sums, i * p.tile_columns + j, GROUP)
            if action == ADD:
                value = value + load_some(out, at, run)
            elif action == DESCEND:
                mean, square = load_some(means, at, run), load_some(squares, at, run)
                value, mean, square = adam(load_some(out, at, run), value, mean, square, step)
                store_some(means, at, mean, run)
                store_some(squares, at, square, run)
            store_some(out, at, value, run)


@inline
def _prepare_strip(
    a: int, targets: Any, p: Product, strip: Span, coming: Span, depth: Span, columns: Span,
    written: int, copy: int, wishes: np.ndarray,
) -> int:  # fmt: skip
    """Wish for the first `written` targets and for a's coming rows. Returns the wishes' number."""
    wished = 0
    for i in range(written * p.streams_out):
        wished = wish_for(targets[i], p.rows, strip, p.columns, columns, SECOND, wishes, wished)
    if p.copied_terms.size:
        copy_tile(floats_at(a), p.terms, FIRST, depth, p.rows, strip, floats_at(copy), STRIP)
        lines = Span(coming.first, coming.size + (coming.size > 0))  # they may straddle one more
        wished = wish_for(a, p.terms, depth, p.rows, lines, FIRST, wishes, wished)
    elif p.streams_a:
        wished = wish_for(a, p.rows, coming, p.terms, depth, FIRST, wishes, wished)
    return wished


@inline
def _multiply_tile(
    a: int, b: int, targets: Any, p: Product, rows: Span, columns: Span,
    action: int, step: Descent, scratch: np.ndarray, wishes: np.ndarray,
) -> None:  # fmt: skip
    height, width = (TALL_ROWS, TALL_COLUMNS) if p.is_tall else (ROWS, COLUMNS)
    panels = np.int64(scratch.ctypes.data)
    copy = panels + 4 * p.tile_terms * p.tile_columns
    all_sums = copy + 4 * p.tile_terms * STRIP
    source, strip_rows = (copy, STRIP) if p.copied_terms.size else (a, height)
    n_terms, end = p.terms.shape[1], rows.first + rows.size
    for first in range(0, n_terms, p.tile_terms):
        depth = Span(first, min(p.tile_terms, n_terms - first))
        is_last = first + depth.size == n_terms
        written = is_last * (3 if action == DESCEND else 1)
        copy_tile(
            floats_at(b), p.terms, SECOND, depth, p.columns, columns, floats_at(panels), width
        )
        for top in range(rows.first, end, strip_rows):
            strip = Span(top, min(strip_rows, end - top))
            coming = Span(top + strip_rows, min(strip_rows, end - top - strip_rows))
            wished = _prepare_strip(
                a, targets, p, strip, coming, depth, columns, written, copy, wishes
            )
            # Old wishes may lie in pages that are gone, which is slow.
            for i in range(wished, wished + depth.size * (wished > 0 or top == rows.first)):
                store(wishes, i, panels)

            wish = 0
            for row in range(top, top + strip.size, height):
                sums = all_sums + 4 * (row - rows.first) * p.tile_columns * (depth.size < n_terms)
                for j in range(0, columns.size, width):
                    places = source, panels + 4 * j * depth.size, sums + 4 * j
                    if p.is_tall:
                        _add_block(
                            places, p, row, top, depth, wishes, wish, TALL_ROWS, TALL_COLUMNS
                        )
                    else:
                        _add_block(places, p, row, top, depth, wishes, wish, ROWS, COLUMNS)
                    wish = min(wish + depth.size, wished)
                if is_last:
                    block = Span(row, min(height, end - row))
                    _finish(floats_at(sums), targets, p, block, columns, action, step)


@parallel_kernel
def multiply(
    team: Team,
    addresses: tuple[int, int, int, int, int],
    p: Product,
    action: int,
    step: Descent,
    scratch: np.ndarray,
    wishes: np.ndarray,
) -> None:
    """The addresses are those of a, b, out, and Adam's two moments in out's layout."""
    a, b, out, means, squares = addresses
    n_columns = p.columns.shape[1]
    row_tiles, column_tiles = -(-p.n_rows // p.tile_rows), -(-n_columns // p.tile_columns)
    for task in share(team, len(p.batch) * row_tiles * column_tiles):
        in_a, in_b, in_out = items(p.batch, task // (row_tiles * column_tiles) * 3, 3)
        row = task // column_tiles % row_tiles * p.tile_rows
        column = task % column_tiles * p.tile_columns
        at = 4 * in_out
        _multiply_tile(
            a + 4 * in_a, b + 4 * in_b, (out + at, means + at, squares + at), p,
            Span(row, min(p.tile_rows, p.n_rows - row)),
            Span(column, min(p.tile_columns, n_columns - column)),
            action, step, scratch[team[THREAD]], wishes[team[THREAD]],
        )  # fmt: skip
