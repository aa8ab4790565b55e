"""Winners-share-all, and the max-pooling of winner masks."""

import numpy as np

from convcp.kernels.cpu.compiling import inline
from convcp.kernels.cpu.layout import GROUP
from convcp.kernels.cpu.simd import (
    at_least,
    bit_count,
    count_bits,
    item,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
)
from convcp.kernels.cpu.threads import Team, parallel_kernel, share

# For each byte, the numbers of its set bits and how many there are.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SET_BITS = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.int32)
_BIT_COUNTS = _BITS.sum(axis=1).astype(np.int32)


@inline
def _list_bits(word: int, first: int, listed: np.ndarray, count: int) -> int:
    """Append `first` plus the number of each of 16 bits that is set."""
    for shift in (0, 8):
        byte = (word >> shift) & 255
        store(listed, count, load(_SET_BITS, byte * 8, 8) + splat(np.int32(first + shift), 8))
        count += item(_BIT_COUNTS, byte)
    return count


@inline
def _pool_picture(
    masks: np.ndarray,
    picture: int,
    first_channels: np.ndarray,
    window: tuple[int, int, int, int],
    shape: tuple[int, int, int],
    starts: np.ndarray,
    entries: np.ndarray,
    cells: np.ndarray,
    columns: np.ndarray,
) -> None:
    window_y, window_x, stride_y, stride_x = window
    channels, out_height, out_width = shape
    groups, _, height, width = masks.shape
    count = 0
    for out_y in range(out_height):
        for group in range(groups):
            top = out_y * stride_y
            for x in range(width):
                store(columns, x, 0)
            for y in range(top, min(top + window_y, height)):
                row = ((group * masks.shape[1] + picture) * height + y) * width
                for x in range(width):
                    store(columns, x, item(columns, x) | item(masks, row + x))
            for out_x in range(out_width):
                bits = np.uint16(0)
                for x in range(out_x * stride_x, out_x * stride_x + window_x):
                    bits |= item(columns, x)
                store(cells, (out_y * out_width + out_x) * groups + group, bits)

        for out_x in range(out_width):
            cell = out_y * out_width + out_x
            store(starts, cell, count)
            for group in range(groups):
                word = np.int64(item(cells, cell * groups + group))
                first = cell * channels + item(first_channels, group)
                count = _list_bits(word, first, entries, count)
    starts[out_height * out_width] = count


@parallel_kernel
def pool_winners(
    team: Team,
    masks: np.ndarray,
    first_channels: np.ndarray,
    window: tuple[int, int, int, int],
    shape: tuple[int, int, int],
    starts: np.ndarray,
    entries: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Max-pool (group, picture, row, column) masks, which is to OR them, into binary maps."""
    columns = np.zeros(masks.shape[3] + window[1] + window[3], np.uint16)
    for picture in share(team, len(starts)):
        _pool_picture(
            masks, picture, first_channels, window, shape,
            starts[picture], entries[picture], cells[picture], columns,
        )  # fmt: skip


@inline
def _reaching(u: np.ndarray, at: int, filters: int, threshold: np.float32) -> np.int64:
    """A bit for each of 16 responses. Those past the last filter have none."""
    bits = at_least(load(u, at, GROUP), splat(threshold, GROUP))
    return np.int64(bits) & (1 << min(filters, GROUP)) - 1


@inline
def _threshold(u: np.ndarray, filters: int, k: int) -> np.float32:
    """One that at least k responses reach, and if a few halvings find it, not many more."""
    lows = highs = load(u, 0, GROUP)
    for at in range(GROUP, filters, GROUP):
        lows, highs = minimum(lows, load(u, at, GROUP)), maximum(highs, load(u, at, GROUP))
    low, high = smallest(lows), largest(highs)
    if k <= GROUP and filters % GROUP == 0:
        low = smallest(highs)
    reached = filters
    for _ in range(20):
        if reached <= (k + k // 8 + GROUP) // GROUP * GROUP:
            break
        trial, count = np.float32(0.5) * (low + high), 0
        for first in range(0, filters, GROUP):
            count += bit_count(_reaching(u, first, filters - first, trial))
        low, high, reached = (trial, high, count) if count >= k else (low, trial, reached)
    return low


@inline
def _rank_row(
    u: np.ndarray, filters: int, k: int, unit: float, top: np.ndarray, places: np.ndarray
) -> None:
    """Replace u by ranks 1 ... k times `unit`. Counting, unlike sorting, vectorises."""
    threshold, kept, zero = _threshold(u, filters, k), 0, splat(np.float32(0), GROUP)
    for first in range(0, filters, GROUP):
        kept = _list_bits(_reaching(u, first, filters - first, threshold), first, places, kept)
    for i in range(kept):
        store(top, i, item(u, item(places, i)))
    for at in range(0, filters, GROUP):
        store(u, at, zero)

    for first in range(0, kept, GROUP):
        own, last, ahead = load(top, first, GROUP), min(first + GROUP, kept), zero
        for j in range(first):  # of two that are tied, the later ranks higher
            ahead = count_bits(ahead, np.uint16(~at_least(own, splat(item(top, j), GROUP))))
        for j in range(first, last):
            other, earlier = splat(item(top, j), GROUP), np.uint16((1 << j - first) - 1)
            ahead = count_bits(
                ahead, np.uint16(~at_least(own, other) | at_least(other, own) & earlier)
            )
        for j in range(last, kept):
            ahead = count_bits(ahead, at_least(splat(item(top, j), GROUP), own))
        ranks = maximum(splat(np.float32(k), GROUP) - ahead, zero)
        store(top, len(top) - GROUP, ranks * splat(np.float32(unit), GROUP))
        for i in range(first, last):
            store(u, item(places, i), item(top, len(top) - GROUP + i - first))


@parallel_kernel
def share_ranks(team: Team, responses: np.ndarray, filters: int, k: int, unit: float) -> None:
    """Winners-share-all with k > 1, in place on (position, padded filter) responses."""
    top, places = np.empty(filters + 2 * GROUP, np.float32), np.empty(filters + GROUP, np.int32)
    for position in share(team, len(responses)):
        _rank_row(responses[position], filters, k, unit, top, places)
