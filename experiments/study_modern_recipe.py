"""From the poster's network to the modern one, a change at a time, and what learning adds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from convcp.datasets import Dataset
from convcp.models.description import Network, Shape
from convcp.models.model import described_model
from convcp.models.modern import FILTERS, RECIPE, modern_network
from convcp.models.networks import NETWORKS
from convcp.plots import plot_filters
from convcp.training.runs import Record
from convcp.training.settings import Job
from convcp.training.trained import Trained
from experiments.framework import ERROR, Context, Experiment, run_as_script
from experiments.framework.results import read_results
from experiments.trained import (
    converged_readout,
    job_for,
    shared_dataset,
    trained_readout,
    trained_stack,
)

HELD_OUT = "held-out error (%)"

POSTER = "Poster's network"
MARGIN = "+ converged margin read-out"
FROM_DATA = "+ start from data patches"
MIRROR = "+ mirror images"
WIDE = "+ more filters, mirror images only if they help"
PATCHES = "Control: untrained data patches"
RANDOM = "Control: random filters"
FINAL = "Modern"
# Each changes the network of the one before.
CHANGES = (
    "+ a stage at a time, on sampled patches",
    "+ last stage averaged on a 2×2 grid",
    "+ 5×5 then 3×3 kernels, edges repeated",
    "+ contrast normalisation",
    "+ whitening",
    "+ rectified responses, not one winner",
    "+ first stage averaged",
    "+ square root",
    "+ first stage read out too",
)
STEPS = (POSTER, MARGIN, FROM_DATA, *CHANGES, MIRROR, WIDE)
HELD_ROWS = (*STEPS, PATCHES, RANDOM)


@dataclass(frozen=True)
class Column:
    """The steps train on the first `trained` training pictures, and score the last `held`."""

    data: str
    poster: str
    trained: int = 10_000
    held: int = 5_000
    poster_iterations: int = 2_000  # of competition, and again of the read-out's SGD
    iterations: int = RECIPE.iterations
    final_iterations: int = RECIPE.iterations
    filters: int = FILTERS
    runs: int = 3  # of the last step, its controls and the final row. Other steps have one


COLUMNS = {
    "MNIST": Column("mnist", "mnist_cp_l", held=10_000),
    "CIFAR-10": Column("cifar10", "lenet_cp_256"),
}
QUICK = Column("mnist-sample", "mnist_cp", 2_000, 2_000, 500, iterations=4, filters=256, runs=1)


def changed_networks(poster: Network, picture: Shape) -> dict[str, Network]:
    """The network after each of `CHANGES`. The last is the modern one at the poster's width."""
    modern = modern_network(picture, poster.stages[-1].filters)

    def without(network: Network, stage_fields: dict[str, Any], **branch_fields: Any) -> Network:
        stages = (
            replace(s, branches=(replace(s.branches[0], **branch_fields),), **stage_fields)
            for s in network.stages
        )
        return replace(network, stages=tuple(stages))

    # Backwards from the modern network, undoing a change at a time.
    rooted = without(modern, {"shortcut": None})
    averaged = without(rooted, {"root": False})
    first, second = averaged.stages
    first = replace(first, pooling=replace(first.pooling, kind="max"))
    rectified = replace(averaged, stages=(first, second))
    whitened = without(rectified, {"activation": "wsa", "threshold": 0.0})
    normalised = without(whitened, {}, whitening=None)
    resized = without(normalised, {}, contrast=None)
    in_turn = replace(poster, name=modern.name, layerwise=True)  # the name gives the recipe
    gridded = replace(
        in_turn, stages=(poster.stages[0], replace(poster.stages[1], pooling=second.pooling))
    )
    networks = in_turn, gridded, resized, normalised, whitened, rectified, averaged, rooted, modern
    return dict(zip(CHANGES, networks, strict=True))


def _held_out(column: Column) -> Dataset:
    """Training pictures in place of the test set."""
    data = shared_dataset(column.data)
    x, t = data.x_train[-column.held :], data.t_train[-column.held :]
    return replace(data.subset(column.trained), x_test=x, t_test=t)


def _with_margin(
    context: Context, job: Job, iterations: int, from_data: bool | None, mirror: bool | None
) -> tuple[Record, Path]:
    """The result and the model's file. With None, the recipe decides."""
    stack = trained_stack(context, job, iterations, from_data, quiet=True)
    origin = iterations, from_data
    return converged_readout(context, job, stack, origin, quiet=True, margin=True, mirror=mirror)


def _poster_result(context: Context, method: str, column: Column, seed: int) -> Record:
    model, iterations = described_model(NETWORKS[column.poster]), column.poster_iterations
    job = Job(model, _held_out(column), seed=seed, gpu=context.gpu)
    if method == POSTER:
        return trained_readout(context, job, iterations, iterations)
    return _with_margin(context, job, iterations, method == FROM_DATA or None, mirror=False)[0]


def _layerwise_result(context: Context, method: str, column: Column, seed: int) -> Record:
    data = _held_out(column)
    networks = changed_networks(NETWORKS[column.poster], data.picture_shape)
    networks[MIRROR] = networks[CHANGES[-1]]
    network = networks.get(method) or modern_network(data.picture_shape, column.filters)
    job = Job(described_model(network), data, seed=seed, gpu=context.gpu)
    iterations = 0 if method in (PATCHES, RANDOM) else column.iterations
    mirror = method == MIRROR if method in networks else None
    return _with_margin(context, job, iterations, method != RANDOM, mirror)[0]


