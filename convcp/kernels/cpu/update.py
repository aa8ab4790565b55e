"""Equation 1 for the winners only: sum their patches, move them, and scale them to unit length.

Work is shared out by groups of filters and by fixed blocks of positions, never by thread, so sums
are taken in the same order on any number of threads.
"""

import numpy as np

from convcp.kernels.cpu.binary import HIGH, LEVELS, LOW, STEP
from convcp.kernels.cpu.blocks import (
    load_rows,
    spaced,
    store_rows,
    transposed,
)
from convcp.kernels.cpu.compiling import Constant, inline, kernel
from convcp.kernels.cpu.layout import GROUP, RUN, Geometry, list_taps
from convcp.kernels.cpu.simd import (
    LANES,
    count_bits,
    flush,
    item,
    largest,
    load,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    nonzero,
    smallest,
    splat,
    store,
    to_bytes,
    total,
)
from convcp.kernels.cpu.threads import Team, parallel_kernel, share, take_ticket

# Weights that never see an input shrink for ever, and denormal floats are slow. The square of
# this is still normal.
NEGLIGIBLE = 1e-18


@inline
def _list_wins(mask: np.ndarray, first: int, last: int, positions: np.ndarray) -> int:
    """The positions at which any filter of one group wins."""
    count = 0
    whole = first + (last - first) // 32 * 32
    for base in range(first, whole, 32):
        hits = nonzero(load(mask, base, 32))
        while hits:
            store(positions, count, base + lowest_bit(hits))
            count += 1
            hits &= hits - 1
    for position in range(whole, last):
        if item(mask, position):
            store(positions, count, position)
            count += 1
    return count


