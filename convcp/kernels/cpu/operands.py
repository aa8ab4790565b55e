"""Where a product's operands lie, and how their tiles are brought into the cache."""

from typing import Any, NamedTuple

import numpy as np

from convcp.kernels.cpu.blocks import items, load_rows, store_rows, transposed
from convcp.kernels.cpu.compiling import inline
from convcp.kernels.cpu.layout import GROUP
from convcp.kernels.cpu.simd import item, load_some, store

STRIP = 48  # rows of a that are copied at once: whole blocks and whole groups

# The rows of an index: its offsets in the two arrays that have it, and for each how many offsets
# from there on are consecutive.
FIRST, SECOND, FIRST_RUN, SECOND_RUN = range(4)


class Product(NamedTuple):
    """out[row, column] = Σ a[row, term] · b[term, column], for each of a batch."""

    batch: np.ndarray  # (product, offset in a, b and out)
    rows: (
        np.ndarray
    )  # an index of a and out, padded with its last row; runs only if they are copied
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
def entry(index: np.ndarray, field: int, number: int) -> int:
    return item(index, field * index.shape[1] + number)


@inline
def copy_tile(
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
            run = entry(index, FIRST_RUN, first)
            if run >= (entry(index, SECOND_RUN, first) if side == SECOND else GROUP):
                for k in range(count):
                    origin = item(index, first) + entry(terms, side, term + k)
                    store(panels, at + k * width, load_some(source, origin, run))
            elif count == GROUP == entry(terms, FIRST_RUN + side, term):
                block = load_rows(
                    source, items(index, first, GROUP), entry(terms, side, term), GROUP
                )
                store_rows(panels, at, width, transposed(block))
            else:
                for i in range(count * GROUP):
                    origin = item(index, first + (i & 15)) + entry(terms, side, term + (i >> 4))
                    store(panels, at + (i >> 4) * width + (i & 15), item(source, origin))


@inline
def wish_for(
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
        origin = address + 4 * entry(outer, side, i)
        j = inner_span.first
        while j < inner_span.first + inner_span.size:
            store(wishes, at, origin + 4 * entry(inner, side, j))
            at, j = at + 1, j + GROUP
    return at
