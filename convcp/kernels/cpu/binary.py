"""Winners of a layer whose input is binary and sparse.

A response is then a sum of a few table rows. The rows are rounded to 7 bits, which bounds each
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
    firsts: np.ndarray,
    counts: np.ndarray,
    taps: np.ndarray,
    table: np.ndarray,
    tile: int,
    width: int,
    bounds: np.ndarray,
    biases: np.ndarray,
    floors: np.ndarray,
    ceilings: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Raise each position's floor by one tile of filters, and mark those that could still win."""
    contests, filters = biases.shape
    rows, base = table[tile], tile * width
    for position in range(len(firsts)):
        at, count = item(firsts, position), item(counts, position)
        end = at + count
        steps = splat(np.float32(0), width)
        while at < end:
            sums = no_bytes(width)
            stop = min(at + ROWS_PER_SUM, end)
            while at < stop:
                a = load(rows, item(taps, at) * width, width)
                b = load(rows, item(taps, at + 1) * width, width)
                c = load(rows, item(taps, at + 2) * width, width)
                d = load(rows, item(taps, at + 3) * width, width)
                sums = add_bytes(add_bytes(sums, a + b), c + d)
                at += 4
            steps = steps + byte_sums(sums)

        terms = splat(np.float32(count), width)
        for contest in range(contests):
            slot = contest * len(firsts) + position
            bias = load(biases, contest * filters + base, width)
            score = multiply_add(steps, load(bounds, STEP * filters + base, width), bias)
            lower = multiply_add(terms, load(bounds, LOW * filters + base, width), score)
            upper = multiply_add(terms, load(bounds, HIGH * filters + base, width), score)
            floor = largest(lower)
            # The margin covers the rounding of adding a large bias.
            floor = max(item(floors, slot), floor - abs(floor) * np.float32(1e-6))
            store(floors, slot, floor)
            store(ceilings, slot * len(table) + tile, largest(upper))
            store(candidates, (slot * filters + base) >> 4, at_least(upper, splat(floor, width)))


@inline
def _response(weights: np.ndarray, index: int, taps: np.ndarray, at: int, end: int) -> np.float32:
    row = index * weights.shape[1]
    even = odd = 0.0
    for i in range(at, end - 1, 2):
        even += item(weights, row + item(taps, i))
        odd += item(weights, row + item(taps, i + 1))
    if (end - at) & 1:
        even += item(weights, row + item(taps, end - 1))
    return np.float32(even + odd)


@kernel
def _compete_positions(
    firsts: np.ndarray,
    counts: np.ndarray,
    taps: np.ndarray,
    begin: int,
    weights: np.ndarray,
    table: np.ndarray,
    bounds: np.ndarray,
    biases: np.ndarray,
    masks: np.ndarray,
) -> None:
    """Position `begin + i` has `counts[i]` taps on, listed from `taps[firsts[i]]`."""
    tiles, _, width = table.shape
    contests, filters = biases.shape
    slots = contests * len(firsts)
    floors = np.full(slots, -np.inf, np.float32)
    ceilings = np.empty(slots * tiles, np.float32)
    candidates = np.empty(slots * filters // GROUP, np.uint16)
    for tile in range(tiles):  # outermost, so that a tile stays in the L2 cache
        if width == NARROW_TILE:
            _screen_tile(
                firsts, counts, taps, table, tile, NARROW_TILE,
                bounds, biases, floors, ceilings, candidates,
            )  # fmt: skip
        else:
            _screen_tile(
                firsts, counts, taps, table, tile, WIDE_TILE,
                bounds, biases, floors, ceilings, candidates,
            )  # fmt: skip

    words = candidates.view(np.int64)
    rivals = np.empty(filters + 1, np.int64)
    scores = np.empty(filters, np.float32)
    for contest in range(contests):
        mask = masks[contest]
        for group in range(len(mask)):
            mask[group, begin : begin + len(firsts)] = 0
        for position in range(len(firsts)):
            slot = contest * len(firsts) + position
            n_rivals = 0
            for tile in range(tiles):
                # Nearly every word has no bit or one, so those two take no branch.
                reaches = -np.int64(item(ceilings, slot * tiles + tile) >= item(floors, slot))
                for word in range(width >> 6):
                    base = tile * width + 64 * word
                    bits = item(words, (slot * filters + base) >> 6) & reaches
                    while True:
                        store(rivals, n_rivals, base + lowest_bit(bits))
                        n_rivals += bits != 0
                        bits &= bits - 1
                        if not bits:
                            break

            if n_rivals > 1:
                at, stop = firsts[position], firsts[position] + counts[position]
                best = np.float32(-np.inf)
                for i in range(n_rivals):
                    u = _response(weights, rivals[i], taps, at, stop)
                    scores[i] = u + biases[contest, rivals[i]]
                    best = max(best, scores[i])
                tied = 0
                for i in range(n_rivals):
                    rivals[tied] = rivals[i]
                    tied += scores[i] == best
                n_rivals = tied
            for i in range(n_rivals):
                winner = item(rivals, i)
                at = (winner >> 4) * mask.shape[1] + begin + position
                store(mask, at, item(mask, at) | 1 << (winner & 15))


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
    taps: np.ndarray,
) -> None:
    """List as many patches as `taps` holds, let the filters compete for them, and so on."""
    firsts = np.empty((last - first) * g.out_width, np.int64)
    counts = np.empty((last - first) * g.out_width, np.int64)
    zero_row = splat(np.int32(table.shape[1] - 1), 4)  # pads each list to whole fours
    begin, listed, at = first * g.out_width, 0, 0
    for line in range(first, last):
        picture, out_y = line // g.out_height, line % g.out_height
        for out_x in range(g.out_width):
            # Neighbours share most rows of the table. Going to and fro, each begins with the rows
            # that are still in the L1 cache.
            count = list_taps(starts, entries, g, picture, out_y, out_x, taps, at, out_x % 2 == 1)
            store(taps, at + count, zero_row)
            store(firsts, listed, at)
            store(counts, listed, count)
            listed, at = listed + 1, at + count + 3
            is_last = line == last - 1 and out_x == g.out_width - 1
            if is_last or at + weights.shape[1] + RUN > len(taps):
                _compete_positions(
                    firsts[:listed], counts, taps, begin, weights, table, bounds, biases, masks
                )
                begin, listed, at = begin + listed, 0, 0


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
    scratch: np.ndarray,
) -> None:
    """Fill `masks[i]` with the filters tied at the maximum of u + `biases[i]`.

    `scratch` has a row for each thread, with room for at least a patch's taps and a `RUN`.
    """
    lines, threads = len(starts) * g.out_height, len(scratch)
    for thread in prange(threads):
        first, last = lines * np.int64(thread) // threads, lines * np.int64(thread + 1) // threads
        _compete_lines(
            starts, entries, g, first, last, weights, table, bounds, biases, masks, scratch[thread]
        )
