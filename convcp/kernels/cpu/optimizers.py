"""Chainer's optimizers, on vectors of weights, so that a gradient need never be stored."""

from typing import Any, NamedTuple

import numpy as np

from convcp.kernels.cpu.compiling import inline, kernel
from convcp.kernels.cpu.layout import GROUP
from convcp.kernels.cpu.simd import flush, load, multiply_add, splat, square_root, store

SGD, MOMENTUM, ADAM, ADADELTA = range(4)
MOMENTS = ((), ("v",), ("m", "v"), ("msg", "msdx"))  # of each, as Chainer names them

# Moments decay without end while a gradient is zero, as at a digit's blank border. Below this they
# move no weight, and they would become denormal numbers, which many processors are slow at.
NEGLIGIBLE = 1e-35


class Descent(NamedTuple):
    """One step's constants. Adam's rate includes its correction of the moments' bias."""

    kind: int
    rate: float
    first_gain: float = 0.0  # 1 − the momentum, Adam's β1 or AdaDelta's ρ
    second_gain: float = 0.0  # 1 − Adam's β2
    epsilon: float = 0.0
    weight_decay: float = 0.0

    @property
    def is_plain(self) -> bool:
        return self.kind == SGD and not self.weight_decay


@inline
def _all(value: float) -> Any:
    return splat(np.float32(value), GROUP)


@inline
def _average(mean: Any, new: Any, gain: float) -> Any:
    return flush(multiply_add(_all(gain), new - mean, mean), _all(NEGLIGIBLE))


@inline
def adam(w: Any, gradient: Any, mean: Any, square: Any, step: Descent) -> tuple[Any, Any, Any]:
    mean = _average(mean, gradient, step.first_gain)
    square = _average(square, gradient * gradient, step.second_gain)
    return w - _all(step.rate) * mean / (square_root(square) + _all(step.epsilon)), mean, square


@inline
def descend(w: Any, gradient: Any, moments: np.ndarray, at: int, step: Descent) -> Any:
    """The new weights. `moments` has a row for each of the optimizer's, and is updated `at`."""
    gradient = multiply_add(_all(step.weight_decay), w, gradient)
    if step.kind == SGD:
        return w - _all(step.rate) * gradient
    first, later = load(moments, at, GROUP), at + moments.size // 2
    if step.kind == MOMENTUM:
        speed = _all(1 - step.first_gain) * first - _all(step.rate) * gradient
        store(moments, at, flush(speed, _all(NEGLIGIBLE)))
        return w + speed
    second = load(moments, later, GROUP)
    if step.kind == ADAM:
        w, first, second = adam(w, gradient, first, second, step)
    else:
        first = _average(first, gradient * gradient, step.first_gain)
        move = square_root((second + _all(step.epsilon)) / (first + _all(step.epsilon))) * gradient
        w, second = w - move, _average(second, move * move, step.first_gain)
    store(moments, at, first)
    store(moments, later, second)
    return w


@kernel
def descend_all(
    weights: np.ndarray, gradients: np.ndarray, moments: np.ndarray, step: Descent
) -> None:
    """For whole groups of weights."""
    for at in range(0, len(weights), GROUP):
        w = descend(load(weights, at, GROUP), load(gradients, at, GROUP), moments, at, step)
        store(weights, at, w)
