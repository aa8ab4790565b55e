import chainer
import numpy as np
from numpy.testing import assert_allclose

from convcp.baselines.adam import Adam


def descend(build, gradients):
    link = chainer.Link()
    with link.init_scope():
        link.W = chainer.Parameter(np.zeros_like(gradients[0]))
    optimizer = build(link)
    for gradient in gradients:
        link.W.grad = gradient
        optimizer.update()
    return link.W


def test_fused_update_equals_chainers():
    sizes = np.logspace(-7, 1, 37, dtype=np.float32)  # on both sides of epsilon
    gradients = sizes * np.random.default_rng(0).standard_normal((30, 2, 37), np.float32)
    fused = descend(Adam(1e-2, 0.99, 1e-4).build, gradients)
    own = descend(chainer.optimizers.Adam(1e-2, beta2=0.99, eps=1e-4).setup, gradients)
    assert_allclose(fused.array, own.array, rtol=1e-4, atol=1e-9)


def test_idle_moments_become_zero_instead_of_denormal():
    gradients = np.zeros((900, 4), np.float32)
    gradients[0] = 1
    state = descend(Adam(1e-2, 0.9, 1e-4).build, gradients).update_rule.state
    assert not state["m"].any() and not state["v"].any()
