"""NAME.json: what all runs of one experiment have found, at every scale."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path

from cattrs import BaseValidationError
from cattrs.preconf.json import make_converter
from filelock import FileLock

from convcp.errors import InputError
from convcp.files import write_atomically

FORMAT_VERSION = 1
WORK_FOLDER = "work"
FIGURE_DPI = 160
ERROR = "test error (%)"  # the metric of most tables

# A field that we don't know would be lost when the file is written again.
_JSON = make_converter(forbid_extra_keys=True)


@dataclass(frozen=True, kw_only=True)
class Row:
    """One cell of a table at one scale. If it wasn't run, `reason` says why."""

    method: str
    dataset: str
    metric: str
    scale: str
    published: float | None = None
    published_spread: float | None = None
    footnote: str | None = None
    measured: float | None = None
    spread: float | None = None
    runs: int = 0
    protocol: str | None = None
    comparable: bool = False
    reason: str | None = None
    values: list[float] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)
    command: str | None = None
    hardware: str | None = None
    date: str | None = None

    @property
    def cell(self) -> tuple[str, str, str]:
        return self.method, self.dataset, self.metric


@dataclass(frozen=True)
class SavedFigure:
    scale: str
    name: str
    caption: str
    command: str


@dataclass(frozen=True)
class Finding:
    scale: str
    name: str
    text: str


@dataclass
class Results:
    name: str
    title: str
    description: str = ""
    rows: list[Row] = field(default_factory=list)
    figures: list[SavedFigure] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # By scale: why the last run didn't finish.
    failures: dict[str, str] = field(default_factory=dict)
    # Measurements whose cell a later run measured differently. They may have cost hours.
    replaced_rows: list[Row] = field(default_factory=list)

    def find_row(self, scale: str, cell: tuple[str, str, str]) -> Row | None:
        return next((row for row in self.rows if (row.scale, row.cell) == (scale, cell)), None)

    def add_row(self, row: Row) -> None:
        old = self.find_row(row.scale, row.cell)
        if old is None:
            self.rows.append(row)
            return
        if old.measured is not None:
            if row.measured is None:
                return
            if (old.values, old.seeds, old.protocol) != (row.values, row.seeds, row.protocol):
                self.replaced_rows.append(old)
        self.rows[self.rows.index(old)] = row


def figure_path(out: Path, experiment: str, figure: SavedFigure, extension: str) -> Path:
    stem = "_".join(filter(None, (experiment, figure.name, figure.scale)))
    return out / f"{stem}.{extension}"


def read_results(out: Path, name: str) -> Results | None:
    path = out / f"{name}.json"
    remedy = "move it away, or choose another --out"
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        version = stored["version"]
        if version == FORMAT_VERSION:
            # The defaults are for a new record. A file that lacks a part is damaged.
            parts = {part.name: stored[part.name] for part in fields(Results)}
            return _JSON.structure(parts | {"name": name}, Results)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError, BaseValidationError) as error:
        raise InputError(f"{path} is damaged or is not a file of results; {remedy}") from error
    raise InputError(f"{path} has format version {version!r}, not {FORMAT_VERSION}; {remedy}")


@contextmanager
def updating_results(out: Path, name: str) -> Iterator[Results]:
    """Read, change and write NAME.json, while other runs into the same folder wait."""
    with folder_lock(out):
        results = read_results(out, name) or Results(name, title=name)
        yield results
        write_results(out, results)


def write_results(out: Path, results: Results) -> None:
    stored = {"version": FORMAT_VERSION, **_JSON.unstructure(results)}
    text = json.dumps(stored, indent=1, ensure_ascii=False, allow_nan=False)
    write_atomically(out / f"{results.name}.json", f"{text}\n".encode())


def folder_lock(out: Path) -> FileLock:
    return FileLock(out / WORK_FOLDER / "results.lock")
