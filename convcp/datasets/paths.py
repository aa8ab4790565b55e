"""The paths and classes of many pictures, in little memory."""

import os
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

Rows = slice | np.ndarray


@dataclass(frozen=True, eq=False)
class Paths:
    """Names below a folder, end to end in one buffer. As objects ImageNet's would take 0.5 GB."""

    folder: Path
    text: bytearray
    spans: np.ndarray  # (name, 2): where each begins and ends in `text`

    @classmethod
    def of(cls, folder: Path, names: Iterable[str]) -> "Paths":
        text, bounds = bytearray(), array("q", [0])
        for name in names:
            text += os.fsencode(name)
            bounds.append(len(text))
        at = np.frombuffer(bounds, np.int64)
        return cls(folder, text, np.lib.stride_tricks.as_strided(at, (len(at) - 1, 2), (8, 8)))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: Rows) -> "Paths":
        return replace(self, spans=self.spans[rows])

    def joined(self, ending: bytes) -> bytearray:
        """The names, each followed by `ending`."""
        text = bytearray()
        for begin, end in self.spans:
            text += self.text[begin:end] + ending
        return text

    def path(self, row: int) -> Path:
        begin, end = self.spans[row]
        return self.folder / os.fsdecode(bytes(self.text[begin:end]))


class Listing(NamedTuple):
    """One part of a set, as a folder or a list file gives it."""

    paths: Paths
    labels: np.ndarray  # int32 places in `classes`
    classes: tuple[str, ...]  # as they came; empty without labels
    source: str  # for messages
    unlabelled_because: str
