"""Winners-share-all and max-pooling, on winner masks and on real values."""

import numpy as np

from convcp.kernels.cpu.compiling import inline
from convcp.kernels.cpu.simd import item, load, splat, store
from convcp.kernels.cpu.threads import Team, parallel_kernel, share

# For each byte, the numbers of its set bits and how many there are.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SET_BITS = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.int32)
_BIT_COUNTS = _BITS.sum(axis=1).astype(np.int32)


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
) -> None:
    window_y, window_x, stride_y, stride_x = window
    channels, out_height, out_width = shape
    groups, _, height, width = masks.shape
    pitch = width + window_x + stride_x
    columns = np.zeros(pitch, np.uint16)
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
                for shift in (0, 8):
                    byte = (word >> shift) & 255
                    numbers = load(_SET_BITS, byte * 8, 8) + splat(np.int32(first + shift), 8)
                    store(entries, count, numbers)
                    count += item(_BIT_COUNTS, byte)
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
    for picture in share(team, len(starts)):
        _pool_picture(
            masks, picture, first_channels, window, shape,
            starts[picture], entries[picture], cells[picture],
        )  # fmt: skip


@inline
def _rank_row(u: np.ndarray, k: int, keys: np.ndarray, top: np.ndarray, places: np.ndarray) -> None:
    """Replace u by ranks 1 ... k of unit length. Counting, unlike sorting, vectorises."""
    filters = len(keys)
    for i in range(filters):
        # Integers in the floats' order. Adding zero makes -0.0 tie with 0.0.
        bits = np.float32(item(u, i) + np.float32(0)).view(np.int32)
        store(keys, i, bits ^ ((bits >> 31) & 0x7FFFFFFF))

    threshold = -(1 << 31)
    reached = filters
    for bit in range(31, -1, -1):  # bisect for the k-th largest key
        trial = np.int32(threshold + (1 << bit))
        count = np.int32(0)
        for i in range(filters):
            count = np.int32(count + (item(keys, i) >= trial))
        if count >= k:
            threshold, reached = threshold + (1 << bit), int(count)
            if reached == k:
                break

    kept = 0
    for i in range(filters):
        store(top, kept, item(keys, i))
        store(places, kept, i)
        kept += item(keys, i) >= threshold
        store(u, i, 0)
    length = np.sqrt(k * (k + 1) * (2 * k + 1) / 6)
    for i in range(reached):
        key, own = item(top, i), np.int32(i)
        ahead = np.int32(0)
        for j in range(np.int32(reached)):
            other = item(top, j)
            ahead = np.int32(ahead + ((other > key) | ((other == key) & (np.int32(j) > own))))
        store(u, item(places, i), max(k - ahead, 0) / length)


@parallel_kernel
def share_ranks(team: Team, responses: np.ndarray, filters: int, k: int, threads: int) -> None:
    """Winners-share-all with k > 1, in place on (position, padded filter) responses."""
    positions = len(responses)
    for thread in share(team, threads):
        keys = np.empty(filters, np.int32)
        top, places = np.empty(filters + 1, np.int32), np.empty(filters + 1, np.int32)
        first = positions * thread // threads
        for position in range(first, positions * np.int64(thread + 1) // threads):
            _rank_row(responses[position], k, keys, top, places)