def _measure_step(context: Context, method: str, dataset: str, column: Column) -> None:
    result_of = _layerwise_result
    filters, runs = NETWORKS[column.poster].stages[-1].filters, 1
    schedule = f"{column.iterations} iterations a stage"
    if method in (POSTER, MARGIN, FROM_DATA):
        result_of = _poster_result
        schedule = f"{column.poster} shortened to {column.poster_iterations:,} iterations"
    elif method in (WIDE, PATCHES, RANDOM):
        filters, runs = column.filters, column.runs
        schedule = schedule if method == WIDE else "no competitive learning"
    errors = [
        result_of(context, method, column, seed)["test_error"] for seed in context.seeds(runs)
    ]
    protocol = (
        f"Trained on the first {column.trained:,} training pictures of {column.data} and scored "
        f"on the last {column.held:,}; {filters:,} filters in the second stage; {schedule}"
    )
    context.measured(method, dataset, HELD_OUT, errors, protocol=protocol, comparable=False)


def _filters_figure(file: Path) -> Figure:
    figure = Figure(figsize=(5, 4), layout="constrained")
    plot_filters(Trained.load(file).weights["conv1/W"], figure.subplots())
    return figure


def _measure_final(context: Context, dataset: str, column: Column) -> None:
    """What `convcp pretrain -M modern` and `convcp finetune -M modern` do."""
    data, records = shared_dataset(column.data), []
    network = modern_network(data.picture_shape, column.filters)
    for seed in context.seeds(column.runs):
        job = job_for(context, network, column.data, seed)
        record, file = _with_margin(context, job, column.final_iterations, None, None)
        records.append(record)
    protocol = (
        f"modern on all {len(data.t_train):,} training pictures of {column.data}, with "
        f"{column.filters:,} filters in the second stage; held-out training pictures chose mirror "
        f"images in {sum(record['mirrored'] for record in records)} of {len(records)} runs"
    )
    errors = [record["test_error"] for record in records]
    context.measured(FINAL, dataset, ERROR, errors, protocol=protocol, comparable=False)
    caption = f"The first stage's filters on {column.data}. They see whitened patches."
    context.figure(_filters_figure(file), caption, name=f"filters_{data.name}")


def _steps_figure(errors: dict[str, dict[str, float]]) -> Figure:
    figure = Figure(figsize=(4 + 3.2 * len(errors), 5), layout="constrained")
    axes = figure.subplots(1, len(errors), sharey=True, squeeze=False)[0]
    for ax, (dataset, by_method) in zip(axes, errors.items(), strict=True):
        colours = ["tab:blue" if method in STEPS else "tab:gray" for method in by_method]
        bars = ax.barh(list(by_method), list(by_method.values()), color=colours)
        ax.bar_label(bars, fmt="%.2f", padding=3)
        ax.set(title=dataset, xlabel=HELD_OUT)
        ax.margins(x=0.15, y=0.02)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].invert_yaxis()
    return figure


def _summarise(context: Context) -> None:
    """From the recorded rows, so that steps measured in separate runs add up."""
    results = read_results(context.out, context.name)
    errors: dict[str, dict[str, float]] = {}
    for row in results.rows if results else []:
        if (row.scale, row.metric) == (context.scale, HELD_OUT) and row.measured is not None:
            errors.setdefault(row.dataset, {})[row.method] = row.measured
    for dataset, error in errors.items():
        if {WIDE, PATCHES, RANDOM} <= error.keys():
            context.finding(
                f"On held-out {dataset} pictures, the recipe's error is {error[WIDE]:.2f} % with "
                f"learned filters, {error[PATCHES]:.2f} % with the data patches that they start "
                f"from, and {error[RANDOM]:.2f} % with random filters.",
                name=dataset,
            )
    if complete := {name: error for name, error in errors.items() if len(error) == len(HELD_ROWS)}:
        caption = "Each blue bar adds a change to the one above. Grey is the last without learning."
        context.figure(_steps_figure(complete), caption, name="steps")


def run(context: Context, quick: Column = QUICK) -> None:
    """`quick` stands in for MNIST at the quick scale."""
    for dataset, column in COLUMNS.items():
        if not context.wants(dataset=dataset):
            continue
        if context.scale == "quick" and dataset != "MNIST":
            context.not_run(FINAL, dataset, ERROR, "Not bundled; use --scale laptop")
            continue
        column = quick if context.scale == "quick" else column
        if context.wants(FINAL):
            _measure_final(context, dataset, column)
        for method in filter(context.wants, HELD_ROWS):
            _measure_step(context, method, dataset, column)
    _summarise(context)


EXPERIMENT = Experiment(
    title="How far does competitive learning go with a modern recipe?",
    description=(
        "From the poster's network to the model `modern`, a change at a time, on part of the "
        "training set and scored on another part. The filters always learn by the poster's rule, "
        "without labels, under one linear read-out. Only the last row sees the test set."
    ),
    cost={"quick": "45 s", "laptop": "30 min", "paper": "30 min"},
    run=run,
    methods=(*HELD_ROWS, FINAL),
    datasets=tuple(COLUMNS),
)

if __name__ == "__main__":
    run_as_script(__file__)
