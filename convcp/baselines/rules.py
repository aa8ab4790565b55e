"""Backpropagation, feedback alignment and target propagation, on one kind of network.

A rule is a loss whose gradient is the rule's update. Losses are sums over units and means over the
batch. `layers[l]` is the paper's f with index l + 1, since lists count from 0.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import chainer
import chainer.functions as F
import numpy as np
from chainer import Variable

from convcp.baselines.layers import Inverse, Layer, SquaredDistance, glorot_uniform
from convcp.baselines.networks import Settings
from convcp.baselines.wiring import Wiring
from convcp.functions.strided import Array, empty
from convcp.kernels.cpu.memory import Pool, aligned_empty
from convcp.training.graph import restore
from convcp.training.storage import Arrays, prefixed, under


class RuleStream(IntEnum):
    """Independent uses of one seed, clear of those in convcp.training.sampling."""

    WEIGHTS = 100
    FEEDBACK = 101
    NOISE = 102
    AUGMENTATION = 103


def _by_sample(logits: Variable) -> Variable:
    return logits.reshape(logits.shape[2:]).T


def _cross_entropy(logits: Variable, labels: Array) -> Variable:
    return F.softmax_cross_entropy(_by_sample(logits), labels)


def _standard_normal(random: np.random.Generator, shape: tuple[int, ...], xp: Any = np) -> Array:
    """By Box and Muller's method, whose whole arrays are three times as fast as NumPy's own."""
    count = math.prod(shape)
    if xp is np:
        drawn = random.random(dtype=np.float32, out=aligned_empty((2, -(-count // 2)), np.float32))
    else:
        from convcp.kernels.cuda.draws import uniform_pairs  # needs CuPy

        drawn = uniform_pairs(random, -(-count // 2))
    (radii, angles), normal = drawn, empty(drawn.shape, drawn)
    xp.log(xp.subtract(1, radii, out=radii), out=radii)
    xp.sqrt(xp.multiply(radii, -2, out=radii), out=radii)
    angles *= 2 * math.pi
    xp.cos(angles, out=normal[0])
    xp.sin(angles, out=normal[1])
    normal *= radii
    return normal.reshape(-1)[:count].reshape(shape)


class Backpropagation:
    """Pictures are (N, C, H, W) and labels int32, both NumPy arrays on any `device`."""

    def __init__(
        self,
        wirings: Sequence[Wiring],
        settings: Settings,
        seed: int = 0,
        device: chainer.backend.Device | str = "@numpy",
    ) -> None:
        self.settings, self.seed, self.device = settings, seed, chainer.get_device(device)
        self.optimizers: dict[str, chainer.Optimizer] = {}
        self._pool = Pool()
        random = np.random.default_rng([seed, RuleStream.WEIGHTS])
        self.layers = chainer.ChainList(*(Layer(wiring, random) for wiring in wirings))
        self.optimizers["forward"] = settings.forward.build(self.layers.to_device(self.device))
        self._add_feedback(np.random.default_rng([seed, RuleStream.FEEDBACK]))

    @classmethod
    def count_weights(cls, wirings: Sequence[Wiring]) -> tuple[int, int]:
        """Those that learn, and those that are fixed."""
        return _count_weights(wirings), 0

    def _add_feedback(self, random: np.random.Generator) -> None:
        """Make whatever carries errors or targets down, in place of the weights."""

    def inputs(self, pictures: np.ndarray) -> Array:
        return self.device.xp.ascontiguousarray(self.device.send(pictures).transpose(2, 3, 1, 0))

    def logits(self, h: Array) -> Variable:
        for layer in self.layers[:-1]:
            h = layer(h, tanh=True)
        return self.layers[-1](h)

    def loss(self, x: Array, labels: Array, iteration: int) -> Variable:
        return _cross_entropy(self.logits(x), labels)

    def step(self, pictures: np.ndarray, labels: np.ndarray, iteration: int) -> None:
        links = [link for optimizer in self.optimizers.values() for link in optimizer.target]
        for link in links:
            link.cleargrads()
            link.defers_gradient = self.device.xp is np
        try:
            with chainer.using_device(self.device), self._pool.in_use():
                self.loss(self.inputs(pictures), self.device.send(labels), iteration).backward()
                for optimizer in self.optimizers.values():
                    optimizer.update()
        finally:
            for link in links:
                link.defers_gradient = False

    def scores(self, pictures: np.ndarray) -> np.ndarray:
        with chainer.using_device(self.device), chainer.no_backprop_mode():
            scores = _by_sample(self.logits(self.inputs(pictures)))
            return chainer.backend.CpuDevice().send(scores.array)

    def state(self) -> Arrays:
        """Weights and moments. On the CPU they are the arrays in use, to save gigabytes."""
        state: Arrays = {}
        for name, optimizer in self.optimizers.items():
            for part, source in ((name, optimizer.target), (f"{name}_adam", optimizer)):
                serializer = chainer.serializers.DictionarySerializer()
                serializer.save(source)
                state |= prefixed(part, serializer.target)
        return state

    def restore(self, state: Arrays) -> None:
        for name, optimizer in self.optimizers.items():
            restore(optimizer.target, under(name, state))
            restore(optimizer, under(f"{name}_adam", state))


class FeedbackAlignment(Backpropagation):
    """Errors pass down through fixed random weights. They come from the seed, and aren't saved."""

    @classmethod
    def count_weights(cls, wirings: Sequence[Wiring]) -> tuple[int, int]:
        return _count_weights(wirings), _count_weights(wirings[1:])

    def _add_feedback(self, random: np.random.Generator) -> None:
        for layer in self.layers[1:]:
            layer.feedback = self.device.send(glorot_uniform(layer.wiring, random))


