"""Panel (d): test error by the winner ratio of the activation."""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from convcp.training.runs import Record
from experiments.framework import Context
from experiments.panels import curves
from experiments.setups import Setup

RATIOS = (0.0, 0.05, 0.1, 0.25, 0.5)


class Arm(NamedTuple):
    ratio: float
    learned: Record
    untrained: Record


def measure(context: Context, setup: Setup, ratios: tuple[float, ...] = RATIOS) -> list[Arm]:
    def arm(ratio: float) -> Arm:
        both = (each.result(context, context.seed, ratio) for each in (setup, setup.untrained()))
        return Arm(ratio, *both)

    return context.map(arm, ratios)


def draw(ax: Axes, arms: list[Arm]) -> None:
    ratios, *results = zip(*arms, strict=True)
    lines = (("Competitive filters", "o-", "C3"), ("Untrained filters", "s--", "0.45"))
    for records, (label, style, color) in zip(results, lines, strict=True):
        errors = [record["test_error"] for record in records]
        ax.plot(ratios, errors, style, color=color, linewidth=1.3, markersize=5, label=label)
    ax.set_xticks(ratios, [f"{ratio:g}" for ratio in ratios])
    ax.set(xlabel="Winner ratio (0: winner takes all)", ylabel="Test error (%)")
    ax.grid(alpha=0.3)
    ax.legend(frameon=False, fontsize="small")


def draw_curves(ax: Axes, arms: list[Arm]) -> None:
    colors = colormaps["viridis"](np.linspace(0, 0.9, len(arms)))
    for arm, color in zip(arms, colors, strict=True):
        points = np.transpose(arm.learned["curve"])
        ax.plot(*points, color=color, linewidth=1.3, label=f"{arm.ratio:g}")
    curves.label_axes(ax)
    ax.legend(title="Winner ratio", frameon=False, fontsize="small", ncols=2)
