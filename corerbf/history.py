"""A record of training, for `corerbf.plots`."""

from typing import NamedTuple

import numpy as np


class Snapshot(NamedTuple):
    """The units after an epoch's pruning, in the data's own coordinates."""

    ids: np.ndarray  # a unit keeps its id for life
    centers: np.ndarray
    widths: np.ndarray
    relevance: np.ndarray  # NaN before a unit has been judged


class History(list[Snapshot]):
    """`history[e]` holds the units after epoch e, and `history[0]` those at the start."""

    @property
    def n_units(self) -> np.ndarray:
        return np.array([len(snapshot.ids) for snapshot in self])

    def per_unit(self, name: str) -> np.ndarray:
        """`"widths"` or `"relevance"` as epochs × units; NaN outside a unit's life."""
        ids = np.unique(np.concatenate([snapshot.ids for snapshot in self]))
        table = np.full((len(self), len(ids)), np.nan)
        for row, snapshot in zip(table, self, strict=True):
            row[ids.searchsorted(snapshot.ids)] = getattr(snapshot, name)
        return table
