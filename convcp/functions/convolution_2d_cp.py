"""A convolution whose filters compete for their input patches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import chainer
import chainer.functions as F
from chainer.utils import conv

from convcp.models.description import CONSCIENCE, Pair, as_pair

Join = Callable[[Any, Any], None]
_join: ContextVar[Join | None] = ContextVar("join", default=None)


@contextmanager
def joined_by(join: Join | None) -> Iterator[None]:
    """Let `join` add other processes' patch sums and win counts to each layer's, in place."""
    token = _join.set(join)
    try:
        yield
    finally:
        _join.reset(token)


class Competition(chainer.FunctionNode):
    """Passes on u = conv(x, W) unchanged, and keeps what `forward_grad` needs.

    Its inputs are (u, x, W), and the conscience b if the layer has one.
    """

    def __init__(
        self, stride: Pair, pad: Pair, with_frad: bool, with_bp: bool, wr: float, cf: float
    ) -> None:
        self.stride, self.pad = stride, pad
        self.with_frad, self.with_bp = with_frad, with_bp
        self.wr, self.cf = wr, cf

    def forward(self, inputs: tuple[Any, ...]) -> tuple[Any]:
        if self.with_frad:
            self.retain_inputs(tuple(range(len(inputs))))
        return (inputs[0],)

    def backward(self, indexes: tuple[int, ...], gradients: tuple[Any]) -> list[Any]:
        (gu,) = gradients
        # b takes no part in the output, but the original gives it a bias's gradient anyway.
        by_input = {0: gu, 3: F.sum(gu, axis=(0, 2, 3))} if self.with_bp else {}
        return [by_input.get(index) for index in indexes]

    def learners(self, scores: Any) -> Any:
        """The condition of equation 1: which filters learn at each position."""
        xp = chainer.backend.get_array_module(scores)
        filters = scores.shape[1]
        k = min(int(filters * self.wr), filters)
        if k <= 1:
            return scores == scores.max(axis=1, keepdims=True)
        return scores >= xp.sort(scores, axis=1)[:, filters - k, None]

    def dense_patch_sums(self, x: Any, learners: Any, kernel: Pair) -> Any:
        """For each filter, the sum of the input patches at which it learns."""
        xp = chainer.backend.get_array_module(x)
        patches = conv.im2col(x, *kernel, *self.stride, *self.pad)
        return xp.tensordot(learners.astype(x.dtype), patches, ((0, 2, 3), (0, 4, 5)))

    def patch_sums(self, x: Any, learners: Any, kernel: Pair) -> Any:
        """On a GPU, with one learner at each position, a kernel adds only the winners' patches."""
        is_on_gpu = isinstance(x, chainer.backends.cuda.ndarray)
        if is_on_gpu and x.dtype == "float32" and int(learners.shape[1] * self.wr) <= 1:
            from convcp.kernels.cuda.update import patch_sums  # needs CuPy

            return patch_sums(x, learners, kernel, self.stride, self.pad)
        return self.dense_patch_sums(x, learners, kernel)

    def add_gradients(self, rho: float, damping: float) -> None:
        """Equations 1 and 2, as gradients that an optimizer descends."""
        u, x, W, *conscience = self.get_retained_inputs()
        b = conscience[0] if conscience else None
        learners = self.learners(u.array if b is None else u.array + b.array[:, None, None])

        sums, wins = self.patch_sums(x.array, learners, W.shape[2:]), learners.sum(axis=(0, 2, 3))
        if (join := _join.get()) is not None:
            join(sums, wins)

        _add_gradient(W, -rho * damping * sums)
        if b is not None:
            _add_gradient(b, -self.cf * damping * (1 / len(wins) - wins / wins.sum()))


def _add_gradient(parameter: chainer.Variable, gradient: Any) -> None:
    gradient = gradient.astype(parameter.dtype, copy=False)
    parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient


def convolution_2d_cp(
    x: Any,
    W: Any,
    b: Any = None,
    stride: int | Pair = 1,
    pad: int | Pair = 0,
    with_frad: bool = True,
    with_bp: bool = True,
    wr: float = 0.0,
    cf: float = CONSCIENCE,
) -> chainer.Variable:
    """u = conv(x, W), marked so that `forward_grad` trains W and the conscience b.

    Args:
        b: Added to u only to choose the learners. It takes no part in the output.
        with_frad: Whether `forward_grad` trains and counts this layer.
        with_bp: Whether error gradients reach this layer and pass through it.
        wr: The share of the filters that learn at each position. 0 is winner-takes-all.
        cf: The conscience coefficient C.
    """
    x, W = chainer.as_variable(x), chainer.as_variable(W)
    u = F.convolution_2d(x, W, stride=stride, pad=pad)
    competition = Competition(as_pair(stride), as_pair(pad), with_frad, with_bp, wr, cf)
    return competition.apply((u, x, W) if b is None else (u, x, W, b))[0]
