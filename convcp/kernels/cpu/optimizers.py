"""Chainer's optimizers, on vectors of weights, so that a gradient need never be stored."""

from typing import Any, NamedTuple

import numpy as np

from convcp.kernels.cpu.compiling import inline
from convcp.kernels.cpu.layout import GROUP
from convcp.kernels.cpu.simd import flush, multiply_add, splat, square_root

SGD, MOMENTUM, ADAM, ADADELTA = range(4)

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
