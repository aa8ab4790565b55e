"""Locally connected layers and their learned inverses, as Chainer links."""

import math
from dataclasses import dataclass
from typing import Any

import chainer
import numpy as np
from chainer import Variable
from chainer.backend import get_array_module

from convcp.baselines.wiring import Wiring
from convcp.functions.strided import Array, empty
from convcp.kernels.cpu.memory import aligned_empty


@dataclass(eq=False)
class Affine(chainer.Function):
    """Maps x, W and b to W x + b over a wiring, or to Wᵀ x + b if `transposed`."""

    wiring: Wiring
    transposed: bool = False
    tanh: bool = False  # of that, in the same memory
    feedback: Array | None = None  # carries the error down in place of W
    rule: Any = None  # an update rule that takes the factors of W's gradient in its place

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array]:
        x, W, b = inputs
        self._x = x if self.transposed else self.wiring.patches(x)
        y = (self.wiring.down if self.transposed else self.wiring.up)(W, self._x)
        y += b[..., None]
        self.retain_outputs((0,))
        return (get_array_module(y).tanh(y, out=y) if self.tanh else y,)

    def backward(self, inputs: tuple[Array, ...], gradients: tuple[Array]) -> tuple[Array, ...]:
        (x, W, _), (gy,), (y,), wiring = inputs, gradients, self.output_data, self.wiring
        if self.tanh:
            gy = _times_slope(gy, y)
        above, below = (x, wiring.patches(gy)) if self.transposed else (gy, self._x)
        gx = gW = None
        if self.inputs[0].requires_grad:
            W = W if self.feedback is None else self.feedback
            gx = wiring.up(W, below) if self.transposed else wiring.down(W, above)
        if self.rule is None:
            gW = wiring.outer(above, below)
        else:
            self.rule.outer = wiring, above, below
        # NumPy's einsum is several times as fast as its sum, and CuPy's is slow to call.
        gb = np.einsum("rcon->rco", gy) if isinstance(gy, np.ndarray) else gy.sum(axis=3)
        return gx, gW, gb.sum(axis=(0, 1), keepdims=True) if wiring.shared else gb


def _times_slope(gradient: Array, y: Array) -> Array:
    """gradient · (1 − y²), which is tanh's slope."""
    xp = get_array_module(y)
    product = xp.multiply(y, y, out=empty(y.shape, y))
    product *= gradient
    return xp.subtract(gradient, product, out=product)


class SquaredDistance(chainer.Function):
    """‖h − target‖² of (h, target), summed over the units and averaged over the batch."""

    def forward(self, inputs: tuple[Array, Array]) -> tuple[Array]:
        h, target = inputs
        xp = get_array_module(h)
        self._difference = xp.subtract(h, target, out=empty(h.shape, h))
        flat = self._difference.reshape(-1)
        return (xp.asarray(flat.dot(flat) / h.shape[3], h.dtype),)

    def backward(self, inputs: tuple[Array, Array], gradients: tuple[Array]) -> tuple[Array, None]:
        h, _ = inputs
        factor = 2 * gradients[0] / h.shape[3]
        return get_array_module(h).multiply(self._difference, factor, out=empty(h.shape, h)), None


def glorot_uniform(wiring: Wiring, random: np.random.Generator) -> np.ndarray:
    weights = random.random(dtype=np.float32, out=aligned_empty(wiring.weight_shape, np.float32))
    weights -= 0.5
    weights *= 2 * math.sqrt(6 / (wiring.fan_in + wiring.fan_out))
    return weights


class Layer(chainer.Link):
    """W h + b. Once it has `feedback` weights, errors pass down through them instead of W."""

    transposed = False
    defers_gradient = False  # to its update rule; W must then have one use in a loss

    def __init__(self, wiring: Wiring, random: np.random.Generator) -> None:
        super().__init__()
        self.wiring = wiring
        self.feedback: Array | None = None
        units = wiring.inputs if self.transposed else wiring.outputs
        biases = np.zeros((1, 1, units[2]) if wiring.shared else units, np.float32)
        with self.init_scope():
            self.W = chainer.Parameter(glorot_uniform(wiring, random))
            self.b = chainer.Parameter(biases)

    def forward(self, h: Variable | Array, tanh: bool = False) -> Variable:
        rule = self.W.update_rule if self.defers_gradient else None
        return Affine(self.wiring, self.transposed, tanh, self.feedback, rule)(h, self.W, self.b)


class Inverse(Layer):
    """g(h) = tanh(V h + c), from a wiring's outputs back to its inputs. V is Wᵀ, and c is b."""

    transposed = True

    def forward(self, h: Variable | Array, tanh: bool = True) -> Variable:
        return super().forward(h, tanh)
