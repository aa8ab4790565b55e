"""Pictures of training, from an estimator fitted with `keep_history=True`.

They are plain matplotlib figures, made without pyplot: call `savefig`, or show them in a notebook.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from corerbf.base import new_rows
from corerbf.history import History, Snapshot

UNIT_COLOR = "#c0392b"
DATA_COLOR = "#5d7a94"


def draw_units(
    ax: Axes, points: np.ndarray, centers: np.ndarray, widths: np.ndarray | None = None
) -> None:
    """Dots for the 2-D points, a plus for each centre, and a circle of radius σ around it."""
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=6,
        color=DATA_COLOR,
        linewidths=0,
        rasterized=len(points) > 5000,
    )
    ax.scatter(centers[:, 0], centers[:, 1], s=60, color=UNIT_COLOR, marker="+", linewidths=1.3)
    if widths is not None:
        circles = EllipseCollection(
            2 * widths, 2 * widths, 0, units="xy", offsets=centers, offset_transform=ax.transData
        )
        circles.set(facecolor="none", edgecolor=UNIT_COLOR, alpha=0.3)
        ax.add_collection(circles, autolim=False)
    # The same view in every panel, wherever the units have gone.
    low, high = points.min(0), points.max(0)
    middle, half = (low + high) / 2, 0.6 * (high - low).max() or 1.0
    ax.set_xlim(middle[0] - half, middle[0] + half)
    ax.set_ylim(middle[1] - half, middle[1] + half)
    ax.set_aspect("equal")


def plot_epochs(
    estimator: Any,
    X: ArrayLike,
    epochs: Sequence[int] | None = None,
    features: tuple[int, int] = (0, 1),
) -> Figure:
    """A panel of the units over two `features` of X for each epoch; 0 is the start."""
    history, points = _history(estimator), _points(estimator, X, features)
    last = len(history) - 1
    if epochs is None:
        epochs = sorted({0, 1, max(1, last // 3), last})
    if len(epochs) == 0 or not all(0 <= epoch <= last for epoch in epochs):
        raise ValueError(f"epochs must be one or more numbers from 0 to {last}, not {epochs}.")
    figure = Figure(figsize=(3.2 * len(epochs), 3.3), layout="constrained")
    for ax, epoch in zip(figure.subplots(1, len(epochs), squeeze=False)[0], epochs, strict=True):
        _draw_epoch(ax, points, history[epoch], epoch, features)
    return figure


def plot_history(estimator: Any) -> Figure:
    """The number of units, and each unit's width and relevance, by epoch."""
    history = _history(estimator)
    figure = Figure(figsize=(10, 3), layout="constrained")
    count, widths, relevance = figure.subplots(1, 3, sharex=True)
    count.plot(history.n_units, ".-", color=UNIT_COLOR)
    count.set(ylabel="Units", ylim=(0, None))
    count.yaxis.set_major_locator(MaxNLocator(integer=True))
    for ax, name, label in ((widths, "widths", "Width σ"), (relevance, "relevance", "Relevance")):
        ax.plot(history.per_unit(name), ".-", markersize=3, linewidth=1)
        ax.set_ylabel(label)
    for ax in figure.axes:
        ax.set_xlabel("Epoch")
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def animate(estimator: Any, X: ArrayLike, features: tuple[int, int] = (0, 1)) -> FuncAnimation:
    """A frame for each epoch. Use `.save("core.gif", writer="pillow")` or `.to_jshtml()`."""
    history, points = _history(estimator), _points(estimator, X, features)
    figure = Figure(figsize=(4, 4))
    ax = figure.subplots()

    def draw(epoch: int) -> list:
        ax.clear()
        _draw_epoch(ax, points, history[epoch], epoch, features)
        return []

    return FuncAnimation(figure, draw, frames=len(history), interval=300)


def _draw_epoch(
    ax: Axes, points: np.ndarray, snapshot: Snapshot, epoch: int, features: tuple[int, int]
) -> None:
    draw_units(ax, points, snapshot.centers[:, list(features)], snapshot.widths)
    count = len(snapshot.ids)
    ax.set_title(f"{f'Epoch {epoch}' if epoch else 'Start'}: {count} unit{'s' * (count != 1)}")


def _history(estimator: Any) -> History:
    check_is_fitted(estimator)
    if estimator.history_ is None:
        raise ValueError("There is no history to plot. Fit with keep_history=True.")
    return estimator.history_


def _points(estimator: Any, X: ArrayLike, features: tuple[int, int]) -> np.ndarray:
    rows = new_rows(estimator, X)
    if len(features) != 2 or not all(feature in range(rows.shape[1]) for feature in features):
        raise ValueError(
            f"features must be two column numbers from 0 to {rows.shape[1] - 1}, not {features}."
        )
    return rows[:, list(features)]
