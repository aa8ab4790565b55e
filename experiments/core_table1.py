"""Table 1 of the CoRe paper: three RBF networks on Iris, and controls that it lacks."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from corerbf import CoReRBFClassifier
from corerbf.baselines import CGARBFClassifier, FixedCentersRBFClassifier, RBFDDAClassifier
from experiments.framework import Context, Experiment, run_as_script

N_SPLITS = 30
# Settings were tried on the splits of small seeds, so no reported split is among them.
FIRST_SPLIT = 1_000_000
# The paper gives none but the 50 units. These leave about as many units as it reports.
SETTINGS: dict[str, Any] = {
    "rule": "paper",
    "n_units": 50,
    "epochs": 30,
    "threshold": 0.9,
    "prune_threshold": 0.95,
    "width": 2.8,
    "center_rate": 0.1,
    "width_rate": 0.02,
}
CORE, KMEANS, RANDOM = "CoRe-RBF", "Control: k-means centres", "Control: random centres"
UNSUPPRESSED = "Control: no suppression"


class Split:
    """25 flowers of each species to train on, and 25 to test."""

    def __init__(self, seed: int) -> None:
        self.seed = FIRST_SPLIT + seed
        X, y = load_iris(return_X_y=True)
        self.X, self.X_test, self.y, self.y_test = train_test_split(
            X, y, test_size=0.5, stratify=y, random_state=self.seed
        )

    def core(self, **changes: Any) -> CoReRBFClassifier:
        return CoReRBFClassifier(**SETTINGS, **changes, random_state=self.seed)

    @cached_property
    def fitted_core(self) -> CoReRBFClassifier:
        return self.core().fit(self.X, self.y)

    def control(self, centers: str) -> FixedCentersRBFClassifier:
        count, width = self.fitted_core.n_units_, self.fitted_core.widths_.mean()
        return FixedCentersRBFClassifier(
            count, centers=centers, width=width, bias=False, random_state=self.seed
        )

    def measure(self, model: Any) -> tuple[float, int]:
        model.fit(self.X, self.y)
        return 100 * model.score(self.X_test, self.y_test), model.n_units_


METHODS: dict[str, tuple[Callable[[Split], Any], str]] = {
    "CGA-RBF": (
        lambda split: CGARBFClassifier(bias=False, random_state=split.seed),
        "20 generations of 20 partitions of each class",
    ),
    CORE: (Split.core, "30 epochs from 50 units; least-squares output"),
    "CoRe-RBF, gradient descent": (
        lambda split: split.core(output="gradient_descent"),
        "the same units; output by gradient descent, alongside the rule and on to convergence",
    ),
    "RBF-DDA": (lambda split: RBFDDAClassifier(), "θ⁺ = 0.4, θ⁻ = 0.2"),
    KMEANS: (lambda split: split.control("kmeans"), "CoRe-RBF's count and mean width"),
    RANDOM: (lambda split: split.control("random"), "training rows; CoRe-RBF's count and width"),
    UNSUPPRESSED: (lambda split: split.core(suppression=0), "CoRe-RBF whose losers don't learn"),
    "Refined CoRe-RBF": (
        lambda split: CoReRBFClassifier(random_state=split.seed),
        "this package's default, not the paper's rule",
    ),
}


def plot(results: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(9, 0.9 + 0.36 * len(results)), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    values = np.array(list(results.values()))
    for ax, runs, label in zip(axes, values.T, ("Test accuracy (%)", "Units"), strict=True):
        ax.errorbar(runs.mean(0), list(results), xerr=runs.std(0, ddof=1), fmt="o", capsize=3)
        ax.set_xlabel(label)
        ax.grid(axis="x", alpha=0.3)
    axes[0].invert_yaxis()
    axes[1].set_xlim(left=0)
    return figure


def difference(first: np.ndarray, second: np.ndarray) -> str:
    """Of two methods' accuracies on the same splits, with its standard error."""
    gaps = first[:, 0] - second[:, 0]
    return f"{gaps.mean():+.2f} ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.2f}"


def run(context: Context) -> None:
    splits = [Split(seed) for seed in context.seeds(N_SPLITS)]
    results = {}
    for method, (model, details) in METHODS.items():
        if not context.wants(method, "Iris"):
            continue
        results[method] = np.array([split.measure(model(split)) for split in splits])
        protocol = f"{N_SPLITS} stratified 75/75 splits, unscaled; {details}"
        for metric, values in zip(("test accuracy (%)", "units"), results[method].T, strict=True):
            context.measured(method, "Iris", metric, values, protocol=protocol, comparable=True)
    if len(results) == len(METHODS):
        core, unsuppressed = results[CORE], results[UNSUPPRESSED]
        context.finding(
            f"Split by split, CoRe-RBF's accuracy differs by {difference(core, results[KMEANS])}"
            f" points from k-means centres, by {difference(core, results[RANDOM])} from random "
            f"centres and by {difference(core, unsuppressed)} from no suppression (± standard "
            f"error). It keeps {core[:, 1].mean():.1f} units with suppression and "
            f"{unsuppressed[:, 1].mean():.1f} without."
        )
        context.figure(plot(results), f"Mean and standard deviation over {N_SPLITS} splits.")


EXPERIMENT = Experiment(
    title="Table 1: RBF networks on Iris",
    description="CoRe-RBF against two other ways to choose an RBF network's units. The controls "
    "are ours: they ask what the accuracy and the small network each owe to CoRe.",
    cost="3 s",
    run=run,
    methods=tuple(METHODS),
    datasets=("Iris",),
)

if __name__ == "__main__":
    run_as_script(__file__)
