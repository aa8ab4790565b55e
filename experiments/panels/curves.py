"""Panel (a): test error during supervised training."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from convcp.training.runs import Record
from experiments.framework import Context
from experiments.setups import Panels, Setup

OURS, BASELINE, UNTRAINED = "Ours", "Baseline", "Untrained filters"
LINES = {
    OURS: ("Competitive filters, read-out only", "C3", "-"),
    BASELINE: ("Baseline: backpropagation", "C0", "-"),
    UNTRAINED: ("Untrained filters, read-out only", "0.45", "--"),
}


def setup_of(panels: Panels) -> Setup:
    """The read-out gets as many iterations as the baseline."""
    return replace(panels.full, readout=panels.full.backpropagation)


def measure(context: Context, setup: Setup) -> dict[str, Record]:
    runs = (setup.result, setup.baseline_result, setup.untrained().result)
    return dict(zip(LINES, context.map(lambda run: run(context, context.seed), runs), strict=True))


def label_axes(ax: Axes) -> None:
    ax.set(xlabel="Iterations with labels", ylabel="Test error (%)")
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.locator_params(axis="x", nbins=6)
    ax.set_xlim(left=0)
    ax.grid(alpha=0.3)


def draw(ax: Axes, results: dict[str, Record]) -> None:
    for method, result in results.items():
        label, color, style = LINES[method]
        ax.plot(*np.transpose(result["curve"]), style, color=color, linewidth=1.3, label=label)
    label_axes(ax)
    ax.legend(frameon=False, fontsize="small")
