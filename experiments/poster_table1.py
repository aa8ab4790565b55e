"""Table 1 of the poster: test errors of competitive learning, with controls."""

from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from convcp.plots import plot_filters
from convcp.training.storage import read_arrays
from experiments.framework import Context, Experiment, run_as_script
from experiments.trained import job_for, trained_readout, trained_stack

METRIC = "test error (%)"


@dataclass(frozen=True)
class Column:
    """A data set with its network and schedule, in iterations of batch 100."""

    data: str
    description: str
    model: str
    competitive: int
    readout: int
    runs: int


@dataclass(frozen=True)
class Row:
    trained: bool = True
    converged: bool = False
    wide: bool = False  # mnist_cp_l, which only MNIST has


COLUMNS = {
    "MNIST": Column("mnist", "full MNIST", "mnist_cp", 12_000, 3_000, runs=3),
    "CIFAR-10": Column("cifar10", "full CIFAR-10", "lenet_cp", 100_000, 15_000, runs=1),
}
QUICK = Column("mnist-sample", "10,000 + 2,000 MNIST digits", "mnist_cp", 3_000, 3_000, runs=1)
ROWS = {
    "Ours": Row(),
    "Untrained filters": Row(trained=False),
    "Converged read-out": Row(converged=True),
    "Converged read-out, untrained filters": Row(trained=False, converged=True),
    "Converged read-out, mnist_cp_l": Row(converged=True, wide=True),
    "Converged read-out, mnist_cp_l, untrained filters": Row(False, converged=True, wide=True),
}


def _filters_figure(stack_file: Path) -> Figure:
    arrays, _ = read_arrays(stack_file)
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for ax, layer in zip(figure.subplots(1, 3), ("conv1s", "conv2", "conv2s"), strict=True):
        filters, _, height, width = (W := arrays[f"{layer}/W"]).shape
        plot_filters(W, ax, f"{layer}: {filters:,} filters of {height}×{width}")
    return figure


def _measure(context: Context, method: str, dataset: str, column: Column) -> None:
    row = ROWS[method]
    model = "mnist_cp_l" if row.wide else column.model
    competitive = column.competitive if row.trained else 0
    readout = None if row.converged else column.readout
    jobs = [job_for(context, model, column.data, seed) for seed in context.seeds(column.runs)]
    errors = [trained_readout(context, job, competitive, readout)["test_error"] for job in jobs]

    stack = f"{competitive:,} competitive iterations" if row.trained else "random filters"
    ending = f"{column.readout:,} iterations of SGD on the read-out"
    if row.converged:
        ending = "a converged read-out with its penalty chosen on held-out training data"
    protocol = f"{model} on {column.description}: {stack}, then {ending}"
    comparable = method == "Ours" and column is not QUICK
    context.measured(method, dataset, METRIC, errors, protocol=protocol, comparable=comparable)

    if method == "Ours" and (stack_file := trained_stack(context, jobs[0], competitive)):
        caption = (
            f"Filters of {model} after {stack} on {column.description}. In the second stage, red, "
            "green and blue each stand for a third of the input channels. Filters that look like "
            "noise have seldom or never won."
        )
        context.figure(_filters_figure(stack_file), caption, name=f"filters_{column.data}")


def run(context: Context) -> None:
    for dataset, column in COLUMNS.items():
        for method, row in ROWS.items():
            if not context.wants(method, dataset) or (row.wide and dataset != "MNIST"):
                continue
            if context.scale != "quick":
                _measure(context, method, dataset, column)
            elif dataset == "MNIST":
                _measure(context, method, dataset, QUICK)
            elif method == "Ours":
                context.not_run(
                    method, dataset, METRIC, "CIFAR-10 is not bundled; use --scale laptop"
                )


EXPERIMENT = Experiment(
    title="Table 1: test errors",
    description=(
        "Filters learned by competition, without labels, under one linear layer trained on "
        'labels. "Ours" is the poster\'s method. The rows under it are not on the poster: they '
        "show what the filters add, and what the short read-out schedule leaves unused."
    ),
    cost={
        "quick": "1 min",
        "laptop": "10 min for MNIST, 50 min for CIFAR-10",
        "paper": "10 min for MNIST, 50 min for CIFAR-10",
    },
    run=run,
    methods=tuple(ROWS),
    datasets=tuple(COLUMNS),
)

if __name__ == "__main__":
    run_as_script(__file__)
