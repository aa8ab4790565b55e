"""Equation 1: move the filters by their sums, scale them to unit length, and renew their tables."""

import numpy as np

from convcp.kernels.cpu.binary import HIGH, LEVELS, LOW, STEP
from convcp.kernels.cpu.blocks import (
    load_rows,
    spaced,
    store_rows,
    transposed,
)
from convcp.kernels.cpu.compiling import inline, kernel
from convcp.kernels.cpu.layout import GROUP, Geometry
from convcp.kernels.cpu.simd import (
    flush,
    largest,
    load,
    maximum,
    minimum,
    multiply_add,
    smallest,
    splat,
    store,
    to_bytes,
    total,
)
from convcp.kernels.cpu.sums import add_binary_patches
from convcp.kernels.cpu.threads import Team, parallel_kernel, share, take_ticket

# Weights that never see an input shrink for ever, and denormal floats are slow. The square of
# this is still normal.
NEGLIGIBLE = 1e-18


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
                add_binary_patches(starts, entries, bit_frames, g, masks[group], sums, wins[group])
                if _move_group(weights, group, sums, wins[group], rate, unscaled):
                    _quantise_group(weights, group, table, bounds, rounded[thread])


@kernel
def move_filters(
    weights: np.ndarray, sums: np.ndarray, wins: np.ndarray, rate: float, unscaled: np.ndarray
) -> None:
    """The update from patch sums (group, member, tap) and wins (group, member)."""
    for group in range(len(sums)):
        _move_group(weights, group, sums[group], wins[group], rate, unscaled)
