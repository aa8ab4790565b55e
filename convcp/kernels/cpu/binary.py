"""Winners of a layer whose input is binary and sparse.

A response is then a sum of a few table rows. The rows are rounded to 7 bits, which bounds each
response from both sides. Filters whose upper bound reaches the best lower bound are scored again
from the float weights, so the winners are those of exact arithmetic.
"""

from typing import Any

import numpy as np

from convcp.kernels.cpu.compiling import Constant, inline
from convcp.kernels.cpu.layout import GROUP, RUN, Geometry, list_taps
from convcp.kernels.cpu.plans import (
    ADDED,
    COUNT,
    FIRST,
    GAP,
    REMOVED,
    ROWS_PER_SUM,
    SLACK,
    list_changes,
    plan_afresh,
    plan_slide,
)
from convcp.kernels.cpu.simd import (
    LANES,
    add_bytes,
    at_least,
    byte_sums,
    item,
    largest,
    load,
    lowest_bit,
    multiply_add,
    no_bytes,
    splat,
    store,
)
from convcp.kernels.cpu.threads import Team, parallel_kernel, share

WIDE_TILE = 16 * LANES  # four registers of bytes, which need eight of sums
NARROW_TILE = 64
LEVELS = 127  # 7 bits, so that two rows add up within a byte

# Rows of `bounds`. A weight lies between byte * STEP + LOW and byte * STEP + HIGH.
STEP, LOW, HIGH = range(3)


@inline
def _add_rows(
    sums: Any, rows: np.ndarray, width: Constant, taps: np.ndarray, at: int, end: int
) -> Any:
    while at < end:
        a = load(rows, item(taps, at) * width, width)
        b = load(rows, item(taps, at + 1) * width, width)
        c = load(rows, item(taps, at + 2) * width, width)
        d = load(rows, item(taps, at + 3) * width, width)
        sums = add_bytes(add_bytes(sums, a + b), c + d)
        at += 4
    return sums


