"""A matrix product whose operands lie anywhere in memory, such as in overlapping patches.

Every row, column and term has an offset of its own in each array. An output is one chain of
multiply-adds in the terms' order, so no division of the work among threads changes a bit.
"""

from typing import Any, NamedTuple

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
    transposed,
)
from convcp.kernels.cpu.compiling import Constant, inline
from convcp.kernels.cpu.layout import GROUP
from convcp.kernels.cpu.optimizers import Descent, adam
from convcp.kernels.cpu.simd import floats_at, item, load, load_some, prefetch, store, store_some
from convcp.kernels.cpu.threads import THREAD, Team, parallel_kernel, share

# For few columns, a block of another shape.
TALL_ROWS, TALL_COLUMNS = (8, COLUMNS // 2) if COLUMNS > GROUP else (ROWS, COLUMNS)
STRIP = 48  # rows of a that are copied at once: whole blocks and whole groups

WRITE, ADD, DESCEND = range(3)  # what is done with the product

# The rows of an index: its offsets in the two arrays that have it, and for each how many offsets
# from there on are consecutive.
FIRST, SECOND, FIRST_RUN, SECOND_RUN = range(4)


class Product(NamedTuple):
    """out[row, column] = Σ a[row, term] · b[term, column], for each of a batch."""

    batch: np.ndarray  # (product, offset in a, b and out)
    rows: np.ndarray  # an index of a and out, padded with its last row
    columns: np.ndarray  # an index of b and out, in groups that are consecutive in out
    terms: np.ndarray  # an index of a and b
    n_rows: int
    tile_rows: int  # a task's
    tile_columns: int
    tile_terms: int  # in the cache at once
    is_tall: bool
    streams_a: bool  # from memory, and so is worth fetching ahead
    streams_out: bool
    copied_terms: np.ndarray  # their offsets in a copy of a's tile, or none if a is read in place


class Span(NamedTuple):
    first: int
    size: int


@inline
def _entry(index: np.ndarray, field: int, number: int) -> int:
    return item(index, field * index.shape[1] + number)


@inline
def _copy_tile(
    source: Any,
    terms: np.ndarray,
    side: int,
    depth: Span,
    index: np.ndarray,
    span: Span,
    panels: Any,
    width: int,
) -> None:
    """Gather a or b, which is `side` in the terms' index, as (panel, term, `width`)."""
    for start in range(0, depth.size, GROUP):
        term, count = depth.first + start, min(GROUP, depth.size - start)
        for j in range(0, span.size, GROUP):
            at, first = (j // width * depth.size + start) * width + j % width, span.first + j
            run = _entry(index, FIRST_RUN, first)
            if run >= (_entry(index, SECOND_RUN, first) if side == SECOND else GROUP):
                for k in range(count):
                    origin = item(index, first) + _entry(terms, side, term + k)
                    store(panels, at + k * width, load_some(source, origin, run))
            elif count == GROUP == _entry(terms, FIRST_RUN + side, term):
                block = load_rows(
                    source, items(index, first, GROUP), _entry(terms, side, term), GROUP
                )
                store_rows(panels, at, width, transposed(block))
            else:
                for i in range(count * GROUP):
                    origin = item(index, first + (i & 15)) + _entry(terms, side, term + (i >> 4))
                    store(panels, at + (i >> 4) * width + (i & 15), item(source, origin))


@inline
def _add_block(
    a: Any,
    p: Product,
    row: int,
    strip_row: int,
    depth: Span,
    panel: Any,
    sums: Any,
    wishes: np.ndarray,
    wish: int,
    height: Constant,
    width: Constant,
) -> None:
    origins, offsets, first = items(p.rows, row, height), p.terms, depth.first
    if p.copied_terms.size:
        origins, offsets, first = spaced(strip_row, 1, height), p.copied_terms, 0
    block = no_sums(height, width)
    if depth.first:
        block = load_rows(sums, spaced(0, p.tile_columns, height), 0, width)
    for k in range(depth.size):
        prefetch(item(wishes, wish + k))
        block = add_outer(
            block, a, origins, item(offsets, first + k), load(panel, k * width, width)
        )
    store_rows(sums, 0, p.tile_columns, block)


@inline
def _wish_for(
    address: int,
    outer: np.ndarray,
    outer_span: Span,
    inner: np.ndarray,
    inner_span: Span,
    side: int,
    wishes: np.ndarray,
    at: int,
) -> int:
    """List an array's cache lines, to be fetched one by one while the arithmetic goes on."""
    for i in range(outer_span.first, outer_span.first + outer_span.size):
        origin = address + 4 * _entry(outer, side, i)
        j = inner_span.first
        while j < inner_span.first + inner_span.size:
            store(wishes, at, origin + 4 * _entry(inner, side, j))
            at, j = at + 1, j + GROUP
    return at


@inline
def _finish(
    sums: Any, targets: Any, p: Product, rows: Span, columns: Span, action: int, step: Descent
) -> None:
    out, means, squares = floats_at(targets[0]), floats_at(targets[1]), floats_at(targets[2])
    for i in range(rows.size):
        origin = _entry(p.rows, SECOND, rows.first + i)
        for j in range(0, columns.size, GROUP):
            at = origin + _entry(p.columns, SECOND, columns.first + j)
            run = _entry(p.columns, SECOND_RUN, columns.first + j)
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
def _multiply_tile(
    a: int,
    b: int,
    targets: Any,
    p: Product,
    rows: Span,
    columns: Span,
    action: int,
    step: Descent,
    scratch: np.ndarray,
    wishes: np.ndarray,
) -> None:
    height, width = (TALL_ROWS, TALL_COLUMNS) if p.is_tall else (ROWS, COLUMNS)
    panels = np.int64(scratch.ctypes.data)
    copy = panels + 4 * p.tile_terms * p.tile_columns
    all_sums = copy + 4 * p.tile_terms * STRIP
    source, strip_rows = (copy, STRIP) if p.copied_terms.size else (a, height)
    n_terms, end = p.terms.shape[1], rows.first + rows.size
    for first in range(0, n_terms, p.tile_terms):
        depth = Span(first, min(p.tile_terms, n_terms - first))
        is_last = first + depth.size == n_terms
        _copy_tile(
            floats_at(b), p.terms, SECOND, depth, p.columns, columns, floats_at(panels), width
        )
        for top in range(rows.first, end, strip_rows):
            strip = Span(top, min(strip_rows, end - top))
            coming, wish, wished = (
                Span(top + strip_rows, min(strip_rows, end - top - strip_rows)),
                0,
                0,
            )
            if p.streams_out and is_last:
                for target in range(3 if action == DESCEND else 1):
                    wished = _wish_for(
                        targets[target], p.rows, strip, p.columns, columns, SECOND, wishes, wished
                    )
            if p.copied_terms.size:
                _copy_tile(
                    floats_at(a), p.terms, FIRST, depth, p.rows, strip, floats_at(copy), STRIP
                )
                lines = Span(coming.first, coming.size + (coming.size > 0))
                wished = _wish_for(a, p.terms, depth, p.rows, lines, FIRST, wishes, wished)
            elif p.streams_a:
                wished = _wish_for(a, p.rows, coming, p.terms, depth, FIRST, wishes, wished)

            if (
                wished or top == rows.first
            ):  # old wishes may lie in pages that are gone, which is slow
                for i in range(wished, wished + depth.size):
                    store(wishes, i, panels)
            for row in range(top, top + strip.size, height):
                sums = all_sums + 4 * (row - rows.first) * p.tile_columns * (depth.size < n_terms)
                for j in range(0, columns.size, width):
                    panel, part = floats_at(panels + 4 * j * depth.size), floats_at(sums + 4 * j)
                    if p.is_tall:
                        _add_block(
                            floats_at(source),
                            p,
                            row,
                            row - top,
                            depth,
                            panel,
                            part,
                            wishes,
                            wish,
                            TALL_ROWS,
                            TALL_COLUMNS,
                        )
                    else:
                        _add_block(
                            floats_at(source),
                            p,
                            row,
                            row - top,
                            depth,
                            panel,
                            part,
                            wishes,
                            wish,
                            ROWS,
                            COLUMNS,
                        )
                    wish = min(wish + depth.size, wished)
                if is_last:
                    _finish(
                        floats_at(sums),
                        targets,
                        p,
                        Span(row, min(height, end - row)),
                        columns,
                        action,
                        step,
                    )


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
