"""A trial's measurements, and the table of them all."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tabulate import tabulate

from surveyed.cases import Trial, Yardstick
from surveyed.timing import Cost, Timer

NEAR_A_LIMIT = 3  # times the limit, which counts as level with a peer
HEADERS = ("Case", "Input", "Ours", "Cores", "MB", "Peer", "× peer", "Limit", "× limit")


class Comparison(NamedTuple):
    text: str = ""
    ratio: float | None = None
    level: float = 1  # the ratio from which it is a gap

    @property
    def gap(self) -> float:
        return (self.ratio or 0) / self.level

    def cells(self) -> tuple[str, str]:
        if self.ratio is None:
            return self.text, ""
        ratio = f"{self.ratio:.{2 if self.ratio < 10 else 0}f}"
        return self.text, f"**{ratio}**" if self.gap > 1 else ratio


class Row(NamedTuple):
    name: str
    input: str
    ours: Cost
    peer: Comparison
    limit: Comparison

    def cells(self) -> tuple[str, ...]:
        seconds, cores, megabytes = self.ours
        ours = _duration(seconds), f"{cores:.1f}", "" if megabytes is None else f"{megabytes:.0f}"
        return self.name, self.input, *ours, *self.peer.cells(), *self.limit.cells()


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def _compare(ours: Cost, parts: Iterable[Yardstick], timer: Timer, level: float) -> Comparison:
    if not (parts := list(parts)):
        return Comparison()
    name = " + ".join(dict.fromkeys(part.name for part in parts))
    try:
        for part in parts:
            part.prepare()
        seconds = sum(timer.cost(part.work).seconds * part.times for part in parts)
    except ModuleNotFoundError as error:
        return Comparison(f"{name}: missing, needs {str(error.name).partition('.')[0]}")
    return Comparison(f"{name}: {_duration(seconds)}", ours.seconds / seconds, level)


def row_of(name: str, label: str, trial: Trial, timer: Timer) -> Row:
    if trial.warm_up:
        timer.cost(trial.warm_up)
    ours = timer.cost(trial.ours)
    peer = _compare(ours, trial.peer, timer, 1)
    limit = _compare(ours, trial.limit, timer, NEAR_A_LIMIT)
    return Row(
        name, ", ".join(filter(None, (trial.label or label, trial.detail))), ours, peer, limit
    )


def table(rows: Sequence[Row]) -> str:
    """The worst gap first."""
    cells = [row.cells() for row in sorted(rows, key=lambda r: -max(r.peer.gap, r.limit.gap))]
    return tabulate(cells, HEADERS, "github", disable_numparse=True)
