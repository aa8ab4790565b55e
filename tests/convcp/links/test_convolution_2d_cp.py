import chainer
import chainer.functions as F
import numpy as np
import pytest
from numpy.testing import assert_allclose

import convcp.add_forward_grad  # noqa: F401
from convcp.links.convolution_2d_cp import Convolution2DCP

X = np.random.default_rng(0).normal(size=(3, 2, 6, 5)).astype(np.float32)


def by_the_equations(layer, x, k, rho):
    """Equations 1 and 2, a patch at a time, for a 2x3 kernel at stride (2, 1) and padding 1."""
    W = layer.W.array
    b = 0 if layer.b is None else layer.b.array
    x = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
    gW, wins = np.zeros_like(W), np.zeros(len(W))
    for picture in x:
        for top in range(0, x.shape[2] - 1, 2):
            for left in range(x.shape[3] - 2):
                patch = picture[:, top : top + 2, left : left + 3]
                learners = np.argsort((W * patch).sum(axis=(1, 2, 3)) + b)[-k:]
                gW[learners] -= rho * patch
                wins[learners] += 1
    return gW, -layer.cf * (1 / len(W) - wins / wins.sum())


@pytest.mark.parametrize(("wr", "k"), [(0, 1), (0.2, 1), (0.4, 3), (1, 8), (2, 8)])
@pytest.mark.parametrize("nobias", [False, True])
def test_gradients_follow_the_equations(wr, k, nobias):
    bias = np.linspace(-0.5, 0.5, 8, dtype=np.float32)
    layer = Convolution2DCP(2, 8, (2, 3), (2, 1), 1, nobias, initial_bias=bias, wr=wr, cf=3.0)
    y = layer(X)
    layer.cleargrads()
    y.forward_grad(rho=0.1)
    gW, gb = by_the_equations(layer, X, k, rho=0.1)
    assert_allclose(layer.W.grad, gW, atol=1e-5)
    if not nobias:
        assert_allclose(layer.b.grad, gb, atol=1e-6)


def test_the_conscience_takes_no_part_in_the_output():
    layer = Convolution2DCP(2, 4, 3, initial_bias=7)
    assert_allclose(layer(X).array, F.convolution_2d(X, layer.W).array)


def test_filters_start_at_unit_length_also_when_sized_by_the_first_input():
    layer = Convolution2DCP(None, 4, 3)
    layer.norm()
    layer(X)
    assert_allclose(np.linalg.norm(layer.W.array.reshape(4, -1), axis=1), 1, rtol=1e-6)


def test_a_filter_of_zeros_stays_finite():
    assert not Convolution2DCP(1, 2, 3, initialW=0).W.array.any()


def test_a_layer_without_frad_neither_learns_nor_counts():
    first, second = Convolution2DCP(2, 4, 3), Convolution2DCP(4, 4, 1, with_frad=False)
    first.cleargrads()
    first(X).forward_grad()
    alone = first.W.grad
    first.cleargrads(), second.cleargrads()
    second(first(X)).forward_grad()
    assert_allclose(first.W.grad, alone)
    assert second.W.grad is None


@pytest.mark.parametrize("with_bp", [False, True])
def test_with_bp_decides_whether_errors_reach_and_pass_the_layer(with_bp):
    layer, x = Convolution2DCP(2, 4, 3, with_bp=with_bp), chainer.Variable(X)
    layer.cleargrads()
    F.sum(layer(x)).backward()
    assert [v.grad is not None for v in (x, layer.W, layer.b)] == [with_bp] * 3


def test_forward_grad_without_a_graph_says_so():
    with chainer.no_backprop_mode():
        y = Convolution2DCP(2, 4, 3)(X)
    with pytest.raises(ValueError, match="no_backprop_mode"):
        y.forward_grad()
