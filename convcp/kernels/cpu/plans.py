"""Which rows of the byte table to sum for each patch of binary maps.

Neighbouring patches share most of their inputs. So a patch's sums may slide over from its left
neighbour's, adding the rows that enter and taking away those that leave.
"""

import numpy as np

from convcp.kernels.cpu.compiling import inline
from convcp.kernels.cpu.layout import RUN, Geometry, list_taps
from convcp.kernels.cpu.simd import item, splat, store

ROWS_PER_SUM = 512  # as many 7-bit rows as a 16-bit sum can hold

# The columns of a plan for a patch with COUNT inputs on. From taps[FIRST] come the ADDED taps,
# GAP of the table's zero row, and the REMOVED taps. REMOVED is -1 if the sums start from nothing.
FIRST, ADDED, REMOVED, COUNT = range(4)
GAP = 3  # rows are summed in fours
SLACK = 2 * RUN  # a plan takes at most this much more than a patch has taps
ENTERING, LEAVING = 0, 1


@inline
def list_changes(
    starts: np.ndarray,
    entries: np.ndarray,
    g: Geometry,
    present: np.ndarray,
    change_starts: np.ndarray,
    changes: np.ndarray,
) -> None:
    """Two sparse maps of one picture: the entries that the cell to the left lacks, and those that
    the cell to the right lacks. `present` is zeros, two cells longer than the picture.
    """
    for i in range(starts[-1]):
        store(present, item(entries, i) + g.channels, 1)
    entering = leaving = 0
    for y in range(g.height):
        for x in range(g.width):
            cell = y * g.width + x
            change_starts[ENTERING, cell], change_starts[LEAVING, cell] = entering, leaving
            has_left, has_right = int(x > 0), int(x < g.width - 1)
            for i in range(item(starts, cell), item(starts, cell + 1)):
                entry = item(entries, i)
                store(changes, entering, entry)
                store(changes, LEAVING * changes.shape[1] + leaving, entry)
                entering += 1 - (int(item(present, entry)) & has_left)
                leaving += 1 - (int(item(present, entry + 2 * g.channels)) & has_right)
    change_starts[ENTERING, -1], change_starts[LEAVING, -1] = entering, leaving
    for i in range(starts[-1]):
        store(present, item(entries, i) + g.channels, 0)


@inline
def plan_afresh(
    starts: np.ndarray,
    entries: np.ndarray,
    g: Geometry,
    picture: int,
    out_y: int,
    out_x: int,
    zero_row: int,
    taps: np.ndarray,
    at: int,
) -> tuple[int, int]:
    """List a whole patch. Returns ADDED and REMOVED."""
    # Going to and fro, each patch begins with the rows that the last one left in the L1 cache.
    added = list_taps(starts, entries, g, picture, out_y, out_x, taps, at, out_x % 2 == 1)
    store(taps, at + added, splat(np.int32(zero_row), 4))
    return added, -1


@inline
def plan_slide(
    change_starts: np.ndarray,
    changes: np.ndarray,
    g: Geometry,
    out_y: int,
    out_x: int,
    zero_row: int,
    taps: np.ndarray,
    at: int,
) -> tuple[int, int]:
    """List how a patch differs from its left neighbour. Returns ADDED and REMOVED."""
    zeros = splat(np.int32(zero_row), 4)
    added = list_taps(change_starts, changes, g, ENTERING, out_y, out_x, taps, at, False)
    store(taps, at + added, zeros)
    at += added + GAP
    removed = list_taps(change_starts, changes, g, LEAVING, out_y, out_x - 1, taps, at, True)
    store(taps, at + removed, zeros)
    return added, removed
