import chainer
import chainer.functions as F
import numpy as np
from numpy.testing import assert_allclose

from convcp.baselines.adam import Adam
from convcp.baselines.layers import Layer
from convcp.baselines.wiring import Wiring

WIRING = Wiring((4, 5, 3), 7, (3, 3), 2, 1)


def descend(build, inputs, deferred):
    layer = Layer(WIRING, np.random.default_rng(0))
    layer.W.array[...] = 0
    optimizer, layer.defers_gradient = build(layer), deferred
    for x in inputs:
        layer.cleargrads()
        F.sum(layer(x)).backward()
        assert (layer.W.grad is None) == deferred
        optimizer.update()
    return layer


def test_fused_update_equals_chainers():
    sizes = np.logspace(-7, 1, 60, dtype=np.float32).reshape(*WIRING.inputs, 1)  # around epsilon
    inputs = sizes * np.random.default_rng(0).standard_normal((30, *WIRING.inputs, 2), np.float32)
    fused = descend(Adam(1e-2, 0.99, 1e-4).build, inputs, deferred=True)
    own = descend(chainer.optimizers.Adam(1e-2, beta2=0.99, eps=1e-4).setup, inputs, False)
    assert_allclose(fused.W.array, own.W.array, rtol=1e-3, atol=1e-7)
    assert_allclose(fused.b.array, own.b.array, rtol=1e-6)


def test_idle_moments_become_zero_instead_of_denormal():
    inputs = np.zeros((900, *WIRING.inputs, 1), np.float32)
    inputs[0] = 1
    state = descend(Adam(1e-2, 0.9, 1e-4).build, inputs, deferred=True).W.update_rule.state
    assert not state["m"].any() and not state["v"].any()
