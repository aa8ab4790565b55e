"""Winners of a layer whose input is binary and sparse.

A response is then a sum of a few table rows. The rows are summed in 8 bits, which bounds each
response from both sides. Filters whose upper bound reaches the best lower bound are scored again
from the float weights, so the winners are those of exact arithmetic.
"""

import numpy as np
from numba import prange

from convcp.kernels.cpu.layout import GROUP, RUN, Geometry, list_taps
from convcp.kernels.cpu.simd import (
    LANES,
    add_bytes,
    at_least,
    byte_sums,
    inline,
    item,
    kernel,
    largest,
    load,
    lowest_bit,
    multiply_add,
    no_bytes,
    parallel_kernel,
    splat,
    store,
)

WIDE_TILE = 16 * LANES  # four registers of bytes, which need eight of sums
NARROW_TILE = 64
LEVELS = 127  # 7 bits, so that two rows add up within a byte
ROWS_PER_SUM = 512  # as many as a 16-bit sum can hold

# Rows of `bounds`. A weight lies between byte * STEP + LOW and byte * STEP + HIGH.
STEP, LOW, HIGH = range(3)


@inline
def _screen_tile(
    starts: np.ndarray,
    entries: np.ndarray,
    g: Geometry,
    first: int,
    last: int,
    table: np.ndarray,
    tile: int,
    width: int,
    bounds: np.ndarray,
    biases: np.ndarray,
    taps: np.ndarray,
    floors: np.ndarray,
    ceilings: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Raise each position's floor by one tile of filters, and mark those that could still win."""
    contests, filters = biases.shape
    tiles = len(table)
    rows, base = tile * table.shape[1] * width, tile * width
    slot = 0
    for line in range(first, last):
        picture, out_y = line // g.out_height, line % g.out_height
        for out_x in range(g.out_width):
            count = list_taps(starts, entries, g, picture, out_y, out_x, taps)
            store(taps, count, splat(np.int32(table.shape[1] - 1), 4))  # pad with the zero row
            steps = splat(np.float32(0), width)
            done = 0
            while done < count:
                sums = no_bytes(width)
                stop = min(done + ROWS_PER_SUM, count)
                while done < stop:
                    a = load(table, rows + item(taps, done) * width, width)
                    b = load(table, rows + item(taps, done + 1) * width, width)
                    c = load(table, rows + item(taps, done + 2) * width, width)
                    d = load(table, rows + item(taps, done + 3) * width, width)
                    sums = add_bytes(add_bytes(sums, a + b), c + d)
                    done += 4
                steps = steps + byte_sums(sums)

            terms = splat(np.float32(count), width)
            for contest in range(contests):
                bias = load(biases, contest * filters + base, width)
                score = multiply_add(steps, load(bounds, STEP * filters + base, width), bias)
                lower = multiply_add(terms, load(bounds, LOW * filters + base, width), score)
                upper = multiply_add(terms, load(bounds, HIGH * filters + base, width), score)
                floor = largest(lower)
                # The margin covers the rounding of adding a large bias.
                floor = max(item(floors, slot), floor - abs(floor) * np.float32(1e-6))
                store(floors, slot, floor)
                store(ceilings, slot * tiles + tile, largest(upper))
                words = (slot * tiles + tile) * (width // 16)
                store(candidates, words, at_least(upper, splat(floor, width)))
                slot += 1


@inline
def _response(weights: np.ndarray, index: int, taps: np.ndarray, count: int) -> np.float32:
    row = index * weights.shape[1]
    a = b = c = d = 0.0
    for i in range(0, count - 3, 4):
        a += item(weights, row + item(taps, i))
        b += item(weights, row + item(taps, i + 1))
        c += item(weights, row + item(taps, i + 2))
        d += item(weights, row + item(taps, i + 3))
    for i in range(count & ~3, count):
        a += item(weights, row + item(taps, i))
    return np.float32((a + b) + (c + d))


@kernel
def _compete_lines(
    starts: np.ndarray,
    entries: np.ndarray,
    g: Geometry,
    first: int,
    last: int,
    weights: np.ndarray,
    table: np.ndarray,
    bounds: np.ndarray,
    biases: np.ndarray,
    masks: np.ndarray,
) -> None:
    tiles, _, width = table.shape
    contests, filters = biases.shape
    slots = (last - first) * g.out_width * contests
    taps = np.empty(weights.shape[1] + RUN, np.int32)
    floors = np.full(slots, -np.inf, np.float32)
    ceilings = np.empty(slots * tiles, np.float32)
    candidates = np.empty(slots * filters // 16, np.uint16)
    for tile in range(tiles):  # outermost, so that a tile stays in the L2 cache
        if width == NARROW_TILE:
            _screen_tile(
                starts, entries, g, first, last, table, tile, NARROW_TILE,
                bounds, biases, taps, floors, ceilings, candidates,
            )  # fmt: skip
        else:
            _screen_tile(
                starts, entries, g, first, last, table, tile, WIDE_TILE,
                bounds, biases, taps, floors, ceilings, candidates,
            )  # fmt: skip

    for contest in range(contests):
        for group in range(masks.shape[1]):
            masks[contest, group, first * g.out_width : last * g.out_width] = 0
    words = candidates.view(np.int64)
    rivals = np.empty(filters, np.int64)
    scores = np.empty(filters, np.float32)
    for slot in range(slots):
        n_rivals = 0
        for tile in range(tiles):
            if item(ceilings, slot * tiles + tile) >= item(floors, slot):
                for base in range(tile * width, (tile + 1) * width, 64):
                    bits = item(words, (slot * filters + base) >> 6)
                    while bits:
                        store(rivals, n_rivals, base + lowest_bit(bits))
                        n_rivals += 1
                        bits &= bits - 1

        position, contest = first * g.out_width + slot // contests, slot % contests
        if n_rivals > 1:
            line, out_x = position // g.out_width, position % g.out_width
            picture, out_y = line // g.out_height, line % g.out_height
            count = list_taps(starts, entries, g, picture, out_y, out_x, taps)
            best = np.float32(-np.inf)
            for i in range(n_rivals):
                scores[i] = _response(weights, rivals[i], taps, count) + biases[contest, rivals[i]]
                best = max(best, scores[i])
            tied = 0
            for i in range(n_rivals):
                rivals[tied] = rivals[i]
                tied += scores[i] == best
            n_rivals = tied
        for i in range(n_rivals):
            masks[contest, rivals[i] // GROUP, position] |= 1 << (rivals[i] % GROUP)


@parallel_kernel
def compete_binary(
    starts: np.ndarray,
    entries: np.ndarray,
    g: Geometry,
    weights: np.ndarray,
    table: np.ndarray,
    bounds: np.ndarray,
    biases: np.ndarray,
    masks: np.ndarray,
    threads: int,
) -> None:
    """Fill `masks[i]` with the filters tied at the maximum of u + `biases[i]`."""
    lines = len(starts) * g.out_height
    for thread in prange(threads):
        first, last = lines * np.int64(thread) // threads, lines * np.int64(thread + 1) // threads
        _compete_lines(starts, entries, g, first, last, weights, table, bounds, biases, masks)
