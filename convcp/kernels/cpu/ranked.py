"""Winners of a layer whose input is ranks, as after a winner ratio above 0.

Ranks are small whole numbers, so with weights rounded to 8 bits, the processor's dot products of
four bytes screen the filters. A quad is four channels of a cell.
"""

import numpy as np

from convcp.kernels.cpu.blocks import COLUMNS, ROWS, add_quads, items, no_quad_sums, store_rows
from convcp.kernels.cpu.compiling import inline
from convcp.kernels.cpu.layout import GROUP
from convcp.kernels.cpu.screening import Screen, clear, crown, list_rivals, screen_of, screen_tile
from convcp.kernels.cpu.simd import (
    item,
    load,
    multiply_add,
    splat,
    store,
    to_bytes,
    to_floats,
    total,
)
from convcp.kernels.cpu.threads import THREADS, Team, parallel_kernel, part_of, share

POSITIONS = 32 * ROWS  # that are screened together


@parallel_kernel
def to_ranks(team: Team, frames: np.ndarray, unit: float, ranks: np.ndarray) -> None:
    scale, half = splat(np.float32(1 / unit), GROUP), splat(np.float32(0.5), GROUP)
    for group in share(team, frames.size // GROUP):
        value = load(frames, group * GROUP, GROUP)
        store(ranks, group * GROUP, to_bytes(multiply_add(value, scale, half)))


@inline
def _list_quads(
    quads: np.ndarray, origins: tuple[int, ...], offsets: np.ndarray, listed: np.ndarray
) -> int:
    """Those that aren't zero in all of a block's patches."""
    count = 0
    for quad in range(len(offsets) // 4):
        bits = 0
        for origin in origins:
            bits |= item(quads, (origin + item(offsets, 4 * quad)) >> 2)
        store(listed, 2 * count, quad * COLUMNS)
        store(listed, 2 * count + 1, item(offsets, 4 * quad) >> 2)
        count += bits != 0
    return count


@inline
def _response(
    frames: np.ndarray, origin: int, offsets: np.ndarray, weights: np.ndarray, row: int
) -> np.float32:
    sums = splat(np.float32(0), GROUP)
    for tap in range(0, len(offsets), GROUP):
        x = load(frames, origin + item(offsets, tap), GROUP)
        sums = multiply_add(x, load(weights, row + tap, GROUP), sums)
    return total(sums)


@parallel_kernel
def compete_ranks(
    team: Team,
    frames: np.ndarray,
    quads: np.ndarray,
    unit: float,
    origins: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    bounds: np.ndarray,
    biases: np.ndarray,
    masks: np.ndarray,
    screens: Screen,
) -> None:
    """Fill `masks[i]` with the filters tied at the maximum of u + `biases[i]`.

    The frames have whole groups of channels, and are `unit` times the bytes in `quads`.
    """
    for thread in share(team, team[THREADS]):
        begin, end = part_of(team, masks.shape[2])
        screen, scale = screen_of(screens, thread), splat(np.float32(unit), COLUMNS)
        lists = np.empty((POSITIONS // ROWS, len(offsets) // 2), np.int32)
        lengths, starts = np.empty(len(lists), np.int64), np.empty(POSITIONS, np.int64)
        terms, steps = np.empty(POSITIONS, np.float32), np.empty((ROWS, COLUMNS), np.int32)
        ones = np.ones(len(offsets), np.float32)
        for first in range(begin, end, POSITIONS):
            count = min(POSITIONS, end - first)
            for p in range(0, count, ROWS):
                lengths[p // ROWS] = _list_quads(
                    quads, items(origins, first + p, ROWS), offsets, lists[p // ROWS]
                )
                for i in range(p, p + ROWS):
                    starts[i] = origins[first + i] >> 2
                    terms[i] = _response(frames, origins[first + i], offsets, ones, 0)

            for tile in range(len(table)):
                for p in range(0, count, ROWS):
                    sums, block = no_quad_sums(ROWS, COLUMNS), items(starts, p, ROWS)
                    at, rows = p // ROWS * lists.shape[1], tile * table.shape[1] * COLUMNS
                    for i in range(at, at + 2 * lengths[p // ROWS], 2):
                        w = load(table, rows + item(lists, i), COLUMNS)
                        sums = add_quads(sums, quads, block, np.int64(item(lists, i + 1)), w)
                    store_rows(steps, 0, COLUMNS, sums)
                    for i in range(ROWS):
                        u = to_floats(load(steps, i * COLUMNS, COLUMNS)) * scale
                        screen_tile(screen, p + i, tile, u, terms[p + i], bounds, biases, COLUMNS)

            clear(masks, first, count)
            for contest in range(len(biases)):
                for p in range(count):
                    rivals = list_rivals(screen, p * len(biases) + contest, COLUMNS)
                    for i in range(rivals * (rivals > 1)):
                        rival = screen.rivals[i]
                        score = _response(
                            frames, origins[first + p], offsets, weights, rival * weights.shape[1]
                        )
                        screen.scores[i] = score + biases[contest, rival]
                    crown(screen, rivals, masks[contest], first + p)
