"""The poster's panels (b), (c), (e) and (f): what the filters learn, and what conscience adds."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from convcp.plots import plot_filters
from experiments.framework import ERROR, Context, Experiment, run_as_script
from experiments.panels import filters
from experiments.panels.filters import FIRST, SECOND, Filters
from experiments.setups import CIFAR, PANELS, Panels

FULL, TWIN, WITHOUT = "Published schedule", "With conscience", "Without conscience"
COLOURS = "Red, green and blue each stand for a third of the first stage's filters."
MOST_SHOWN = 256  # in pixel space, where a filter is 14 pixels wide


def _record(context: Context, method: str, stack: Filters) -> None:
    setup = stack.setup
    counted = (
        f"{setup.stack_protocol}; the output's winners on {stack.pictures:,} training pictures"
    )
    turned = f"{setup.stack_protocol}; those that turn by more than 45°"
    for layer, name in ((FIRST, "conv1"), (SECOND, "conv2")):
        for metric, value, protocol in (
            ("ever win in training (%)", stack.ever_won(layer), setup.stack_protocol),
            ("leave their random start (%)", stack.left_start(layer), turned),
            ("win after training (%)", stack.still_winning(layer), counted),
            ("wins of the busiest tenth (%)", stack.busiest_tenth(layer), counted),
        ):
            context.measured(
                method, name, metric, value, protocol=protocol, comparable=setup == CIFAR
            )
    error = setup.result(context, context.seed)["test_error"]
    context.measured(
        method, setup.column, ERROR, error, protocol=setup.protocol, comparable=setup == CIFAR
    )


def _comparison(twin: Filters, without: Filters) -> Figure:
    figure = Figure(figsize=(11, 7.4), layout="constrained")
    for axes, layer, name in zip(
        figure.subplots(2, 3), (FIRST, SECOND), ("conv1", "conv2"), strict=True
    ):
        twin.draw(axes[0], layer, f"{name} with conscience")
        without.draw(axes[1], layer, f"{name} without")
        for stack, label, color in ((twin, TWIN, "C3"), (without, WITHOUT, "C0")):
            wins = np.sort(stack.winnings[layer].wins)[::-1]
            shares = np.insert(100 * wins.cumsum() / wins.sum(), 0, 0)
            axes[2].plot(shares, color=color, label=label)
        axes[2].plot([0, len(wins)], [0, 100], ":", color="0.45", label="Equal shares")
        axes[2].set(xlabel=f"Busiest filters of {name}", ylabel="Their share of the wins (%)")
        axes[2].xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes[2].grid(alpha=0.3)
        axes[2].legend(frameon=False, fontsize="small", loc="lower right")
    figure.suptitle(f"The conscience on {twin.setup.title}")
    return figure


def _in_pixels(full: Filters, without: Filters) -> Figure:
    figure = Figure(figsize=(11, 6), layout="constrained")
    for ax, stack, title in zip(
        figure.subplots(1, 2), (full, without), ("Panel (c)", "Panel (f)"), strict=True
    ):
        patches = stack.winnings[SECOND].patches
        count = f"all {len(patches)}"
        if len(patches) > MOST_SHOWN:
            count = f"the first {MOST_SHOWN} of {len(patches):,}"
        plot_filters(patches[:MOST_SHOWN], ax, f"{title}: {count} filters")
    figure.suptitle(f"conv2 in pixel space, on {full.setup.title}")
    return figure


def run(context: Context, panels: Panels | None = None) -> None:
    panels = panels or PANELS[context.scale]
    full, without, twin = filters.measure(context, filters.setups_of(panels), panels.pictures)
    if full.setup == CIFAR:
        _record(context, FULL, full)
    _record(context, TWIN, twin)
    _record(context, WITHOUT, without)

    for letter, (stack, layer, title) in filters.panels(full, without).items():
        figure = Figure(figsize=(4.6, 4.6), layout="constrained")
        stack.draw(figure.subplots(), layer, f"{title}, on {stack.setup.title}")
        colours = f" {COLOURS}" if layer == SECOND else ""
        context.figure(figure, f"{stack.setup.stack_protocol}.{colours}", letter)
    context.figure(
        _in_pixels(full, without),
        f"Each tile is the mean of the patches that a filter wins on {full.pictures:,} training "
        "pictures, less the mean picture and at full contrast. A plain grey filter won none.",
        "pixels",
    )
    context.figure(
        _comparison(twin, without),
        f"{twin.setup.stack_protocol}, from the same start, with C = 5 and with C = 0. {COLOURS}",
        "conscience",
    )


EXPERIMENT = Experiment(
    title="Panels (b), (c), (e), (f): filters",
    description="The filters of both stages, with the conscience and without. A filter learns only "
    "where it wins, so one that never wins keeps its random start. The conscience takes part in "
    "training alone: afterwards the largest response wins. The poster's "
    "conv1 is the layer conv1s. At the laptop scale the two arms that differ in conscience have a "
    "narrower network and a shorter schedule than the published one.",
    cost={"quick": "15 s", "laptop": "55 min", "paper": "90 min"},
    run=run,
    datasets=(CIFAR.column,),
)

if __name__ == "__main__":
    run_as_script(__file__)
