"""A layer of a layerwise network in one pass: patches, contrast, whitening, u, activation, pooling.

Only a few dozen positions are in hand at a time, so nothing but the pooled maps leaves the cache.
It releases the GIL, and a picture's result doesn't depend on its batch, so threads share pictures.
"""

from typing import NamedTuple

import numpy as np

from convcp.kernels.cpu.blocks import COLUMNS, ROWS, add_outer, no_sums, spaced, store_rows
from convcp.kernels.cpu.compiling import inline, kernel
from convcp.kernels.cpu.layout import GROUP, round_up
from convcp.kernels.cpu.memory import aligned_zeros
from convcp.kernels.cpu.simd import (
    item,
    load,
    maximum,
    multiply_add,
    splat,
    store,
    total,
)

POSITIONS = 6 * ROWS
WINNER, RECTIFIED, IDENTITY = range(3)


class Axis(NamedTuple):
    """Position i adds to the cells from `first[i]` to before `last[i]`, by `weights[cell, i]`."""

    first: np.ndarray
    last: np.ndarray
    weights: np.ndarray


class Layer(NamedTuple):
    kernel: tuple[int, int]
    stride: tuple[int, int]
    contrast_floor: float  # 0 leaves the contrast alone
    mean: np.ndarray  # of the patches, padded to whole groups
    whitening: np.ndarray  # a table from taps to components, or an empty one
    n_components: int
    filters: np.ndarray  # a table from components to filters
    n_filters: int
    activation: int
    threshold: float
    takes_maximum: bool
    rows: Axis
    columns: Axis


def table_of(matrix: np.ndarray) -> np.ndarray:
    """(output, input) as (tile, input, output in the tile), padded with zeros."""
    tiles = np.pad(matrix, ((0, -len(matrix) % COLUMNS), (0, 0))).reshape(
        -1, COLUMNS, matrix.shape[1]
    )
    table = aligned_zeros((len(tiles), matrix.shape[1], COLUMNS), np.float32)
    table[...] = tiles.transpose(0, 2, 1)
    return table


def axis_of(weights: np.ndarray) -> Axis:
    used = weights > 0
    return Axis(used.argmax(axis=0), len(used) - used[::-1].argmax(axis=0), weights)


@inline
def _product(x: np.ndarray, count: int, table: np.ndarray, out: np.ndarray) -> None:
    pitch, out_pitch, inputs = x.shape[1], out.shape[1], table.shape[1]
    for tile in range(len(table)):
        for p in range(0, count, ROWS):
            starts, sums = spaced(p * pitch, pitch, ROWS), no_sums(ROWS, COLUMNS)
            for i in range(inputs):
                sums = add_outer(
                    sums, x, starts, i, load(table, (tile * inputs + i) * COLUMNS, COLUMNS)
                )
            store_rows(out, p * out_pitch + tile * COLUMNS, out_pitch, sums)


@inline
def _squared_length(values: np.ndarray, start: int, count: int) -> float:
    """Of `count` values that zeros follow, up to a whole group."""
    sums = splat(np.float32(0), GROUP)
    for at in range(start, start + count, GROUP):
        group = load(values, at, GROUP)
        sums = multiply_add(group, group, sums)
    return total(sums)


@inline
def _normalise(patches: np.ndarray, start: int, taps: int, floor: float, used: np.ndarray) -> None:
    """(patch − its mean) / √(its variance + floor). `used` is 1 on the taps and 0 after them."""
    sums = splat(np.float32(0), GROUP)
    for i in range(0, taps, GROUP):
        sums = sums + load(patches, start + i, GROUP)
    mean = splat(-total(sums) / np.float32(taps), GROUP)
    for i in range(0, taps, GROUP):
        centred = multiply_add(mean, load(used, i, GROUP), load(patches, start + i, GROUP))
        store(patches, start + i, centred)
    variance = _squared_length(patches, start, taps) / np.float32(taps)
    gain = splat(np.float32(1) / np.sqrt(variance + np.float32(floor)), GROUP)
    for at in range(start, start + taps, GROUP):
        store(patches, at, load(patches, at, GROUP) * gain)


