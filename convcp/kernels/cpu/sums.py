"""The sums of equation 1: for each filter, of the patches that it won.

Real values are shared out by groups of filters and by fixed blocks of positions, so that their sums
are taken in the same order on any number of threads.
"""

import numpy as np

from convcp.kernels.cpu.compiling import Constant, inline
from convcp.kernels.cpu.layout import GROUP, RUN, Geometry, list_taps, origins_of, round_up
from convcp.kernels.cpu.memory import Buffers
from convcp.kernels.cpu.simd import (
    LANES,
    count_bits,
    item,
    load,
    lowest_bit,
    nonzero,
    splat,
    store,
)
from convcp.kernels.cpu.threads import THREADS, Team, parallel_kernel, part_of, share
from convcp.models.description import Pair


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
def add_binary_patches(
    starts: np.ndarray,
    entries: np.ndarray,
    g: Geometry,
    mask: np.ndarray,
    sums: np.ndarray,
    wins: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """For one group of filters. `scratch` has room for the positions and a patch's taps."""
    positions, taps = scratch[: len(mask)], scratch[len(mask) :]
    for i in range(_list_wins(mask, 0, len(mask), positions)):
        position = np.uint32(item(positions, i))
        line = np.uint32(position // np.uint32(g.out_width))
        picture = np.int64(np.uint32(line // np.uint32(g.out_height)))
        out_y, out_x = line - picture * g.out_height, position - np.int64(line) * g.out_width
        count = list_taps(starts, entries, g, picture, out_y, out_x, taps, 0, False)
        bits = np.int64(item(mask, position))
        while bits:
            winner = lowest_bit(bits)
            bits &= bits - 1
            store(wins, winner, item(wins, winner) + 1)
            for j in range(count):
                tap = winner * sums.shape[1] + item(taps, j)
                store(sums, tap, item(sums, tap) + np.float32(1))


@parallel_kernel
def count_patches(
    team: Team,
    cells: np.ndarray,
    origins: np.ndarray,
    offsets: np.ndarray,
    masks: np.ndarray,
    sums: np.ndarray,
    wins: np.ndarray,
) -> None:
    """Add whole words of padded binary maps to each thread's own sums and wins.

    The sums are whole numbers, so their order doesn't matter.
    """
    groups, positions = masks.shape
    for thread in share(team, team[THREADS]):
        own, won = sums[thread], wins[thread]
        for i in range(own.size):
            store(own, i, 0)
        first, last = part_of(team, positions)
        for position in range(first, last):
            origin = item(origins, position)
            for base in range(0, groups, 4):
                bits = 0
                for i in range(4):  # a missing group repeats the last, times zero
                    word = np.int64(item(masks, min(base + i, groups - 1) * positions + position))
                    bits |= word * (base + i < groups) << i * GROUP
                while bits:
                    winner = base * GROUP + lowest_bit(bits)
                    bits &= bits - 1
                    store(won, winner, item(won, winner) + 1)
                    at = winner * len(offsets) * GROUP
                    for offset in offsets:
                        store(
                            own, at, count_bits(load(own, at, GROUP), item(cells, origin + offset))
                        )
                        at += GROUP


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
    positions: np.ndarray,
) -> None:
    for i in range(sums.size):
        store(sums, i, 0)
    store(wins, 0, splat(np.int64(0), GROUP))
    positions = positions[: _list_wins(mask, first, last, positions)]
    if sums.shape[2] == 4:
        _add_dense_patches(frames, origins, mask, positions, sums, wins, 4)
    else:
        _add_dense_patches(frames, origins, mask, positions, sums, wins, LANES)


@parallel_kernel
def sum_binary_patches(
    team: Team,
    starts: np.ndarray,
    entries: np.ndarray,
    g: Geometry,
    masks: np.ndarray,
    sums: np.ndarray,
    wins: np.ndarray,
) -> None:
    """Add the winners' patches to (group, member, tap), and their counts to (group, member)."""
    scratch = np.empty(masks.shape[1] + sums.shape[2] + RUN, np.int32)
    for group in share(team, len(masks)):
        add_binary_patches(starts, entries, g, masks[group], sums[group], wins[group], scratch)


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
    scratch = np.empty(positions // blocks + 1, np.int32)
    for task in share(team, blocks * groups):
        block, group = task // groups, task % groups
        first, last = positions * block // blocks, positions * (block + 1) // blocks
        _sum_dense_patches(
            frames,
            origins,
            masks[group],
            first,
            last,
            sums[block, group],
            wins[block, group],
            scratch,
        )


def of_frames(
    frames: np.ndarray, masks: np.ndarray, kernel: Pair, stride: Pair, buffers: Buffers
) -> tuple[np.ndarray, np.ndarray]:
    """Sums as (group, member, kernel row, tap in the row), and wins as (group, member)."""
    row_taps = kernel[1] * frames.shape[3]
    blocks = max(1, min(16 // len(masks), len(frames)))  # enough tasks, however few the filters
    pitch = 4 if row_taps <= 4 else round_up(row_taps, LANES)
    sums = buffers.get("block sums", (blocks, len(masks), GROUP, kernel[0], pitch), np.float32)
    wins = buffers.get("block wins", sums.shape[:3], np.int64)
    sum_dense_patches(frames, origins_of(frames.shape, kernel, stride), masks, sums, wins)
    return (sums[0] if blocks == 1 else sums.sum(axis=0))[..., :row_taps], wins.sum(axis=0)


def of_learners(frames: np.ndarray, learners: np.ndarray, kernel: Pair, stride: Pair) -> np.ndarray:
    """In the shape of Chainer's W, from a boolean for each (picture, row, column, filter)."""
    filters = learners.shape[3]
    learners = learners.reshape(-1, filters)
    if filters % GROUP:
        learners = np.pad(learners, ((0, 0), (0, -filters % GROUP)))
    words = np.packbits(learners, bitorder="little").view("<u2").reshape(len(learners), -1)
    sums, _ = of_frames(frames, np.ascontiguousarray(words.T), kernel, stride, Buffers())
    sums = sums.reshape(-1, *kernel, frames.shape[3])[:filters]
    return np.ascontiguousarray(sums.transpose(0, 3, 1, 2))
