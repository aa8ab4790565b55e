"""The poster's panel (a): how fast the read-out learns, against backpropagation."""

from matplotlib.figure import Figure

from experiments.framework import Context, Experiment, run_as_script
from experiments.panels import curves
from experiments.setups import CIFAR, PANELS, Panels, seeds_caption

SHARES = (1 / 150, 1 / 15, 1 / 3, 1)  # of the schedule, at which the table reads the curves


def run(context: Context, panels: Panels | None = None) -> None:
    panels = panels or PANELS[context.scale]
    setup = curves.setup_of(panels)
    results = curves.measure(context, setup)
    protocols = {
        curves.OURS: setup.protocol,
        curves.BASELINE: setup.baseline_protocol,
        curves.UNTRAINED: setup.untrained().protocol,
    }
    for method, records in results.items():
        errors = [dict(record["curve"]) for record in records]
        for done in (round(share * setup.readout) for share in SHARES):
            if done in errors[0]:
                context.measured(
                    method,
                    setup.column,
                    f"test error after {done:,} iterations (%)",
                    [each[done] for each in errors],
                    protocol=protocols[method],
                    comparable=setup == CIFAR and method != curves.UNTRAINED,
                )

    figure = Figure(figsize=(5.5, 3.8), layout="constrained")
    curves.draw(ax := figure.subplots(), results)
    ax.set_title(f"(a) Fine-tuning on {setup.title}")
    context.figure(
        figure,
        f"Test error during training with labels. {setup.protocol}. {setup.baseline_protocol}. "
        "The competitive iterations, which need no labels, come before these curves start. "
        f"{seeds_caption(context)}",
    )


EXPERIMENT = Experiment(
    title="Panel (a): learning curves",
    description="A linear read-out on frozen filters, against a network that learns all its layers "
    "by backpropagation. The untrained filters are our control.",
    cost={"quick": "13 s", "laptop": "~90 min", "paper": "~90 min"},
    run=run,
    rules="replaced",
    datasets=(CIFAR.column,),
)

if __name__ == "__main__":
    run_as_script(__file__)
