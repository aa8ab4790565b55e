"""Winners of a layer whose input is binary and sparse.

A response is then a sum of a few rows of a table, in which the weights are rounded to 7 bits.
"""

from typing import Any

import numpy as np

from convcp.kernels.cpu.compiling import Constant, inline
from convcp.kernels.cpu.layout import RUN, Geometry, list_taps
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
from convcp.kernels.cpu.screening import Screen, clear, crown, list_rivals, screen_of, screen_tile
from convcp.kernels.cpu.simd import (
    LANES,
    add_bytes,
    byte_sums,
    item,
    load,
    no_bytes,
    store,
)
from convcp.kernels.cpu.threads import THREADS, Team, parallel_kernel, part_of, share

WIDE_TILE = 16 * LANES  # four registers of bytes, which need eight of sums
NARROW_TILE = 64
PLANS = 1024  # positions that are screened together, at most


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
def _sum_tile(
    plans: np.ndarray,
    planned: int,
    taps: np.ndarray,
    table: np.ndarray,
    tile: int,
    width: Constant,
    bounds: np.ndarray,
    biases: np.ndarray,
    screen: Screen,
) -> None:
    rows, sums = table[tile], no_bytes(width)
    for position in range(planned):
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
        screen_tile(screen, position, tile, steps, np.float32(count), bounds, biases, width)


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
def _settle(
    starts: np.ndarray,
    entries: np.ndarray,
    g: Geometry,
    first: int,
    planned: int,
    weights: np.ndarray,
    width: int,
    biases: np.ndarray,
    masks: np.ndarray,
    screen: Screen,
    patch: np.ndarray,
) -> None:
    """Find the winners of the screened positions, which are those from `first` on."""
    clear(masks, first, planned)
    for contest in range(len(biases)):
        for position in range(planned):
            rivals = list_rivals(screen, position * len(biases) + contest, width)
            if rivals > 1:
                line, out_x = divmod(first + position, g.out_width)
                picture, out_y = divmod(line, g.out_height)
                count = list_taps(starts, entries, g, picture, out_y, out_x, patch, 0, False)
                for i in range(rivals):
                    rival = item(screen.rivals, i)
                    store(
                        screen.scores,
                        i,
                        _response(weights, rival, patch, count) + biases[contest, rival],
                    )
            crown(screen, rivals, masks[contest], first + position)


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
    lists: np.ndarray,
    screens: Screen,
) -> None:
    """Fill `masks[i]` with the filters tied at the maximum of u + `biases[i]`.

    Each thread plans as many patches as its row of `lists` holds, lets the filters compete for
    them, and so on. That row has room for at least a patch's taps and `SLACK`.
    """
    tiles, zero_row, width = table.shape[0], table.shape[1] - 1, table.shape[2]
    # Finding the differences pays only where a patch has many rows, and long ones.
    slides = g.stride_x == 1 and g.crop_x == 0 and g.kernel_width > 3 and width > NARROW_TILE
    for thread in share(team, team[THREADS]):
        first, last = part_of(team, len(starts) * g.out_height)
        taps, screen = lists[thread], screen_of(screens, thread)
        plans = np.empty((PLANS, 4), np.int64)
        change_starts = np.empty((2, starts.shape[1]), np.int32)
        changes = np.empty((2, entries.shape[1] + RUN), np.int32)
        present = np.zeros(entries.shape[1] + 2 * g.channels, np.uint8)
        patch = np.empty(weights.shape[1] + RUN, np.int32)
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
                if not (is_last or planned == PLANS or at + weights.shape[1] + SLACK > len(taps)):
                    continue
                for tile in range(tiles):  # outermost, so that a tile stays in the L2 cache
                    if width == NARROW_TILE:
                        _sum_tile(
                            plans, planned, taps, table, tile, NARROW_TILE, bounds, biases, screen
                        )
                    else:
                        _sum_tile(
                            plans, planned, taps, table, tile, WIDE_TILE, bounds, biases, screen
                        )
                _settle(
                    starts, entries, g, begin, planned, weights, width, biases, masks, screen, patch
                )
                begin, planned, at = begin + planned, 0, 0
