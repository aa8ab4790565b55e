"""The poster's panel (d): does it pay to let more than one filter answer?"""

from statistics import fmean

from matplotlib.figure import Figure

from experiments.framework import ERROR, Context, Experiment, run_as_script
from experiments.framework.claims.poster import WIDE_ERROR
from experiments.panels import ratios
from experiments.setups import CIFAR, PANELS, Panels, Setup, seeds_caption

METHODS = {f"Winner ratio {ratio:g}": ratio for ratio in ratios.RATIOS}
CONTROL = "test error with untrained filters (%)"


def _record(context: Context, method: str, metric: str, errors: list[float], setup: Setup) -> None:
    context.measured(
        method,
        setup.column,
        metric,
        errors,
        protocol=setup.protocol,
        comparable=setup == CIFAR,
        footnote=setup.shortening,
    )


def ranking(errors: dict[float, list[float]]) -> str:
    """Ratio 0 beside its nearest rival, from each ratio's errors."""
    error, ratio = min((fmean(runs), ratio) for ratio, runs in errors.items() if ratio)
    return (
        f"The poster finds a ratio of 0 best. Here it has an error of {fmean(errors[0]):.2f} %, "
        f"and the best of the others, {ratio:g}, has {error:.2f} %."
    )


def _check_on_wide(context: Context, wide: Setup, chosen: dict[str, float]) -> None:
    methods = [method for method, ratio in chosen.items() if ratio in ratios.RATIOS[:2]]
    records = context.map(
        lambda method: wide.result(context, context.seed, chosen[method]), methods
    )
    for method, error in zip(methods, ratios.errors(records), strict=True):
        _record(context, method, WIDE_ERROR, [error], wide)


def run(context: Context, panels: Panels | None = None) -> None:
    panels = panels or PANELS[context.scale]
    setup = panels.sweep
    chosen = {method: ratio for method, ratio in METHODS.items() if context.wants(method)}
    arms = ratios.measure(context, setup, tuple(chosen.values()))
    for method, arm in zip(chosen, arms, strict=True):
        _record(context, method, ERROR, ratios.errors(arm.learned), setup)
        _record(context, method, CONTROL, ratios.errors(arm.untrained), setup.untrained())
    if panels.wide:
        _check_on_wide(context, panels.wide, chosen)
    if len(arms) < len(METHODS):
        return

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    at_the_end, on_the_way = figure.subplots(1, 2)
    ratios.draw(at_the_end, arms)
    ratios.draw_curves(on_the_way, arms)
    figure.suptitle(f"(d) Winner ratios on {setup.title}")
    context.figure(
        figure,
        f"Left: the final test error, with a dot for each seed. Right: the competitive filters' "
        f"during the read-out's training. {setup.protocol}. A ratio holds in both phases. "
        f"{seeds_caption(context)}",
    )
    context.finding(ranking({arm.ratio: ratios.errors(arm.learned) for arm in arms}))


EXPERIMENT = Experiment(
    title="Panel (d): winner ratios",
    description="With a ratio above 0, that share of a layer's filters answers at each position, "
    "each by its rank. Still only one learns. The poster's text does not list its ratios.",
    cost={"quick": "6 s", "laptop": "~4 h", "paper": "~27 h"},
    run=run,
    rules="replaced",
    methods=tuple(METHODS),
    datasets=(CIFAR.column,),
)

if __name__ == "__main__":
    run_as_script(__file__)
