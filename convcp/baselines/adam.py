"""Chainer's Adam, with the CPU's update in one pass over the weights instead of a dozen."""

from dataclasses import dataclass

import chainer
import numba
import numpy as np
from chainer.optimizers.adam import AdamRule

# Moments decay without end while a gradient is zero, as at a digit's blank border. Below this they
# move no weight, and they would become denormal numbers, which many processors are slow at.
NEGLIGIBLE = np.float32(1e-35)


@numba.njit(cache=True, error_model="numpy")
def _update(
    weights: np.ndarray,
    gradients: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    constants: np.ndarray,
) -> None:
    rate, mean_gain, square_gain, epsilon = constants
    zero = np.float32(0)
    for i in range(len(weights)):
        gradient = gradients[i]
        mean = means[i] + mean_gain * (gradient - means[i])
        square = squares[i] + square_gain * (gradient * gradient - squares[i])
        means[i] = zero if abs(mean) < NEGLIGIBLE else mean
        squares[i] = zero if square < NEGLIGIBLE else square
        weights[i] -= rate / (np.sqrt(square) + epsilon) * mean


class _FusedRule(AdamRule):
    def update_core_cpu(self, param: chainer.Parameter) -> None:
        settings = self.hyperparam
        constants = self.alpha_t, 1 - settings.beta1, 1 - settings.beta2, settings.eps
        _update(
            param.array.reshape(-1),
            param.grad.reshape(-1),
            self.state["m"].reshape(-1),
            self.state["v"].reshape(-1),
            np.array(constants, np.float32),
        )


class _FusedAdam(chainer.optimizers.Adam):
    def create_update_rule(self) -> AdamRule:
        return _FusedRule(self.hyperparam)


@dataclass(frozen=True)
class Adam:
    """β1 is 0.9. As in TensorFlow, ε is added before the correction of the moments' bias."""

    rate: float
    beta2: float
    epsilon: float

    def build(self, target: chainer.Link) -> chainer.Optimizer:
        return _FusedAdam(self.rate, beta2=self.beta2, eps=self.epsilon).setup(target)