@inline
def _screen_tile(
    plans: np.ndarray,
    taps: np.ndarray,
    table: np.ndarray,
    tile: int,
    width: Constant,
    bounds: np.ndarray,
    biases: np.ndarray,
    floors: np.ndarray,
    ceilings: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Raise each position's floor by one tile of filters, and mark those that could still win."""
    contests, filters = biases.shape
    rows, base = table[tile], tile * width
    sums = no_bytes(width)
    for position in range(len(plans)):
        at, added = item(plans, 4 * position + FIRST), item(plans, 4 * position + ADDED)
        removed, count = item(plans, 4 * position + REMOVED), item(plans, 4 * position + COUNT)
        if removed < 0:
            sums = no_bytes(width)
        stop = at + min(added, ROWS_PER_SUM)
        sums = _add_rows(sums, rows, width, taps, at, stop)
        gone = at + added + GAP
        pairs, highs = _add_rows(no_bytes(width), rows, width, taps, gone, gone + removed)
        sums = sums[0] - pairs, sums[1] - highs  # they may wrap around, and end right
        steps = byte_sums(sums)
        while stop < at + added:
            start, stop = stop, min(stop + ROWS_PER_SUM, at + added)
            steps = steps + byte_sums(_add_rows(no_bytes(width), rows, width, taps, start, stop))

        terms = splat(np.float32(count), width)
        for contest in range(contests):
            slot = contest * len(plans) + position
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
def _response(weights: np.ndarray, index: int, taps: np.ndarray, count: int) -> np.float32:
    row = index * weights.shape[1]
    even = odd = 0.0
    for i in range(0, count - 1, 2):
        even += item(weights, row + item(taps, i))
        odd += item(weights, row + item(taps, i + 1))
    if count & 1:
        even += item(weights, row + item(taps, count - 1))
    return np.float32(even + odd)


@inline
def _compete_positions(
    starts: np.ndarray,
    entries: np.ndarray,
    g: Geometry,
    plans: np.ndarray,
    taps: np.ndarray,
    begin: int,
    weights: np.ndarray,
    table: np.ndarray,
    bounds: np.ndarray,
    biases: np.ndarray,
    masks: np.ndarray,
) -> None:
    """`plans` are those of the positions from `begin` on."""
    tiles, _, width = table.shape
    contests, filters = biases.shape
    slots = contests * len(plans)
    floors = np.full(slots, np.finfo(np.float32).min, np.float32)  # out of the padding's reach
    ceilings = np.empty(slots * tiles, np.float32)
    candidates = np.empty(slots * filters // GROUP, np.uint16)
    for tile in range(tiles):  # outermost, so that a tile stays in the L2 cache
        if width == NARROW_TILE:
            _screen_tile(
                plans, taps, table, tile, NARROW_TILE,
                bounds, biases, floors, ceilings, candidates,
            )  # fmt: skip
        else:
            _screen_tile(
                plans, taps, table, tile, WIDE_TILE,
                bounds, biases, floors, ceilings, candidates,
            )  # fmt: skip

    words = candidates.view(np.int64)
    rivals = np.empty(filters + 1, np.int64)
    scores = np.empty(filters, np.float32)
    patch = np.empty(weights.shape[1] + RUN, np.int32)
    for contest in range(contests):
        mask = masks[contest]
        for group in range(len(mask)):
            for position in range(begin, begin + len(plans)):
                store(mask, group * mask.shape[1] + position, 0)
        for position in range(len(plans)):
            slot = contest * len(plans) + position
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
                line, out_x = divmod(begin + position, g.out_width)
                picture, out_y = divmod(line, g.out_height)
                count = list_taps(starts, entries, g, picture, out_y, out_x, patch, 0, False)
                best = np.float32(-np.inf)
                for i in range(n_rivals):
                    u = _response(weights, rivals[i], patch, count)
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


@inline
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
    """Plan as many patches as `taps` holds, let the filters compete for them, and so on."""
    plans = np.empty(((last - first) * g.out_width, 4), np.int64)
    zero_row = table.shape[1] - 1
    # Finding the differences pays only where a patch has many rows, and long ones.
    slides = g.stride_x == 1 and g.crop_x == 0 and g.kernel_width > 3
    slides = slides and table.shape[2] > NARROW_TILE
    change_starts = np.empty((2, starts.shape[1]), np.int32)
    changes = np.empty((2, entries.shape[1] + RUN), np.int32)
    present = np.zeros(entries.shape[1] + 2 * g.channels, np.uint8)
    begin, planned, at, count = first * g.out_width, 0, 0, 0
    for line in range(first, last):
        picture, out_y = line // g.out_height, line % g.out_height
        if slides and (out_y == 0 or line == first):
            list_changes(starts[picture], entries[picture], g, present, change_starts, changes)
        for out_x in range(g.out_width):
            added = removed = -1
            if slides and out_x and planned and count <= ROWS_PER_SUM:
                added, removed = plan_slide(
                    change_starts, changes, g, out_y, out_x, zero_row, taps, at
                )
                count += added - removed
            if removed < 0 or count > ROWS_PER_SUM:
                added, removed = plan_afresh(
                    starts, entries, g, picture, out_y, out_x, zero_row, taps, at
                )
                count = added
            store(plans, 4 * planned + FIRST, at)
            store(plans, 4 * planned + ADDED, added)
            store(plans, 4 * planned + REMOVED, removed)
            store(plans, 4 * planned + COUNT, count)
            planned, at = planned + 1, at + added + removed + 2 * GAP
            is_last = line == last - 1 and out_x == g.out_width - 1
            if is_last or at + weights.shape[1] + SLACK > len(taps):
                _compete_positions(
                    starts, entries, g, plans[:planned], taps, begin,
                    weights, table, bounds, biases, masks,
                )  # fmt: skip
                begin, planned, at = begin + planned, 0, 0


@parallel_kernel
def compete_binary(
    team: Team,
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

    `scratch` has a row for each thread, with room for at least a patch's taps and `SLACK`.
    """
    lines, threads = len(starts) * g.out_height, len(scratch)
    for thread in share(team, threads):
        first, last = lines * thread // threads, lines * np.int64(thread + 1) // threads
        _compete_lines(
            starts, entries, g, first, last, weights, table, bounds, biases, masks, scratch[thread]
        )
