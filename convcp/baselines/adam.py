"""Chainer's Adam, which on the CPU can make a gradient piece by piece as it descends it."""

from dataclasses import dataclass

import chainer
import numpy as np
from chainer.optimizers.adam import AdamRule

from convcp.baselines.wiring import OUTER, Wiring
from convcp.kernels.cpu.einsum import einsum
from convcp.kernels.cpu.memory import aligned_zeros
from convcp.kernels.cpu.optimizers import ADAM, Descent

Outer = tuple[Wiring, np.ndarray, np.ndarray]  # a gradient y xᵀ, not yet multiplied out


class _FusedRule(AdamRule):
    outer: Outer | None = None

    def init_state(self, param: chainer.Parameter) -> None:
        if param.xp is not np:
            return super().init_state(param)
        self.state.update({name: aligned_zeros(param.shape, param.dtype) for name in "mv"})

    def update_core_cpu(self, param: chainer.Parameter) -> None:
        if self.outer is None:
            return super().update_core_cpu(param)
        (wiring, y, x), self.outer, own = self.outer, None, self.hyperparam
        step = Descent(ADAM, self.alpha_t, 1 - own.beta1, 1 - own.beta2, own.eps)
        W, means, squares = map(wiring.unfolded, (param.array, self.state["m"], self.state["v"]))
        einsum(OUTER, y, wiring.patches(x), W, adam=(step, means, squares))


class _FusedAdam(chainer.optimizers.Adam):
    def create_update_rule(self) -> AdamRule:
        return _FusedRule(self.hyperparam)

    def reallocate_cleared_grads(self) -> None:
        """Chainer would fill in zeros for the gradients that are never stored."""


@dataclass(frozen=True)
class Adam:
    """β1 is 0.9. As in TensorFlow, ε is added before the correction of the moments' bias."""

    rate: float
    beta2: float
    epsilon: float

    def build(self, target: chainer.Link) -> chainer.Optimizer:
        return _FusedAdam(self.rate, beta2=self.beta2, eps=self.epsilon).setup(target)
