"""The read-out's losses with their gradients, and its error rates."""

from collections.abc import Callable, Iterable
from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from convcp.errors import InputError

Loss = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]


def cross_entropy(scores: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    right = np.arange(len(labels)), labels
    shifted = scores - scores.max(axis=1, keepdims=True)
    errors = np.exp(np.maximum(shifted, -50))  # smaller ones would end as slow denormals
    totals = errors.sum(axis=1)
    loss = np.mean(np.log(totals) - shifted[right], dtype=np.float64)
    errors /= totals[:, None]
    errors[right] -= 1
    return float(loss), errors / len(labels)


def squared_error(scores: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Against one-hot targets, averaged over samples and classes."""
    errors = scores.copy()
    errors[np.arange(len(labels)), labels] -= 1
    return float(np.mean(errors * errors, dtype=np.float64)), 2 * errors / errors.size


def squared_hinge(scores: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Each class against the rest, as in a linear support vector machine."""
    signs = np.where(labels[:, None] == np.arange(scores.shape[1]), 1, -1).astype(scores.dtype)
    shortfalls = np.maximum(1 - signs * scores, 0)
    loss = np.mean(shortfalls * shortfalls, dtype=np.float64)
    return float(loss), -2 * signs * shortfalls / shortfalls.size


def graph_loss(scores: chainer.Variable, labels: Any, mse: bool) -> chainer.Variable:
    if not mse:
        return F.softmax_cross_entropy(scores, labels)
    targets = labels[:, None] == scores.xp.arange(scores.shape[1])
    return F.mean_squared_error(scores, targets.astype(scores.dtype))


def _classes_ahead(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of tied classes the lower leads."""
    if not np.isfinite(scores).all():
        raise InputError("the network's outputs are not finite: training diverged; lower the rate")
    right = scores[np.arange(len(labels)), labels][:, None]
    lower = np.arange(scores.shape[1]) < labels[:, None]
    return ((scores > right) | ((scores == right) & lower)).sum(axis=1)


def error_rate(scores: np.ndarray, labels: np.ndarray, top: int = 1) -> float:
    """The percentage of labels outside the `top` best scores."""
    return 100 * int((_classes_ahead(scores, labels) >= top).sum()) / len(labels)


def error_rates(scored: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, Any]:
    """A record's errors, from batches of scores and labels of which none is kept."""
    wrong = far_off = count = 0
    for scores, labels in scored:
        ahead = _classes_ahead(scores, labels)
        wrong, far_off = wrong + int((ahead >= 1).sum()), far_off + int((ahead >= 5).sum())
        count += len(labels)
    return {
        "test_error": 100 * wrong / count,
        "top5_error": 100 * far_off / count,
        "test_samples": count,
    }
