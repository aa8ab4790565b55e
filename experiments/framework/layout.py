"""An experiment's results at one scale, arranged for reading. Terminal and page share this."""

from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase
from typing import NamedTuple, TypeVar

from experiments.framework.catalogue import SCALES, is_full_size
from experiments.framework.results import Finding, Results, Row, SavedFigure

REDUCED_SIZE = (
    "Bundled data and a short schedule. These numbers are not comparable with published ones."
)
INCOMPARABLE = "†"
INCOMPARABLE_NOTE = f"{INCOMPARABLE} Not the published schedule or data, so not comparable."

Item = TypeVar("Item", Row, SavedFigure, Finding)


class Column(NamedTuple):
    dataset: str
    metric: str
    has_published: bool


@dataclass(frozen=True)
class Block:
    results: Results
    scale: str
    fallback: str | None = None  # a smaller scale, for what this one lacks

    def _chosen(self, items: list[Item]) -> list[Item]:
        """Of two with the same name, the later is to be shown."""
        return [each for s in (self.fallback, self.scale) for each in items if each.scale == s]

    @cached_property
    def rows(self) -> list[Row]:
        rows: dict[tuple[str, str, str], Row] = {}
        for row in self._chosen(self.results.rows):
            old = rows.get(row.cell)
            if old is None or old.measured is None or row.measured is not None:
                rows[row.cell] = row
        return [row for row in self.results.rows if rows.get(row.cell) is row]

    @property
    def measured_rows(self) -> list[Row]:
        return [row for row in self.rows if row.measured is not None]

    @property
    def figures(self) -> list[SavedFigure]:
        return list({each.name: each for each in self._chosen(self.results.figures)}.values())

    @property
    def findings(self) -> list[str]:
        return list({each.name: each.text for each in self._chosen(self.results.findings)}.values())

    @property
    def failure(self) -> str | None:
        return self.results.failures.get(self.scale)

    @property
    def is_reduced(self) -> bool:
        return not is_full_size(self.results.name, self.scale)

    @property
    def caveat(self) -> str | None:
        return REDUCED_SIZE if self.is_reduced and self.measured_rows else None

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(row.method for row in self.rows))

    @cached_property
    def columns(self) -> list[Column]:
        """In order of appearance, with each data set's columns side by side."""
        datasets = list(dict.fromkeys(row.dataset for row in self.rows))
        heads = dict.fromkeys((row.dataset, row.metric) for row in self.rows)
        published = {(row.dataset, row.metric) for row in self.rows if row.published is not None}
        ordered = sorted(heads, key=lambda head: datasets.index(head[0]))
        return [Column(*head, has_published=head in published) for head in ordered]

    @cached_property
    def notes(self) -> dict[str, str]:
        """Each footnote, and each reason for an empty cell, with its letter."""
        texts = (text for row in self.rows for text in (row.footnote, reason_text(row)) if text)
        return {text: _letters(index) for index, text in enumerate(dict.fromkeys(texts))}

    def row(self, method: str, column: Column) -> Row | None:
        cell = (method, column.dataset, column.metric)
        return next((row for row in self.rows if row.cell == cell), None)

    @property
    def is_superseded(self) -> bool:
        """Whether larger scales have measured and drawn everything that this one has."""
        larger = [Block(self.results, scale) for scale in SCALES[SCALES.index(self.scale) + 1 :]]
        theirs = set().union(*(block._contents for block in larger))
        return bool(theirs) and self._contents <= theirs and not self.failure

    @property
    def _contents(self) -> set[object]:
        return {row.cell for row in self.measured_rows} | {each.name for each in self.figures}


def _letters(index: int) -> str:
    """a … z, aa, ab, …: a raised digit after a number would read as a power."""
    return (_letters(index // 26 - 1) if index >= 26 else "") + ascii_lowercase[index % 26]


def blocks_of(results: Results) -> list[Block]:
    """A block for each scale that was run, the largest first."""
    blocks = (Block(results, scale) for scale in reversed(SCALES))
    return [each for each in blocks if each.rows or each.figures or each.findings or each.failure]


def is_incomparable(row: Row) -> bool:
    return row.measured is not None and row.published is not None and not row.comparable


def reason_text(row: Row) -> str | None:
    return row.reason and f"Not run: {row.reason.rstrip('.')}."


def number_text(value: float, spread: float | None, metric: str) -> str:
    numbers = (value,) if spread is None else (value, spread)
    if "%" in metric:
        return " ± ".join(f"{number:.2f}" for number in numbers)
    return " ± ".join(f"{x:.2g}" if abs(x) < 1 else f"{round(x, 2):,.12g}" for x in numbers)


def cell_text(row: Row | None, notes: dict[str, str], bold: str, raised: str) -> str:
    """The measured number, and the published one in brackets. The markup has %s for its text."""
    if row is None:
        return ""

    def mark(note: str | None) -> str:
        return raised % notes[note] if note in notes else ""

    if row.measured is None:
        measured = "not run" + mark(reason_text(row))
    else:
        measured = bold % number_text(row.measured, row.spread, row.metric)
        measured += INCOMPARABLE * is_incomparable(row)
    if row.published is None:
        return measured + mark(row.footnote)
    published = number_text(row.published, row.published_spread, row.metric)
    return f"{measured} ({published}{mark(row.footnote)})"


def seeds_text(seeds: list[int]) -> str:
    if len(seeds) > 3 and seeds == list(range(seeds[0], seeds[0] + len(seeds))):
        return f"{seeds[0]}–{seeds[-1]}"
    return ", ".join(map(str, seeds))
