"""Locally connected layers and their learned inverses, as Chainer links."""

import math
from dataclasses import dataclass

import chainer
import chainer.functions as F
import numpy as np
from chainer import Variable

from convcp.baselines.wiring import Array, Wiring


@dataclass(eq=False)
class Affine(chainer.Function):
    """Maps x, W and b to W x + b over a wiring, or to Wᵀ x + b if `transposed`."""

    wiring: Wiring
    transposed: bool = False
    feedback: Array | None = None  # carries the error down in place of W
    spare: Array | None = None  # may be overwritten with W's gradient

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array]:
        x, W, b = inputs
        product = self.wiring.down if self.transposed else self.wiring.up
        return (product(W, x) + b[..., None],)

    def backward(self, inputs: tuple[Array, ...], gradients: tuple[Array]) -> tuple[Array, ...]:
        (x, W, b), (gy,), wiring = inputs, gradients, self.wiring
        gx = None
        if self.inputs[0].requires_grad:
            product = wiring.up if self.transposed else wiring.down
            gx = product(W if self.feedback is None else self.feedback, gy)
        above, below = (x, gy) if self.transposed else (gy, x)
        gW, self.spare = wiring.outer(above, below, out=self.spare), None
        gb = gy.sum(axis=(0, 1, 3) if wiring.shared else 3).reshape(b.shape)
        return gx, gW, gb


def glorot_uniform(wiring: Wiring, random: np.random.Generator) -> np.ndarray:
    weights = random.random(wiring.weight_shape, np.float32)
    weights -= 0.5
    weights *= 2 * math.sqrt(6 / (wiring.fan_in + wiring.fan_out))
    return weights


class Layer(chainer.Link):
    """W h + b. Once it has `feedback` weights, errors pass down through them instead of W."""

    transposed = False

    def __init__(self, wiring: Wiring, random: np.random.Generator) -> None:
        super().__init__()
        self.wiring = wiring
        self.feedback: Array | None = None
        self._spare: Array | None = None
        units = wiring.inputs if self.transposed else wiring.outputs
        biases = np.zeros((1, 1, units[2]) if wiring.shared else units, np.float32)
        with self.init_scope():
            self.W = chainer.Parameter(glorot_uniform(wiring, random))
            self.b = chainer.Parameter(biases)

    def forward(self, h: Variable | Array) -> Variable:
        spare = None
        if chainer.config.enable_backprop:
            spare, self._spare = self._spare, None
        return Affine(self.wiring, self.transposed, self.feedback, spare)(h, self.W, self.b)

    def recycle_gradients(self) -> None:
        """Clear them, and keep the memory for the next: fresh pages can cost more than the step."""
        self._spare = self.W.grad
        self.cleargrads()


class Inverse(Layer):
    """g(h) = tanh(V h + c), from a wiring's outputs back to its inputs. V is Wᵀ, and c is b."""

    transposed = True

    def forward(self, h: Variable | Array) -> Variable:
        return F.tanh(super().forward(h))
