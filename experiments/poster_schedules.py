"""Three cells of Table 1 don't match. At which length of training would they?"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from convcp.models.networks import NETWORKS
from convcp.training.runs import Record
from experiments.framework import ERROR, Context, Experiment, run_as_script
from experiments.framework.catalogue import is_full_size
from experiments.framework.claims.poster import TABLE
from experiments.panels import curves
from experiments.setups import CIFAR, MNIST, RUNS, SAMPLE, Setup, seeds_caption

BASELINE, OURS, WIDE = "Baseline", "Ours", "Ours, mnist_cp_l"
COLOURS = {BASELINE: "C0", OURS: "C3", WIDE: "C1"}


@dataclass(frozen=True)
class Column:
    setup: Setup
    times: int  # as long as the setup's training with labels
    methods: tuple[str, ...] = (BASELINE, OURS, WIDE)

    def longer(self, method: str, times: int) -> Setup:
        setup = self.setup
        return replace(
            setup,
            network=NETWORKS["mnist_cp_l"] if method == WIDE else setup.network,
            readout=times * setup.readout,
            backpropagation=times * setup.backpropagation,
        )


_FULL_DATA = {"MNIST": Column(MNIST, 10), "CIFAR-10": Column(CIFAR, 1, (BASELINE,))}
COLUMNS = {
    "quick": {"MNIST": Column(SAMPLE, 1, (BASELINE, OURS))},  # Table 1's own runs
    "laptop": _FULL_DATA,
    "paper": _FULL_DATA,
}


def meeting(records: list[Record], target: float) -> str:
    """When the mean error over the seeds first falls to the target."""
    iterations, errors = np.mean([record["curve"] for record in records], axis=0).T
    if (met := errors <= target).any():
        return f"first meets its published {target:.2f} after {iterations[met][0]:,.0f} iterations"
    return f"never meets its published {target:.2f}, and comes no lower than {errors.min():.2f}"


def _records(context: Context, column: Column, method: str) -> list[Record]:
    setup, seeds = column.longer(method, column.times), context.seeds(RUNS[context.scale])
    is_baseline = method == BASELINE
    records = context.map(
        partial(setup.baseline_result if is_baseline else setup.result, context), seeds
    )
    for times in sorted({1, column.times}):  # the longer run passes through the shorter one
        part = column.longer(method, times)
        protocol = part.baseline_protocol if is_baseline else part.protocol
        length = part.backpropagation if is_baseline else part.readout
        errors = [dict(record["curve"])[length] for record in records]
        metric = ERROR if times == 1 else f"test error after {times} times as long (%)"
        context.measured(method, setup.column, metric, errors, protocol=protocol, comparable=False)
    return records


def _measure(context: Context, dataset: str, column: Column) -> None:
    title, name = column.setup.title, Path(column.setup.data).name
    figure = Figure(figsize=(6, 4), layout="constrained")
    ax = figure.subplots()
    methods = [method for method in column.methods if context.wants(method, dataset)]
    for method in methods:
        records, row = _records(context, column, method), method.partition(",")[0]
        target = context.published(TABLE, row, dataset, ERROR)
        if is_full_size(context.name, context.scale):  # a sample says nothing of the target
            finding = f"On {title}, the mean error of “{method}” {meeting(records, target)}."
            context.finding(finding, f"{name} {method}")
        curves.plot(ax, records, COLOURS[method], method)
        if method == row:
            ax.axhline(target, color=COLOURS[row], linestyle=":", label=f"{row}, as published")
    if len(methods) < len(column.methods):
        return
    curves.label_axes(ax)
    ax.set(title=f"Training with labels on {title}", yscale="log")
    ax.set_yticks([1, 2, 3, 5, 10, 20, 30, 40, 60, 80], minor=False)
    ax.autoscale(axis="y")
    ax.yaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    ax.legend(frameon=False, fontsize="small")
    context.figure(figure, f"Test error on {title}. {seeds_caption(context)}", name)


def run(context: Context, columns: dict[str, Column] | None = None) -> None:
    for dataset, column in (columns or COLUMNS[context.scale]).items():
        _measure(context, dataset, column)


EXPERIMENT = Experiment(
    title="The cells that don't match",
    description="Both baselines and the method's MNIST error differ from the poster's. Here the "
    "MNIST runs train with labels ten times as long as the original's schedule says, also on its "
    "wider network, to see when each meets its published figure. The lengths are read off the test "
    "curves, so they explain the cells and do not replace them.",
    cost={"quick": "12 s", "laptop": "80 min", "paper": "80 min"},
    run=run,
    methods=tuple(COLOURS),
    datasets=tuple(_FULL_DATA),
)

if __name__ == "__main__":
    run_as_script(__file__)
