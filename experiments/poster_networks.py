"""The poster's diagram of its networks, drawn from their descriptions."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from convcp.models.description import Branch, Network, Shape, Stage
from convcp.models.networks import NETWORKS
from experiments.framework import Context, Experiment, run_as_script

# Each network's data, pictures and classes.
SHOWN: dict[str, tuple[str, Shape, int]] = {
    "mnist_cp": ("MNIST", (1, 28, 28), 10),
    "lenet_cp": ("CIFAR-10", (3, 32, 32), 10),
    "alex_cp": ("ImageNet", (3, 227, 227), 1000),
}
INK = "#263238"
KINDS = {
    "learns by competition, without labels": "#f6c9a8",
    "has no weights": "#eceff1",
    "learns from labels": "#cfe0f1",
}
COMPETES, FIXED, SUPERVISED = KINDS.values()
# In inches.
WIDE, NARROW, HEIGHT, PITCH, GAP, TITLE = 1.5, 1.05, 0.5, 0.6, 0.3, 0.45

Column = tuple[list[str], str, float]  # the texts of parallel boxes, their colour and their width


def _times(sizes: tuple[int, ...]) -> str:
    return "×".join(map(str, sizes))


def _branch_text(stage: Stage, branch: Branch) -> str:
    details = [_times(branch.kernel)]
    details += [f"stride {branch.stride[0]}"] * (branch.stride[0] > 1)
    details += ["WTA"] * (stage.activation == "wsa")
    return f"{branch.name}: {branch.filters:,} filters\n{', '.join(details)}"


def columns(network: Network, picture: Shape, classes: int) -> list[Column]:
    shapes = network.shapes(picture)
    found: list[Column] = [([f"Picture\n{_times(picture)}"], FIXED, NARROW)]
    for stage, shape in zip(network.stages, shapes[1:], strict=True):
        found.append(([_branch_text(stage, branch) for branch in stage.branches], COMPETES, WIDE))
        found.append(([f"Max-pool {_times(stage.pooling.size)}\n{_times(shape)}"], FIXED, NARROW))
    readout = f"{network.readout}, softmax\n{math.prod(shapes[-1]):,} → {classes:,}"
    return [*found, ([readout], SUPERVISED, 1.25)]


def _draw(ax: Axes, layers: list[Column], middle: float) -> None:
    left = 0.0
    sources: list[tuple[float, float]] = []
    for texts, color, width in layers:
        rows = [middle + PITCH * (row - (len(texts) - 1) / 2) for row in range(len(texts))]
        for text, y in zip(texts, rows, strict=True):
            corner, style = (left, y - HEIGHT / 2), "round,pad=0,rounding_size=0.06"
            ax.add_patch(FancyBboxPatch(corner, width, HEIGHT, style, fc=color, ec=INK, lw=0.8))
            ax.text(left + width / 2, y, text, ha="center", va="center", fontsize=9)
            for source in sources:
                line = {"arrowstyle": "-", "color": INK, "shrinkA": 0, "shrinkB": 0, "lw": 0.8}
                ax.annotate("", (left, y), source, arrowprops=line)
        sources = [(left + width, y) for y in rows]
        left += width + GAP


def diagram() -> Figure:
    networks = {name: columns(NETWORKS[name], *data[1:]) for name, data in SHOWN.items()}
    heights = [PITCH * max(len(texts) for texts, *_ in layers) for layers in networks.values()]
    width = max(sum(each[2] + GAP for each in layers) for layers in networks.values())
    height = sum(heights) + TITLE * (len(heights) + 1)
    figure = Figure(figsize=(width, height))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(-GAP / 2, width - GAP / 2), ylim=(height, 0))
    ax.set_axis_off()
    top = 0.0
    for (name, layers), needed in zip(networks.items(), heights, strict=True):
        ax.text(0, top + 0.8 * TITLE, f"{name}, for {SHOWN[name][0]}", weight="bold", fontsize=11)
        _draw(ax, layers, top + TITLE + needed / 2)
        top += TITLE + needed
    keys = [FancyBboxPatch((0, 0), 1, 1, fc=fill, ec=INK, label=k) for k, fill in KINDS.items()]
    ax.legend(handles=keys, loc="lower left", ncols=len(keys), frameon=False)
    return figure


def run(context: Context) -> None:
    context.figure(
        diagram(),
        "Pictures pass from left to right. Parallel layers are joined on the channel axis, and "
        "pooling has stride 2. Sizes are channels × height × width. WTA is winner-takes-all.",
    )


EXPERIMENT = Experiment(
    title="The networks",
    description="Drawn from the same descriptions that the graph and the kernels are built from.",
    cost="1 s",
    run=run,
)

if __name__ == "__main__":
    run_as_script(__file__)
