"""The poster's six CIFAR-10 panels in one figure."""

from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from experiments.framework import Context, Experiment, run_as_script
from experiments.panels import curves, filters, ratios
from experiments.setups import CIFAR, PANELS, Panels, seeds_caption


def run(context: Context, panels: Panels | None = None) -> None:
    panels = panels or PANELS[context.scale]
    (full,), without = filters.measure(context, panels)
    figure = Figure(figsize=(12, 8), layout=ConstrainedLayoutEngine(hspace=0.07))
    axes = figure.subplot_mosaic("abc;def", width_ratios=(1.15, 1, 1))
    curves.draw(axes["a"], curves.measure(context, curves.setup_of(panels)))
    axes["a"].set_title("(a) Fine-tuning")
    ratios.draw(axes["d"], ratios.measure(context, panels.sweep))
    narrower = ", on a narrower network" * (panels.sweep.network != full.setup.network)
    axes["d"].set_title(f"(d) Winner ratios{narrower}")
    for letter, (stack, layer, title) in filters.panels(full, without).items():
        stack.draw(axes[letter], layer, title)
        axes[letter].set_anchor("N")
    figure.suptitle(f"Competitive learning on {full.setup.title}", fontweight="bold")
    context.figure(
        figure,
        f"All but (d): {full.setup.stack_protocol}. (d): {panels.sweep.stack_protocol}. "
        f"{seeds_caption(context)} The filters are those of seed {context.seed}. In conv2, red, "
        "green and blue each stand for a third of the first stage's filters.",
    )


EXPERIMENT = Experiment(
    title="The six panels",
    description="Panels (a) to (f) together. Their runs are those of poster_learning_curves, "
    "poster_filters and poster_winner_ratio, which give each panel singly, with its numbers.",
    cost={"quick": "25 s", "laptop": "~6 h", "paper": "~28 h"},
    run=run,
    datasets=(CIFAR.column,),
)

if __name__ == "__main__":
    run_as_script(__file__)
