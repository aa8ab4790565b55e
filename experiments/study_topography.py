"""Does SOM-like organisation of the filters help? The poster lists it as future work."""

import numpy as np
from matplotlib.figure import Figure

from convcp.models.networks import NETWORKS
from convcp.plots import plot_filters
from convcp.training.storage import Arrays
from convcp.training.trained import Trained
from experiments.framework import ERROR, Context, Experiment, run_as_script
from experiments.framework.claims.criteria import clearly_lower
from experiments.studies import digits, topography
from experiments.studies.comparing import (
    LEARNED,
    RUNS,
    UNTRAINED,
    against,
    colours_of,
)

SHARED = "Learned on a grid"
METHODS = (SHARED, LEARNED, UNTRAINED)
DISORDER = "neighbour distance"


def _classifiers(trainer: digits.Trainer, seed: int) -> dict[str, digits.Outcome]:
    job = trainer.competitive_job(NETWORKS["mnist_cp"], seed)
    iterations = trainer.size.competitive
    origin = ("grid", iterations)
    with trainer.entry(job, origin) as output:
        stack = topography.pretrain(job, iterations, output)
    return {
        SHARED: trainer.read_out(job, stack, origin),
        LEARNED: trainer.competitive(job, True),
        UNTRAINED: trainer.competitive(job, False),
    }


def _filters(classifier: digits.Outcome) -> Arrays:
    arrays = Trained.load(classifier.readout).weights
    return {path.removesuffix("/W"): W for path, W in arrays.items() if path.endswith("/W")}


def verdict(errors: dict[str, list[float]], disorder: dict[str, list[float]]) -> str:
    answer, effect = "No", "makes no clear difference to"
    if clearly_lower(errors[SHARED], errors[LEARNED]):
        answer, effect = "Yes", "clearly lowers"
    elif clearly_lower(errors[LEARNED], errors[SHARED]):
        effect = "clearly raises"
    orders = "orders" if clearly_lower(disorder[SHARED], disorder[LEARNED]) else "fails to order"
    return (
        f"{answer}: sharing updates on a grid {orders} the filters (neighbour distance "
        f"{np.mean(disorder[SHARED]):.2f} against {np.mean(disorder[LEARNED]):.2f}) and {effect} "
        f"the error ({against(errors[SHARED], errors[LEARNED])})."
    )


def _figure(filters: dict[str, Arrays], errors: dict[str, list[float]]) -> Figure:
    figure = Figure(figsize=(9.5, 5.4), layout="constrained")
    layout = [[f"{layer} {method}" for method in METHODS[:2]] for layer in ("conv1s", "conv2")]
    axes = figure.subplot_mosaic([[*row, "errors"] for row in layout], width_ratios=(1, 1, 1.4))
    for layer in ("conv1s", "conv2"):
        for method, title in ((SHARED, "on a grid"), (LEARNED, "plain rule")):
            plot_filters(filters[method][layer], axes[f"{layer} {method}"], f"{layer}, {title}")
    ax, runs = axes["errors"], np.array([errors[method] for method in METHODS])
    names = ("on a grid", "plain rule", "untrained")
    ax.bar(names, runs.mean(axis=1), color=colours_of(METHODS), alpha=0.7)
    ax.plot(names, runs, "ko", markersize=3.5)
    ax.set_ylabel(ERROR)
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def run(context: Context, size: digits.Size | None = None) -> None:
    trainer = digits.Trainer(context, size)
    runs = [_classifiers(trainer, seed) for seed in context.seeds(RUNS)]
    filters = [{method: _filters(each[method]) for method in METHODS} for each in runs]
    errors = {method: [each[method].error for each in runs] for method in METHODS}
    disorder = {
        method: [float(np.mean([*map(topography.disorder, f[method].values())])) for f in filters]
        for method in METHODS
    }

    protocol = (
        f"mnist_cp on {trainer.size}, converged read-out on all labels. The "
        f"neighbourhood's σ shrinks from {topography.FIRST_WIDTH} of the grid's side to "
        f"{topography.LAST_WIDTH} cells"
    )
    for metric, values in ((ERROR, errors), (DISORDER, disorder)):
        for method in METHODS:
            context.measured(
                method, "MNIST", metric, values[method], protocol=protocol, comparable=False
            )
    context.finding(verdict(errors, disorder))
    caption = (
        "The first seed's filters at their places on the grid, with and without sharing, and the "
        "test errors. Bars are means; each dot is a seed."
    )
    context.figure(_figure(filters[0], errors), caption)


EXPERIMENT = Experiment(
    title="Does SOM-like organisation help?",
    description=(
        "Each layer's filters lie on a square grid, and a winner shares its patch with its "
        "neighbours. Neighbour distance is the mean distance between adjacent filters over that "
        'between any two, averaged over the layers. The verdict is "yes" if sharing clearly '
        'lowers the error, and else "no".'
    ),
    cost={"quick": "35 s", "laptop": "8 min", "paper": "8 min"},
    run=run,
)

if __name__ == "__main__":
    run_as_script(__file__)
