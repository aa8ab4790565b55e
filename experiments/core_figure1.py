"""Figure 1 of the CoRe paper: the layer's diagram, annotated with its equations."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyBboxPatch

from corerbf.rule import Layer, Settings, Tally, run_epoch
from experiments.framework import Context, Experiment, run_as_script

INK, WINNER, LOSER, PREDOMINANCE = "#263238", "#f6c9a8", "#dde6ee", "#e3efd9"
FEEDBACK = "#c0392b"
# Each unit's index, place, and whether it wins the pattern shown.
UNITS = (("1", 1.5, False), ("2", 4.0, True), ("3", 6.5, True), ("N", 9.5, False))
UNIT_ROW, PREDOMINANCE_ROW, SUPPRESSION_ROW, RADIUS = 2.0, 3.6, 5.7, 0.42
MARKS: dict[str, dict[str, Any]] = {
    "enhances a winner (eq. 6)": {"marker": "o", "color": FEEDBACK},
    "inhibits a loser (eq. 5)": {"marker": "o", "color": FEEDBACK, "markerfacecolor": "white"},
    "scales a response by its predominance": {
        "marker": "s",
        "color": INK,
        "markerfacecolor": "white",
    },
}
ENHANCES, INHIBITS, SCALES = MARKS.values()


def node(ax: Axes, x: float, y: float, label: str, color: str) -> None:
    ax.add_patch(Circle((x, y), RADIUS, facecolor=color, edgecolor=INK, zorder=3))
    ax.text(x, y, label, ha="center", va="center", fontsize=13)


def arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    style = {"arrowstyle": "-|>", "color": INK, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=style, zorder=2)


def draw_unit(ax: Axes, index: str, x: float, wins: bool) -> None:
    beside, top = x + 1.0, SUPPRESSION_ROW - 0.35
    node(ax, x, UNIT_ROW, f"$u_{index}$", WINNER if wins else LOSER)
    node(ax, beside, PREDOMINANCE_ROW, rf"$\nu_{index}$", PREDOMINANCE)
    arrow(ax, (x, 0.6), (x, UNIT_ROW - RADIUS))
    arrow(ax, (x + 0.22, UNIT_ROW + 0.36), (beside - 0.22, PREDOMINANCE_ROW - 0.36))
    arrow(ax, (x, UNIT_ROW + RADIUS), (x, top))
    ax.text(x - 0.08, 3.0, f"$y_{index}$", ha="right")
    ax.plot([beside, beside, x], [PREDOMINANCE_ROW, 4.6, 4.6], color=INK, linewidth=1)
    ax.plot(x, 4.6, markersize=9, zorder=4, **SCALES)
    ax.plot([x - 0.8, x - 0.8, x - 0.5], [top, UNIT_ROW, UNIT_ROW], color=FEEDBACK, linewidth=1.2)
    ax.plot(x - 0.5, UNIT_ROW, markersize=8, zorder=4, **(ENHANCES if wins else INHIBITS))
    ax.text(x + 0.15, 1.15, "winner" if wins else "loser", style="italic")


def diagram() -> Figure:
    figure = Figure(figsize=(10.5, 4.8))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, 15.3), ylim=(-0.6, 6.4), aspect="equal")
    ax.set_axis_off()
    for unit in UNITS:
        draw_unit(ax, *unit)
    ax.text(8.0, UNIT_ROW, r"$\cdots$", ha="center", va="center", fontsize=16)
    ax.plot([0.5, UNITS[-1][1]], [0.6, 0.6], color=INK, linewidth=1)
    ax.text(0.4, 0.6, "$x_k$", ha="right", va="center", fontsize=13)
    corner = (0.5, SUPPRESSION_ROW - 0.25)
    ax.add_patch(FancyBboxPatch(corner, 10.2, 0.5, "round,pad=0.1", fc="#f9e3e0", ec=FEEDBACK))
    ax.text(5.6, SUPPRESSION_ROW, "RS", ha="center", va="center", fontsize=13)
    for row, title, equation in (
        (SUPPRESSION_ROW, "Repetition suppression (eq. 4)", r"mean of $\nu_i\,y_i$ over winners"),
        (PREDOMINANCE_ROW, "Predominance (eq. 2)", r"mean of $y_i/z$ over patterns so far"),
        (UNIT_ROW, "Feature detectors (eq. 1)", r"winners have $y_i \geq \theta$"),
    ):
        ax.text(11.3, row + 0.1, title, weight="bold")
        ax.text(11.3, row - 0.35, equation)
    handles = [Line2D([], [], linestyle="", label=text, **mark) for text, mark in MARKS.items()]
    ax.legend(handles=handles, loc="lower left", ncols=3, frameon=False)
    return figure


def width_changes() -> np.ndarray:
    """In percent, of units of width 1 at distances 0.5 and 1.5 from one pattern."""
    layer = Layer(np.array([[0.5], [1.5]]), np.ones(2), np.zeros(2), np.zeros((2, 0)))
    settings = Settings(0.5, 1.0, np.inf, 1.0, center_rate=0.1, width_rate=0.1)
    pattern, order, no_labels = np.zeros((1, 1)), np.zeros(1, np.int64), np.zeros(0, np.int64)
    run_epoch(pattern, order, layer, 2, settings, Tally.zeros(2, 1), no_labels, np.zeros(0))
    return 100 * (layer.widths - 1)


def run(context: Context) -> None:
    protocol = "One step at rates 0.1 and θ = 0.5, for units of width 1 at distances 0.5 and 1.5"
    for unit, change in zip(("Winner", "Loser"), width_changes(), strict=True):
        context.measured(
            unit, "One pattern", "change of width (%)", change, protocol=protocol, comparable=True
        )
    context.figure(
        diagram(),
        "A CoRe layer, redrawn from the paper's description. Each unit u keeps a predominance ν. "
        "The winners' responses, scaled by it, set how strongly the losers are suppressed.",
    )


EXPERIMENT = Experiment(
    title="Figure 1: a layer of CoRe units",
    description="How responses, predominance and repetition suppression feed each other. The "
    "table has what one pattern does to the widths.",
    cost="1 s",
    run=run,
)

if __name__ == "__main__":
    run_as_script(__file__)
