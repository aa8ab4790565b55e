"""What a running experiment is told, and how it records what it finds."""

import datetime
import io
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import joblib
import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from convcp.devices import describe_gpu
from convcp.files import write_atomically
from experiments.framework.catalogue import is_full_size
from experiments.framework.hardware import describe_cpu
from experiments.framework.owned import PROGRAM, write_owned
from experiments.framework.results import (
    FIGURE_DPI,
    WORK_FOLDER,
    Finding,
    Row,
    SavedFigure,
    figure_path,
    updating_results,
)
from experiments.framework.selection import choose
from experiments.published import PUBLISHED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOT_MEASURED_YET = "not part of any run at this scale so far"

Named = TypeVar("Named", SavedFigure, Finding)
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Context:
    """One run of one experiment. What it records is on disk at once, and outlasts a failure."""

    name: str
    out: Path
    scale: str = "quick"
    seed: int = 0
    gpu: int = -1
    typed_methods: Sequence[str] = ()
    typed_datasets: Sequence[str] = ()
    imagenet: Path | None = None
    jobs: int = 1
    rules: Sequence[str] = ()  # as --rule takes them
    # Those that the experiment declares.
    methods: Sequence[str] = ()
    datasets: Sequence[str] = ()

    @property
    def work(self) -> Path:
        """Shared by all experiments and scales. `experiments.trained` locks the entries in it."""
        folder = self.out / WORK_FOLDER
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def command(self) -> str:
        """The command that repeats this run."""
        words = [PROGRAM, self.name, "--scale", self.scale, "--seed", str(self.seed)]
        for flag, typed in (("--method", self.typed_methods), ("--dataset", self.typed_datasets)):
            words += [word for text in typed for word in (flag, text)]
        words += [word for rule in self.rules for word in ("--rule", self.shown(rule))]
        if self.imagenet and "ImageNet" in choose(self.datasets, self.typed_datasets):
            words += ["--imagenet", self.imagenet.name]  # Results are shared; paths are private.
        return shlex.join(words + (["--gpu", str(self.gpu)] if self.gpu >= 0 else []))

    @staticmethod
    def shown(rule: str) -> str:
        """Without a file's folder, since results are shared."""
        return Path(rule).name

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """The function of each item, in order, computed in up to --jobs processes.

        joblib divides the cores among them. No result depends on that.
        """
        calls = [joblib.delayed(function)(item) for item in items]
        jobs = max(1, min(self.jobs, len(calls)))
        results = joblib.Parallel(jobs, return_as="generator")(calls)
        return list(tqdm(results, f"{jobs} at a time", len(calls), unit="run", disable=jobs == 1))

    def seeds(self, count: int) -> list[int]:
        return list(range(self.seed, self.seed + count))

    def wants(self, method: str | None = None, dataset: str | None = None) -> bool:
        """Whether --method and --dataset leave this row, column or cell in the run."""
        return _is_chosen(method, self.methods, self.typed_methods) and _is_chosen(
            dataset, self.datasets, self.typed_datasets
        )

    def published(self, experiment: str, method: str, dataset: str, metric: str) -> float:
        """To say where a finished run stands against it. No run may depend on it."""
        return PUBLISHED[experiment][method, dataset, metric].value

    def measured(
        self,
        method: str,
        dataset: str,
        metric: str,
        values: ArrayLike,
        *,
        protocol: str,
        comparable: bool,
        seeds: Sequence[int] | None = None,
        footnote: str | None = None,
    ) -> None:
        """Record a cell from its value in each run: their mean, and their standard deviation.

        `comparable` says that data and schedule are the published ones. `seeds` defaults to
        `self.seeds(len(values))`. A `footnote` goes wherever the table goes.
        """
        runs = np.atleast_1d(np.asarray(values, float))
        if runs.ndim != 1 or runs.size == 0 or not np.isfinite(runs).all():
            raise ValueError(f"{method} on {dataset}: expected a finite value per run, not {runs}")
        row = replace(
            empty := self._empty_row(method, dataset, metric),
            footnote=" ".join(filter(None, (empty.footnote, footnote))) or None,
            measured=float(runs.mean()),
            spread=float(runs.std(ddof=1)) if len(runs) > 1 else None,
            runs=len(runs),
            protocol=protocol,
            comparable=bool(comparable) and is_full_size(self.name, self.scale) and not self.rules,
            values=runs.tolist(),
            seeds=self.seeds(len(runs)) if seeds is None else [int(seed) for seed in seeds],
            command=self.command,
            hardware=describe_cpu() + (f", {describe_gpu(self.gpu)}" if self.gpu >= 0 else ""),
            date=datetime.date.today().isoformat(),
        )
        self._add_row(row)

    def not_run(self, method: str, dataset: str, metric: str, reason: str) -> None:
        """Record why a cell is empty. An earlier run's measurement of it stays."""
        self._add_row(replace(self._empty_row(method, dataset, metric), reason=reason))

    def figure(self, figure: "Figure", caption: str, name: str = "") -> None:
        """Save a matplotlib figure as PNG and PDF. Names tell an experiment's figures apart."""
        if not re.fullmatch(r"[\w.-]*", name):
            raise ValueError(f"a figure's name becomes part of a file name, and {name!r} can't")
        saved = SavedFigure(self.scale, name, caption, self.command)
        files = {"png": io.BytesIO(), "pdf": io.BytesIO()}
        save = partial(figure.savefig, dpi=FIGURE_DPI, bbox_inches="tight")
        for extension, file in files.items():
            save(file, format=extension, metadata={"Author": PROGRAM})
        with updating_results(self.out, self.name) as results:
            figures = _with(results.figures, saved)
            write = write_atomically if len(figures) == len(results.figures) else write_owned
            for extension, file in files.items():
                write(figure_path(self.out, self.name, saved, extension), file.getvalue())
            results.figures = figures

    def finding(self, text: str, name: str = "") -> None:
        """Record a sentence to stand above the table, such as a verdict. Names tell them apart."""
        with updating_results(self.out, self.name) as results:
            results.findings = _with(results.findings, Finding(self.scale, name, text))

    @contextmanager
    def recording(self, title: str, description: str) -> Iterator[None]:
        """Frames a run. Each published cell gets a row first, so that none goes missing."""
        with updating_results(self.out, self.name) as results:
            results.title, results.description = title, description
            # This stays if the process is killed.
            results.failures[self.scale] = "it is still running, or was killed"
            for cell in PUBLISHED.get(self.name, {}):
                if results.find_row(self.scale, cell) is None:
                    results.add_row(replace(self._empty_row(*cell), reason=NOT_MEASURED_YET))
        yield
        with updating_results(self.out, self.name) as results:
            results.failures.pop(self.scale, None)

    def _empty_row(self, method: str, dataset: str, metric: str) -> Row:
        row = Row(method=method, dataset=dataset, metric=metric, scale=self.scale)
        if published := PUBLISHED.get(self.name, {}).get(row.cell):
            value, spread, footnote = published
            return replace(row, published=value, published_spread=spread, footnote=footnote)
        return row

    def _add_row(self, row: Row) -> None:
        with updating_results(self.out, self.name) as results:
            results.add_row(row)
            # The declared order, then that of appearance.
            methods = [*self.methods, *(each.method for each in results.rows)]
            datasets = [*self.datasets, *(each.dataset for each in results.rows)]
            results.rows.sort(
                key=lambda each: (methods.index(each.method), datasets.index(each.dataset))
            )


def _is_chosen(name: str | None, declared: Sequence[str], typed: Sequence[str]) -> bool:
    if name is not None and name not in declared:
        raise ValueError(f"{name!r} is not among those that the Experiment declares: {declared}")
    return name is None or name in choose(declared, typed)


def _with(items: list[Named], new: Named) -> list[Named]:
    """The list with `new` in place of the item of the same scale and name, or else at its end."""
    return list({(item.scale, item.name): item for item in items + [new]}.values())
