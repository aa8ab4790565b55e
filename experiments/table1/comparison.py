"""Table 1's comparison rows on MNIST and CIFAR-10: DTP, SDTP and FA, with their learning curves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from convcp.baselines import BATCH, NETWORKS, train
from convcp.datasets import Dataset
from convcp.training.runs import Record
from experiments.framework import ERROR, Context
from experiments.trained import finished_record, named_entry, shared_dataset

METHODS = {"DTP, parallel, LC": "dtp", "SDTP, parallel, LC": "sdtp", "FA, LC": "fa"}
PUBLISHED_EPOCHS = 500
FLAT_EPOCHS = 30
_MOST_MARKERS = 40
_STYLES = {"dtp": ("#0072b2", "o"), "sdtp": ("#d55e00", "s"), "fa": ("#009e73", "^")}


@dataclass(frozen=True)
class Column:
    data: str
    description: str
    network: str
    epochs: Mapping[str, float]  # by rule
    checks_per_epoch: int = 1
    patience: int | None = None  # in checks

    def iterations(self, rule: str, data: Dataset) -> int:
        return math.ceil(self.epochs[rule] * len(data.t_train) / BATCH)

    def check_every(self, data: Dataset) -> int:
        return math.ceil(len(data.t_train) / BATCH / self.checks_per_epoch)


_IN_FULL = dict.fromkeys(METHODS.values(), PUBLISHED_EPOCHS)
_SAMPLE = "the MNIST sample of 10,000 + 2,000 digits"
COLUMNS = {
    "quick": {
        "MNIST": Column("mnist-sample", _SAMPLE, "mnist", {"dtp": 0.25, "sdtp": 0.5, "fa": 0.5}, 8)
    },
    "laptop": {
        "MNIST": Column("mnist", "full MNIST", "mnist", _IN_FULL, patience=FLAT_EPOCHS),
        # As many as take two hours on two cores.
        "CIFAR-10": Column(
            "cifar10", "full CIFAR-10", "cifar10", {"dtp": 60, "sdtp": 60, "fa": 160}
        ),
    },
    "paper": {
        "MNIST": Column("mnist", "full MNIST", "mnist", _IN_FULL),
        "CIFAR-10": Column("cifar10", "full CIFAR-10", "cifar10", _IN_FULL),
    },
}


def _entry_name(context: Context, column: Column, rule: str) -> str:
    data = shared_dataset(column.data)
    ending = f"-patience{column.patience}" if column.patience else ""
    return f"{rule}-{data.name}-seed{context.seed}-{column.epochs[rule]}epochs{ending}"


def _trained(context: Context, column: Column, rule: str) -> Record:
    data = shared_dataset(column.data)
    with named_entry(context, _entry_name(context, column, rule)) as output:
        return train(
            rule,
            column.network,
            data,
            output,
            iterations=column.iterations(rule, data),
            seed=context.seed,
            gpu=context.gpu,
            check_every=column.check_every(data),
            patience=column.patience,
            checkpoints=context.scale != "quick",
        )


def _curve(column: Column, record: Record) -> np.ndarray:
    """Epochs and errors."""
    iterations, errors = np.transpose(record["curve"])
    epochs = iterations * BATCH / len(shared_dataset(column.data).t_train)
    return np.array([np.rint(epochs * column.checks_per_epoch) / column.checks_per_epoch, errors])


def _course(curve: np.ndarray) -> str:
    epochs, errors = curve
    last = f"{errors[-1]:.2f} % at the end of epoch {epochs[-1]:g}"
    if errors.argmin() == len(errors) - 1:  # a tie is no new best, as in stopping
        return f"{last}, which is its best"
    return f"{errors.min():.2f} % at best, in epoch {epochs[errors.argmin()]:g}, and {last}"


def _protocol(column: Column, rule: str, curve: np.ndarray) -> str:
    augmented = " with flips and crops" if NETWORKS[column.network].augmented else ""
    length = f"the published {PUBLISHED_EPOCHS} epochs"
    if column.epochs[rule] < PUBLISHED_EPOCHS:
        length = f"{column.epochs[rule]:g} of {length}"
    elif column.patience:
        length += f" or until the best error is {column.patience} epochs old"
    return (
        f"Locally connected network on {column.description}{augmented}, batch {BATCH}, for "
        f"{length}: {_course(curve)}"
    )


def _finished_curves(context: Context, column: Column) -> dict[str, np.ndarray]:
    """Of each rule that has been run, by this command or by another."""
    return {
        method: _curve(column, record)
        for method, rule in METHODS.items()
        if (record := finished_record(context, _entry_name(context, column, rule)))
    }


def _curves_figure(curves: Mapping[str, np.ndarray], title: str, chance: float) -> Figure:
    figure = Figure(figsize=(5.8, 4), layout="constrained")
    ax = figure.subplots()
    for method, (epochs, errors) in curves.items():
        colour, marker = _STYLES[METHODS[method]]
        label = f"{method}: {errors.min():.2f} % at best"
        every = math.ceil(len(epochs) / _MOST_MARKERS)
        ax.plot(epochs, errors, color=colour, marker=marker, ms=3.5, markevery=every, label=label)
    ax.axhline(chance, color="0.4", linestyle=":", label=f"Chance: {chance:.0f} %")
    if min(errors.min() for _, errors in curves.values()) < chance / 10:
        ax.set_yscale("log")
        ax.set_yticks([1, 2, 3, 5, 10, 20, 50, 100])
        ax.yaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    ax.set_xlim(left=0)
    ax.set_ylim(top=100)
    ax.set(title=title, xlabel="Epoch", ylabel="Test error (%)")
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small")
    return figure


def _draw(context: Context, column: Column) -> None:
    data = shared_dataset(column.data)
    curves = _finished_curves(context, column)
    figure = _curves_figure(curves, f"On {column.description}", 100 * (1 - 1 / data.n_classes))
    caption = (
        f"Test error of the comparison rules on {column.description}, while they train a locally "
        f"connected network with the published Adam settings (seed {context.seed}). The published "
        f"runs last {PUBLISHED_EPOCHS} epochs."
    )
    courses = (
        f"{method.partition(',')[0]} has {_course(each)}." for method, each in curves.items()
    )
    context.finding(f"On {column.description}, {' '.join(courses)}", name=f"epochs_{data.name}")
    context.figure(figure, caption, name=f"comparison_{data.name}")


def _measure(context: Context, methods: list[str], dataset: str, column: Column) -> None:
    rules = [METHODS[method] for method in methods]
    records = context.map(partial(_trained, context, column), rules)
    for method, rule, record in zip(methods, rules, records, strict=True):
        curve = _curve(column, record)
        context.measured(
            method,
            dataset,
            ERROR,
            curve[1].min(),  # as the source reports it
            protocol=_protocol(column, rule, curve),
            comparable=column.epochs[rule] == PUBLISHED_EPOCHS,
        )
    _draw(context, column)


def run(context: Context, columns: Mapping[str, Column] | None = None) -> None:
    columns = columns or COLUMNS[context.scale]
    for dataset in ("MNIST", "CIFAR-10"):
        methods = [method for method in METHODS if context.wants(method, dataset)]
        if dataset not in columns:
            for method in methods:
                reason = f"{dataset} is not bundled; use --scale laptop"
                context.not_run(method, dataset, ERROR, reason)
        elif methods:
            _measure(context, methods, dataset, columns[dataset])
