"""Exact winners from rounded weights.

Rounding the weights to bytes bounds each response from both sides. Filters whose upper bound
reaches the best lower bound are rivals, and only where there are several are they scored in floats.
"""

from typing import Any, NamedTuple

import numpy as np

from convcp.kernels.cpu.compiling import Constant, inline, pasted
from convcp.kernels.cpu.layout import GROUP, round_up
from convcp.kernels.cpu.memory import Buffers
from convcp.kernels.cpu.simd import (
    at_least,
    item,
    largest,
    load,
    lowest_bit,
    multiply_add,
    splat,
    store,
    word_at,
)

# Rows of `bounds`. A weight lies between byte * STEP + LOW and byte * STEP + HIGH.
STEP, LOW, HIGH = range(3)
LOWEST = np.finfo(np.float32).min  # a floor that the padding's −∞ doesn't reach


class Screen(NamedTuple):
    """A thread's notes. A slot is one contest at one position."""

    floors: np.ndarray  # the best lower bound, by slot
    ceilings: np.ndarray  # the best upper bound, by slot and tile
    candidates: np.ndarray  # a bit for each slot and filter
    rivals: np.ndarray
    scores: np.ndarray


@inline
def screen_tile(
    screen: Screen,
    position: int,
    tile: int,
    steps: Any,
    terms: np.float32,
    bounds: np.ndarray,
    biases: np.ndarray,
    width: Constant,
) -> None:
    """Raise a position's floors by one tile of filters, and mark those that could still win.

    `steps` are its responses to the bytes, and `terms` is the sum of its inputs.
    """
    (contests, filters), base, tiles = biases.shape, tile * width, screen.ceilings.shape[1]
    for contest in range(contests):
        slot = position * contests + contest
        bias = load(biases, contest * filters + base, width)
        score = multiply_add(steps, load(bounds, STEP * filters + base, width), bias)
        lower = multiply_add(splat(terms, width), load(bounds, LOW * filters + base, width), score)
        upper = multiply_add(splat(terms, width), load(bounds, HIGH * filters + base, width), score)
        floor = largest(lower)
        floor -= abs(floor) * np.float32(1e-6)  # for the rounding of adding a large bias
        floor = max(floor, item(screen.floors, slot) if tile else LOWEST)
        store(screen.floors, slot, floor)
        store(screen.ceilings, slot * tiles + tile, largest(upper))
        store(
            screen.candidates,
            (slot * tiles * width + base) >> 4,
            at_least(upper, splat(floor, width)),
        )


@inline
def list_rivals(screen: Screen, slot: int, width: int) -> int:
    """Fill `screen.rivals`, and say how many there are."""
    count, tiles = 0, screen.ceilings.shape[1]
    for tile in range(tiles):
        # Nearly every word has no bit or one, so those two take no branch.
        reaches = -np.int64(item(screen.ceilings, slot * tiles + tile) >= item(screen.floors, slot))
        for base in range(tile * width, (tile + 1) * width, 64):
            bits = word_at(screen.candidates, (slot * tiles * width + base) >> 4) & reaches
            bits &= -1 if width >= 64 else (1 << width) - 1
            while True:
                store(screen.rivals, count, base + lowest_bit(bits))
                count += bits != 0
                bits &= bits - 1
                if not bits:
                    break
    return count


@inline
def crown(screen: Screen, count: int, mask: np.ndarray, position: int) -> None:
    """Set the bits of the only rival, or of those that are tied at the best of `screen.scores`."""
    best = item(screen.scores, 0)
    for i in range(1, count):
        best = max(best, item(screen.scores, i))
    for i in range(count):
        winner, wins = item(screen.rivals, i), count == 1 or item(screen.scores, i) == best
        at = (winner >> 4) * mask.shape[1] + position
        store(mask, at, item(mask, at) | np.int64(wins) << (winner & 15))


@inline
def clear(masks: np.ndarray, first: int, count: int) -> None:
    for row in range(masks.shape[0] * masks.shape[1]):
        for position in range(first, first + count):
            store(masks, row * masks.shape[2] + position, 0)


def new_screens(buffers: Buffers, threads: int, slots: int, tiles: int, width: int) -> Screen:
    """With a first axis for the threads."""
    slots, filters = round_up(slots, 32), tiles * width  # no two threads share a cache line
    return Screen(
        buffers.get("floors", (threads, slots), np.float32),
        buffers.get("ceilings", (threads, slots, tiles), np.float32),
        buffers.get("candidates", (threads, slots * filters // GROUP), np.uint16),
        buffers.get("rivals", (threads, filters + GROUP), np.int32),
        buffers.get("scores", (threads, filters), np.float32),
    )


@pasted
def screen_of(screens: Screen, thread: int) -> Screen:
    floors, ceilings, candidates, rivals, scores = screens
    return Screen(
        floors[thread], ceilings[thread], candidates[thread], rivals[thread], scores[thread]
    )