class TargetPropagation(Backpropagation):
    """What DTP and SDTP share. Layers take bare arrays, so no gradient can pass between them.

    `h` lists the input and each layer's activity. `inverses[l]` maps h[l + 2] back to h[l + 1].
    """

    without_inverse: int  # layers at the top
    is_denoising: bool

    @classmethod
    def _inverted(cls, wirings: Sequence[Wiring]) -> Sequence[Wiring]:
        return wirings[1 : len(wirings) - cls.without_inverse]

    @classmethod
    def count_weights(cls, wirings: Sequence[Wiring]) -> tuple[int, int]:
        return _count_weights([*wirings, *cls._inverted(wirings)]), 0

    def _add_feedback(self, random: np.random.Generator) -> None:
        wirings = self._inverted([layer.wiring for layer in self.layers])
        self.inverses = chainer.ChainList(*(Inverse(wiring, random) for wiring in wirings))
        assert self.settings.inverse is not None
        self.optimizers["inverse"] = self.settings.inverse.build(
            self.inverses.to_device(self.device)
        )

    def first_target(self, h: Sequence[Array], labels: Array) -> Array:
        """The target of the highest activity that has an inverse."""
        raise NotImplementedError

    def targets(self, h: Sequence[Array], labels: Array) -> dict[int, Array]:
        """t_l = h_l − g_{l+1}(h_{l+1}) + g_{l+1}(t_{l+1})."""
        top = len(self.inverses) + 1
        t = {top: self.first_target(h, labels)}
        with chainer.no_backprop_mode():
            for level in reversed(range(1, top)):
                g = self.inverses[level - 1]
                t[level] = g(t[level + 1]).array
                t[level] -= g(h[level + 1]).array
                t[level] += h[level]
        return t

    def noise(self, batch: int, iteration: int) -> dict[int, Array]:
        """N(0, σ²) for each activity that an inverse reconstructs, the same on every device."""
        random, noise = np.random.default_rng([self.seed, RuleStream.NOISE, iteration]), {}
        for level, inverse in enumerate(self.inverses, start=1):
            noise[level] = _standard_normal(random, (*inverse.wiring.inputs, batch), self.device.xp)
            noise[level] *= self.settings.sigma
        return noise

    def inverse_loss(self, level: int, h: Array, noise: Array) -> Variable:
        """‖h̃ − g(f(h̃))‖² with h̃ = h + noise, or ‖h − g(f(h̃))‖² where the rule denoises."""
        f, g = self.layers[level], self.inverses[level - 1]
        noisy = self.device.xp.add(h, noise, out=empty(h.shape, h))
        with chainer.no_backprop_mode():
            above = F.softmax(f(noisy), axis=2) if f is self.layers[-1] else f(noisy, tanh=True)
        return SquaredDistance()(g(above.array), h if self.is_denoising else noisy)

    def loss(self, x: Array, labels: Array, iteration: int) -> Variable:
        """The sum of every layer's and every inverse's own loss: the paper's parallel training."""
        h, hidden = [x], {}
        for level, layer in enumerate(self.layers[:-1], start=1):
            hidden[level] = layer(h[-1], tanh=True)
            h.append(hidden[level].array)
        logits = self.layers[-1](h[-1])
        h.append(F.softmax(logits.array, axis=2).array)

        t, loss = self.targets(h, labels), _cross_entropy(logits, labels)
        for level, activity in hidden.items():
            loss += SquaredDistance()(activity, t[level])
        for level, noise in self.noise(len(labels), iteration).items():
            loss += self.inverse_loss(level, h[level], noise)
        return loss

    def _one_hot(self, labels: Array) -> Array:
        classes = self.device.xp.arange(self.layers[-1].wiring.channels)
        return (classes[:, None] == labels).astype(np.float32)[None, None]


class DifferenceTargetPropagation(TargetPropagation):
    without_inverse = 1
    is_denoising = False

    def first_target(self, h: Sequence[Array], labels: Array) -> Array:
        """t_{L−1} = h_{L−1} − α ∂loss/∂h_{L−1}, with each sample's own cross-entropy."""
        last = self.layers[-1]
        gradient = last.wiring.down(last.W.array, h[-1] - self._one_hot(labels))
        return h[-2] - self.settings.alpha * gradient


class SimplifiedTargetPropagation(TargetPropagation):
    without_inverse = 0
    is_denoising = True

    def first_target(self, h: Sequence[Array], labels: Array) -> Array:
        """t_L is the label's distribution."""
        return self._one_hot(labels)


def _count_weights(wirings: Sequence[Wiring]) -> int:
    return sum(math.prod(wiring.weight_shape) for wiring in wirings)


RULES: dict[str, type[Backpropagation]] = {
    "bp": Backpropagation,
    "bp-conv": Backpropagation,
    "fa": FeedbackAlignment,
    "dtp": DifferenceTargetPropagation,
    "sdtp": SimplifiedTargetPropagation,
}
