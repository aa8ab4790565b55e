"""The poster says that its filters are independent of the task. Do they serve unseen classes?"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from experiments.framework import Context, Experiment, run_as_script
from experiments.framework.claims.criteria import KEPT_GAIN, kept_gain
from experiments.framework.claims.poster import FOREIGN, OWN, TASK_ERRORS, UNTRAINED
from experiments.setups import CIFAR, MNIST, PANELS, QUARTER, RUNS, Setup
from experiments.trained import descended_readout, trained_stack

HALVES = (range(5), range(5, 10))
COLOURS = {OWN: "C3", FOREIGN: "C1", UNTRAINED: "0.45"}
SETUPS = {
    "quick": {"MNIST": replace(PANELS["quick"].sweep, competitive=500, readout=500)},
    "laptop": {"MNIST": MNIST, "CIFAR-10": QUARTER},
    "paper": {"MNIST": MNIST, "CIFAR-10": CIFAR},
}


def _errors(context: Context, setup: Setup, seed: int) -> list[list[float]]:
    """By task, then by method."""
    whole = setup.job(context, seed)
    jobs = [replace(whole, data=whole.data.subset(labels=list(half))) for half in HALVES]
    stacks = [trained_stack(context, job, setup.competitive) for job in jobs]

    def error(task: int, source: int | None) -> float:
        stack, origin = None if source is None else stacks[source], (setup.competitive, source)
        record, _ = descended_readout(context, jobs[task], stack, origin, setup.readout, 1)
        return record["test_error"]

    return [[error(task, source) for source in (task, 1 - task, None)] for task in (0, 1)]


def _figure(errors: np.ndarray, title: str) -> Figure:
    figure = Figure(figsize=(5, 3.8), layout="constrained")
    ax = figure.subplots()
    for place, (method, colour) in enumerate(COLOURS.items()):
        x, runs = np.arange(2) + 0.27 * (place - 1), errors[:, :, place]
        ax.bar(x, runs.mean(axis=0), 0.25, color=colour, label=method)
        ax.plot(x, runs.T, "k.", markersize=4)
    ax.set_xticks([0, 1], [f"Classes {half[0]}–{half[-1]}" for half in HALVES])
    ax.set(title=f"Two tasks on {title}", ylabel="Test error (%)")
    figure.legend(loc="outside lower center", frameon=False, fontsize="small")
    return figure


def _measure(context: Context, setup: Setup) -> None:
    seeds = context.seeds(RUNS[context.scale])
    errors = np.array(context.map(partial(_errors, context, setup), seeds))
    for (place, method), (task, metric) in product(enumerate(COLOURS), enumerate(TASK_ERRORS)):
        used, runs = setup.untrained() if method == UNTRAINED else setup, errors[:, task, place]
        cell, note = (method, setup.column, metric), used.shortening
        context.measured(*cell, runs, protocol=used.protocol, comparable=False, footnote=note)
    name, by_task = Path(setup.data).name, errors.mean(axis=0)
    both, first, second = (100 * kept_gain(*each) for each in (by_task.mean(axis=0), *by_task))
    context.finding(
        f"On {setup.title}, filters from the other classes keep {both:.0f} % of what a task's own "
        f"filters gain: {first:.0f} % in the first task, and {second:.0f} % in the second.",
        name,
    )
    caption = f"{setup.protocol}. Bars are means, and each dot is a seed."
    context.figure(_figure(errors, setup.title), caption, name)


def run(context: Context, setups: Mapping[str, Setup] | None = None) -> None:
    for dataset, setup in (setups or SETUPS[context.scale]).items():
        if context.wants(dataset=dataset):
            _measure(context, setup)


EXPERIMENT = Experiment(
    title="Filters from another task",
    description="Each data set is cut into two tasks of five classes. A task's read-out gets "
    "filters that learned from its own pictures, from the other task's, or from none. The poster "
    "names no test. Ours was fixed before the runs: filters are independent of the task if those "
    f"from the other one keep {100 * KEPT_GAIN:.0f} % of the gain over untrained filters, with "
    "the errors averaged over both tasks.",
    cost={"quick": "2 s", "laptop": "35 min", "paper": "~150 min"},
    run=run,
    rules="replaced",
    datasets=(MNIST.column, CIFAR.column),
)

if __name__ == "__main__":
    run_as_script(__file__)