@inline
def _gather(
    frames: np.ndarray,
    origin: int,
    first: int,
    count: int,
    layer: Layer,
    used: np.ndarray,
    patches: np.ndarray,
) -> None:
    """Copy, normalise and centre the patches of `count` positions, as (row, column, channel)."""
    channels, out_width = frames.shape[3], len(layer.columns.first)
    line, run = frames.shape[2] * channels, layer.kernel[1] * channels
    taps, mean = layer.kernel[0] * run, layer.mean
    for p in range(count):
        y, x = divmod(first + p, out_width)
        corner = origin + y * layer.stride[0] * line + x * layer.stride[1] * channels
        start = p * patches.shape[1]
        for row in range(layer.kernel[0]):
            for i in range(0, run, GROUP):  # what this copies too much is overwritten next
                store(patches, start + row * run + i, load(frames, corner + row * line + i, GROUP))
        store(patches, start + taps, splat(np.float32(0), GROUP))
        if layer.contrast_floor:
            _normalise(patches, start, taps, layer.contrast_floor, used)
        for i in range(0, taps, GROUP):
            store(patches, start + i, load(patches, start + i, GROUP) - load(mean, i, GROUP))


@inline
def _activate_and_pool(
    u: np.ndarray, components: np.ndarray, first: int, count: int, layer: Layer, maps: np.ndarray
) -> None:
    rows, columns, width = layer.rows, layer.columns, u.shape[1]
    for p in range(count):
        if layer.activation == RECTIFIED:
            power = _squared_length(components, p * components.shape[1], layer.n_components)
            least = splat(
                np.float32(layer.threshold * np.sqrt(power / layer.n_components)), COLUMNS
            )
            for at in range(p * width, (p + 1) * width, COLUMNS):
                store(u, at, maximum(load(u, at, COLUMNS) - least, splat(np.float32(0), COLUMNS)))
        elif layer.activation == WINNER:
            best = np.float32(-np.inf)
            for at in range(p * width, p * width + layer.n_filters):
                best = max(best, item(u, at))
            for at in range(p * width, p * width + layer.n_filters):
                store(u, at, item(u, at) == best)

        y, x = divmod(first + p, len(columns.first))
        for cell_y in range(rows.first[y], rows.last[y]):
            for cell_x in range(columns.first[x], columns.last[x]):
                cell = (cell_y * maps.shape[1] + cell_x) * width
                weight = splat(rows.weights[cell_y, y] * columns.weights[cell_x, x], COLUMNS)
                for i in range(0, width, COLUMNS):
                    new, old = load(u, p * width + i, COLUMNS), load(maps, cell + i, COLUMNS)
                    if layer.takes_maximum:
                        store(maps, cell + i, maximum(new, old))
                    else:
                        store(maps, cell + i, multiply_add(weight, new, old))


@kernel
def _run_pictures(frames: np.ndarray, layer: Layer, maps: np.ndarray) -> None:
    taps = layer.kernel[0] * layer.kernel[1] * frames.shape[3]
    used = np.zeros(len(layer.mean), np.float32)
    for tap in range(taps):
        store(used, tap, 1)
    patches = components = np.zeros((POSITIONS, len(layer.mean) + GROUP), np.float32)
    if len(layer.whitening):
        components = np.zeros((POSITIONS, len(layer.whitening) * COLUMNS), np.float32)
    u = np.empty((POSITIONS, maps.shape[3]), np.float32)

    positions = len(layer.rows.first) * len(layer.columns.first)
    for picture in range(len(frames)):
        for first in range(0, positions, POSITIONS):
            count = min(POSITIONS, positions - first)
            _gather(frames, picture * frames[0].size, first, count, layer, used, patches)
            if len(layer.whitening):
                _product(patches, count, layer.whitening, components)
            _product(components, count, layer.filters, u)
            _activate_and_pool(u, components, first, count, layer, maps[picture])


def run_layer(padded: np.ndarray, layer: Layer) -> np.ndarray:
    """From a cropped and padded input to pooled maps, both (picture, row, column, channel)."""
    frames = np.zeros(padded.size + GROUP, np.float32)[: padded.size].reshape(padded.shape)
    frames[...] = padded  # with slack at the end, since patches are read in whole groups
    cells = len(layer.rows.weights), len(layer.columns.weights)
    maps = aligned_zeros((len(frames), *cells, round_up(layer.n_filters, COLUMNS)), np.float32)
    if layer.takes_maximum:
        maps[...] = -np.inf
    _run_pictures(frames, layer, maps)
    return maps[..., : layer.n_filters]
