"""Three ways to disturb pictures on the 0–255 scale. Strengths are shares of that range."""

import math
from collections.abc import Callable

import chainer
import chainer.functions as F
import numpy as np

from convcp.datasets import Dataset
from convcp.datasets.scaling import WHITE

Scorer = Callable[[np.ndarray], np.ndarray]  # from pictures to a score for each class

GRADIENT_STEPS = 10
FIRST_AREA, LAST_AREA = 0.3, 0.01  # of the searched square, as shares of the picture
ROUNDING = 2e-5  # of a score. Without it, the order of a sum would decide between equal margins


def _limited(pictures: np.ndarray) -> np.ndarray:
    return np.clip(pictures, 0, WHITE).astype(np.float32)


def add_noise(pictures: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    return _limited(pictures + rng.normal(0, sigma * WHITE, pictures.shape))


def follow_gradient(
    network: chainer.Chain, data: Dataset, pictures: np.ndarray, labels: np.ndarray, limit: float
) -> np.ndarray:
    """Climb a network's loss along the gradient's sign. No pixel moves by more than `limit`."""
    reach = limit * WHITE
    moved = original = pictures.astype(np.float32)
    for _ in range(GRADIENT_STEPS):
        x = chainer.Variable(data.scale(moved))
        with chainer.using_config("train", False):
            (slope,) = chainer.grad([F.softmax_cross_entropy(network(x), labels)], [x])
        moved = moved + 2.5 * reach / GRADIENT_STEPS * np.sign(slope.array)
        moved = _limited(np.clip(moved, original - reach, original + reach))
    return moved


def margins(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How far the right class leads the best of the others."""
    is_right = labels[:, None] == np.arange(scores.shape[1])
    return scores[is_right] - np.where(is_right, -np.inf, scores).max(axis=1)


def search_squares(
    scorer: Scorer,
    pictures: np.ndarray,
    labels: np.ndarray,
    limit: float,
    queries: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Random search that sees only scores, so masked gradients are no defence against it.

    Each query moves a square of the picture to ±`limit` from the original, and the change stays
    if it lowers the margin. Squares shrink. A picture is left alone once it is misclassified.
    """
    count, _, height, width = pictures.shape
    best = pictures.astype(np.float32)
    margin = margins(scorer(best), labels)
    for area in np.geomspace(FIRST_AREA, LAST_AREA, queries):
        side = max(1, round(math.sqrt(area) * min(height, width)))
        # Drawn for all pictures, so that each classifier meets the same proposals.
        top, left = (rng.integers(n - side + 1, size=(count, 1)) for n in (height, width))
        shift = rng.choice([-1, 1], (count, 1, 1, 1)) * limit * WHITE
        (open_,) = np.nonzero(margin >= 0)
        if not len(open_):
            break
        rows, columns = np.arange(height) - top[open_], np.arange(width) - left[open_]
        in_rows, in_columns = ((offsets >= 0) & (offsets < side) for offsets in (rows, columns))
        inside = in_rows[:, None, :, None] & in_columns[:, None, None, :]
        tried = np.where(inside, _limited(pictures[open_] + shift[open_]), best[open_])
        tried_margin = margins(scorer(tried), labels[open_])
        better = tried_margin < margin[open_] - ROUNDING
        best[open_[better]], margin[open_[better]] = tried[better], tried_margin[better]
    return best
