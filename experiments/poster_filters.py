"""The poster's panels (b), (c), (e) and (f): what the filters learn, and what conscience adds."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from convcp.plots import plot_filters
from experiments.framework import ERROR, Context, Experiment, run_as_script
from experiments.panels import filters
from experiments.panels.filters import FIRST, SECOND, Filters
from experiments.setups import CIFAR, PANELS, RUNS, Panels

WITH, WITHOUT = "With conscience", "Without conscience"
COLOURS = "Red, green and blue each stand for a third of the first stage's filters."
MOST_SHOWN = 256  # in pixel space, where a filter is 14 pixels wide


def _record(context: Context, method: str, stacks: list[Filters]) -> None:
    setup = stacks[0].setup
    record = partial(context.measured, method, comparable=setup.data == CIFAR.data)
    counted = f"the output's winners on {stacks[0].pictures:,} training pictures"
    for layer, name in ((FIRST, "conv1"), (SECOND, "conv2")):
        for metric, share, which in (
            ("ever win in training (%)", Filters.ever_won, "those that move at all"),
            ("leave their random start (%)", Filters.left_start, "those that turn by over 45°"),
            ("win after training (%)", Filters.still_winning, counted),
            ("wins of the busiest tenth (%)", Filters.busiest_tenth, counted),
        ):
            shares = [share(stack, layer) for stack in stacks]
            record(name, metric, shares, protocol=f"{setup.stack_protocol}; {which}")
    errors = [setup.result(context, stack.job.seed)["test_error"] for stack in stacks]
    record(setup.column, ERROR, errors, protocol=setup.protocol)


def _comparison(full: Filters, without: Filters) -> Figure:
    figure = Figure(figsize=(11, 7.4), layout="constrained")
    for axes, layer, name in zip(
        figure.subplots(2, 3), (FIRST, SECOND), ("conv1", "conv2"), strict=True
    ):
        full.draw(axes[0], layer, f"{name} with conscience")
        without.draw(axes[1], layer, f"{name} without")
        for stack, label, color in ((full, WITH, "C3"), (without, WITHOUT, "C0")):
            wins = np.sort(stack.winnings[layer].wins)[::-1]
            shares = np.insert(100 * wins.cumsum() / wins.sum(), 0, 0)
            axes[2].plot(shares, color=color, label=label)
        axes[2].plot([0, len(wins)], [0, 100], ":", color="0.45", label="Equal shares")
        axes[2].set(xlabel=f"Busiest filters of {name}", ylabel="Their share of the wins (%)")
        axes[2].xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes[2].grid(alpha=0.3)
        axes[2].legend(frameon=False, fontsize="small", loc="lower right")
    figure.suptitle(f"The conscience on {full.setup.title}")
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
    (full, *others), without = filters.measure(context, panels, RUNS[context.scale])
    _record(context, WITH, [full, *others])
    _record(context, WITHOUT, [without])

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
        _comparison(full, without),
        f"{full.setup.stack_protocol}, from the same start, with C = 5 and with C = 0. {COLOURS}",
        "conscience",
    )


EXPERIMENT = Experiment(
    title="Panels (b), (c), (e), (f): filters",
    description="The filters of both stages, with the conscience and without. A filter learns only "
    "where it wins, so one that never wins keeps its random start. The conscience takes part in "
    "training alone: afterwards the largest response wins. The poster's "
    "conv1 is the layer conv1s. The figures show the first seed.",
    cost={"quick": "13 s", "laptop": "~100 min", "paper": "~100 min"},
    run=run,
    rules="replaced",
    datasets=(CIFAR.column,),
)

if __name__ == "__main__":
    run_as_script(__file__)