@inline
def _sum_binary_patches(
    starts: np.ndarray,
    entries: np.ndarray,
    bit_frames: np.ndarray,
    g: Geometry,
    mask: np.ndarray,
    sums: np.ndarray,
    wins: np.ndarray,
) -> None:
    """The patches come from `bit_frames`, the maps' padded masks, unless that is empty."""
    taps = np.empty(sums.shape[1] + RUN, np.int32)
    positions = np.empty(len(mask), np.int32)
    _, height, width, words = bit_frames.shape
    for i in range(_list_wins(mask, 0, len(mask), positions)):
        position = np.uint32(item(positions, i))
        line = np.uint32(position // np.uint32(g.out_width))
        picture = np.int64(np.uint32(line // np.uint32(g.out_height)))
        out_y, out_x = line - picture * g.out_height, position - np.int64(line) * g.out_width
        bits = np.int64(item(mask, position))
        while bits:
            winner = lowest_bit(bits)
            bits &= bits - 1
            store(wins, winner, item(wins, winner) + 1)
            at = winner * sums.shape[1]
            if words:
                row = ((picture * height + out_y * g.stride_y) * width + out_x * g.stride_x) * words
                for _ in range(g.kernel_height):
                    for word in range(row, row + g.kernel_width * words):
                        store(sums, at, count_bits(load(sums, at, GROUP), item(bit_frames, word)))
                        at += GROUP
                    row += width * words
            else:
                for j in range(
                    list_taps(starts, entries, g, picture, out_y, out_x, taps, 0, False)
                ):
                    tap = at + item(taps, j)
                    store(sums, tap, item(sums, tap) + np.float32(1))


@inline
def _add_dense_patches(
    frames: np.ndarray,
    origins: np.ndarray,
    mask: np.ndarray,
    positions: np.ndarray,
    sums: np.ndarray,
    wins: np.ndarray,
    lanes: Constant,
) -> None:
    _, rows, pitch = sums.shape
    frame_pitch = frames.shape[2] * frames.shape[3]
    for position in positions:
        origin, bits = item(origins, position), np.int64(item(mask, position))
        while bits:
            winner = lowest_bit(bits)
            bits &= bits - 1
            store(wins, winner, item(wins, winner) + 1)
            at = winner * rows * pitch
            if rows == 3 and pitch == lanes:  # the poster's first layers, unrolled
                for row in range(3):
                    patch = load(frames, origin + row * frame_pitch, lanes)
                    store(sums, at + row * lanes, load(sums, at + row * lanes, lanes) + patch)
                continue
            for row in range(rows):
                source, end = origin + row * frame_pitch, at + pitch
                while at < end:
                    store(sums, at, load(sums, at, lanes) + load(frames, source, lanes))
                    source, at = source + lanes, at + lanes


@inline
def _sum_dense_patches(
    frames: np.ndarray,
    origins: np.ndarray,
    mask: np.ndarray,
    first: int,
    last: int,
    sums: np.ndarray,
    wins: np.ndarray,
) -> None:
    sums[:] = 0
    wins[:] = 0
    positions = np.empty(last - first, np.int32)
    positions = positions[: _list_wins(mask, first, last, positions)]
    if sums.shape[2] == 4:
        _add_dense_patches(frames, origins, mask, positions, sums, wins, 4)
    else:
        _add_dense_patches(frames, origins, mask, positions, sums, wins, LANES)


@inline
def _move_group(
    weights: np.ndarray,
    group: int,
    sums: np.ndarray,
    wins: np.ndarray,
    rate: float,
    unscaled: np.ndarray,
) -> bool:
    """W = (W + rate * sums) / its length. Zeroes the sums, and says if any filter changed."""
    taps = weights.shape[1]
    zero, step = splat(np.float32(0), GROUP), splat(np.float32(rate), GROUP)
    least = splat(np.float32(NEGLIGIBLE), GROUP)
    changed = False
    for member in range(GROUP):
        index = group * GROUP + member
        if wins[member] == 0 and not unscaled[index]:
            continue
        changed, unscaled[index] = True, False
        squares = zero
        for tap in range(0, taps, GROUP):
            w = load(weights, index * taps + tap, GROUP)
            w = multiply_add(step, load(sums, member * taps + tap, GROUP), w)
            squares = multiply_add(w, w, squares)
            store(weights, index * taps + tap, w)
            store(sums, member * taps + tap, zero)
        length = np.sqrt(total(squares))
        scale = splat(np.float32(1 / length if length > 0 else 1), GROUP)
        for at in range(index * taps, (index + 1) * taps, GROUP):
            store(weights, at, flush(load(weights, at, GROUP) * scale, least))
    return changed


@inline
def _quantise_group(
    weights: np.ndarray, group: int, table: np.ndarray, bounds: np.ndarray, rounded: np.ndarray
) -> None:
    """Write a group's weights into the byte table, each filter on a scale of its own."""
    taps, (_, rows, width) = weights.shape[1], table.shape
    for member in range(GROUP):
        index = group * GROUP + member
        lows = highs = load(weights, index * taps, GROUP)
        for at in range(index * taps, (index + 1) * taps, GROUP):
            w = load(weights, at, GROUP)
            lows, highs = minimum(lows, w), maximum(highs, w)
        low, high = smallest(lows), largest(highs)
        step = max((high - low) / LEVELS, 1e-30)
        rounding = 4e-6 * max(abs(low), abs(high))  # of the float32 operations on the bounds
        bounds[STEP, index] = step
        bounds[LOW, index] = low - step / 2 - rounding
        bounds[HIGH, index] = low + step / 2 + rounding

        origin, scale = splat(low, GROUP), splat(np.float32(1 / step), GROUP)
        half = splat(np.float32(0.5), GROUP)
        for tap in range(0, taps, GROUP):
            above = load(weights, index * taps + tap, GROUP) - origin
            store(rounded, member * taps + tap, to_bytes(multiply_add(above, scale, half)))

    column = group * GROUP // width * rows * width + group * GROUP % width
    for tap in range(0, taps, GROUP):
        block = load_rows(rounded, spaced(tap, taps, GROUP), 0, GROUP)
        store_rows(table, column + tap * width, width, transposed(block))


@kernel
def quantise(weights: np.ndarray, table: np.ndarray, bounds: np.ndarray) -> None:
    rounded = np.empty((GROUP, weights.shape[1]), np.uint8)
    for group in range(len(weights) // GROUP):
        _quantise_group(weights, group, table, bounds, rounded)


@kernel
def transpose(weights: np.ndarray, table: np.ndarray) -> None:
    """Write the weights into the float table."""
    taps, (_, rows, width) = weights.shape[1], table.shape
    for index in range(0, len(weights), GROUP):
        column = index // width * rows * width + index % width
        for tap in range(0, taps, GROUP):
            block = load_rows(weights, spaced(index * taps, taps, GROUP), tap, GROUP)
            store_rows(table, column + tap * width, width, transposed(block))


@parallel_kernel
def learn_binary(
    team: Team,
    starts: np.ndarray,
    entries: np.ndarray,
    bit_frames: np.ndarray,
    g: Geometry,
    masks: np.ndarray,
    weights: np.ndarray,
    rate: float,
    unscaled: np.ndarray,
    table: np.ndarray,
    bounds: np.ndarray,
    wins: np.ndarray,
    scratch: np.ndarray,
    rounded: np.ndarray,
) -> None:
    """The whole update from binary maps, a group at a time while its weights are in the cache."""
    for thread in share(team, len(scratch)):
        sums = scratch[thread]
        while True:
            # Four groups share each cache line of the table.
            first = take_ticket(team) * (4 if len(masks) >= 16 else 1)
            if first >= len(masks):
                break
            for group in range(first, min(first + (4 if len(masks) >= 16 else 1), len(masks))):
                _sum_binary_patches(starts, entries, bit_frames, g, masks[group], sums, wins[group])
                if _move_group(weights, group, sums, wins[group], rate, unscaled):
                    _quantise_group(weights, group, table, bounds, rounded[thread])


@parallel_kernel
def sum_binary_patches(
    team: Team,
    starts: np.ndarray,
    entries: np.ndarray,
    bit_frames: np.ndarray,
    g: Geometry,
    masks: np.ndarray,
    sums: np.ndarray,
    wins: np.ndarray,
) -> None:
    """Add the winners' patches to (group, member, tap), and their counts to (group, member)."""
    for group in share(team, len(masks)):
        _sum_binary_patches(starts, entries, bit_frames, g, masks[group], sums[group], wins[group])


@parallel_kernel
def sum_dense_patches(
    team: Team,
    frames: np.ndarray,
    origins: np.ndarray,
    masks: np.ndarray,
    sums: np.ndarray,
    wins: np.ndarray,
) -> None:
    """Sum the winners' patches into (block, group, member, kernel row, padded row of taps)."""
    blocks, groups = sums.shape[:2]
    positions = masks.shape[1]
    for task in share(team, blocks * groups):
        block, group = task // groups, task % groups
        first, last = positions * block // blocks, positions * (block + 1) // blocks
        _sum_dense_patches(
            frames, origins, masks[group], first, last, sums[block, group], wins[block, group]
        )


@kernel
def move_filters(
    weights: np.ndarray, sums: np.ndarray, wins: np.ndarray, rate: float, unscaled: np.ndarray
) -> None:
    """The update from patch sums (group, member, tap) and wins (group, member)."""
    for group in range(len(sums)):
        _move_group(weights, group, sums[group], wins[group], rate, unscaled)
