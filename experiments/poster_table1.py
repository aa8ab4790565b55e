"""Table 1 of the poster: test errors of five ways to learn, with controls."""

from experiments.framework import Context, Experiment, run_as_script
from experiments.table1 import comparison, convolutional, imagenet


def run(context: Context) -> None:
    convolutional.run(context)
    comparison.run(context)
    imagenet.run(context)


EXPERIMENT = Experiment(
    title="Table 1: test errors",
    description=(
        '"Ours" is the poster\'s method: filters learned by competition, without labels, under '
        "one linear layer trained on labels. The baseline is backpropagation. Difference target "
        "propagation (DTP), its simplified form (SDTP) and feedback alignment (FA) train locally "
        "connected (LC) networks. The rows under those five are not on the poster: they show what "
        "the filters add, and what the short read-out schedule leaves unused. Columns named "
        "after a folder are small stand-ins that check the ImageNet code, and reproduce nothing."
    ),
    cost={"quick": "40 s", "laptop": "~10 h", "paper": "~2 days without ImageNet"},
    run=run,
    methods=(
        convolutional.BASELINE,
        convolutional.OURS,
        *comparison.METHODS,
        *convolutional.CONTROLS,
    ),
    datasets=("MNIST", "CIFAR-10", "ImageNet"),
    ahead=convolutional.train_wide_stack,
)

if __name__ == "__main__":
    run_as_script(__file__)
