"""How a study's errors are worded, recorded and drawn."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from experiments.framework import ERROR, Context
from experiments.framework.claims.criteria import Runs

RUNS = 3

LEARNED, UNTRAINED, BACKPROPAGATION = "Learned filters", "Untrained filters", "Backpropagation"
_COLOURS = {LEARNED: "#0072b2", UNTRAINED: "#8c8c8c", BACKPROPAGATION: "#d55e00"}
_LINES = {LEARNED: ("-", 1.5), UNTRAINED: ("--", 1.5), BACKPROPAGATION: ("-", 1.5)}
_OTHER_COLOURS = ("#009e73", "#cc79a7", "#e69f00")

Curves = Mapping[str, np.ndarray]  # by method: (seed, setting)


def answer(passed: int, tried: int) -> str:
    return "Yes" if passed == tried else "Partly" if passed else "No"


def against(first: Runs, second: Runs) -> str:
    return f"{np.mean(first):.2f} % against {np.mean(second):.2f} %"


def record_curves(
    context: Context, curves: Curves, settings: Sequence[str], protocol: str, metric: str = ERROR
) -> None:
    """A row for each method, and a column for each setting."""
    for method, values in curves.items():
        for setting, runs in zip(settings, values.T, strict=True):
            context.measured(method, setting, metric, runs, protocol=protocol, comparable=False)


def colours_of(methods: Sequence[str]) -> list[str]:
    """The three methods that recur have the same colours in all studies."""
    others = iter(_OTHER_COLOURS)
    return [_COLOURS.get(method) or next(others) for method in methods]


def plot_curves(ax: Axes, settings: Sequence[float], curves: Curves, label: str = ERROR) -> None:
    """A line through each method's means, and a dot for each seed."""
    for (method, values), colour in zip(curves.items(), colours_of(list(curves)), strict=True):
        line, width = _LINES.get(method, (":", 3))  # dotted, since it may cover another
        ax.plot(settings, values.mean(axis=0), line, color=colour, linewidth=width, label=method)
        ax.plot(settings, values.T, "o", color=colour, markersize=3.5, alpha=0.6)
    ax.set_ylabel(label)
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)


def log_x(ax: Axes, settings: Sequence[float], label: str) -> None:
    ax.set_xscale("log")
    ax.set_xticks(settings, [f"{setting:,}" for setting in settings])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel(label)
