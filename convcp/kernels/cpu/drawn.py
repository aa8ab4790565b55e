"""Patches drawn at random: copying them, and finding the filters that win them."""

import numpy as np

from convcp.kernels.cpu.compiling import kernel

STRIPES = 64  # running maxima; a single one would not vectorise


@kernel
def gather(view: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """out[p] = view[picture, row, column], with those three in `places[:, p]`."""
    _, channels, height, width = out.shape
    for p in range(len(out)):
        patch, target = view[places[0, p], places[1, p], places[2, p]], out[p]
        for y in range(height):
            for x in range(width):
                for channel in range(channels):
                    target[channel, y, x] = patch[channel, y, x]


@kernel
def add_to_winners(
    u: np.ndarray, b: np.ndarray, patches: np.ndarray, sums: np.ndarray, wins: np.ndarray
) -> None:
    """`winner_takes_all`: each filter tied at the maximum of u + b gets the patch, and a win."""
    tops = np.empty(min(STRIPES, len(b)), np.float32)
    for p in range(len(u)):
        tops.fill(-np.inf)
        for start in range(0, len(b), STRIPES):
            scores, bias = u[p, start : start + STRIPES], b[start : start + STRIPES]
            for i in range(len(bias)):
                tops[i] = max(tops[i], scores[i] + bias[i])
        top = tops[0]
        for value in tops:
            top = max(top, value)
        for stripe in range(len(tops)):
            if tops[stripe] == top:
                for winner in range(stripe, len(b), STRIPES):
                    if u[p, winner] + b[winner] == top:
                        wins[winner] += 1
                        total, patch = sums[winner], patches[p]
                        for i in range(len(patch)):
                            total[i] += patch[i]
