"""The graph and the kernels against values recorded from the original code."""

import chainer
import chainer.functions as F
import numpy as np
import pytest
from numpy.testing import assert_allclose

import convcp.add_forward_grad  # noqa: F401
from convcp.kernels.cpu.stack import CpuStack
from convcp.models.chains import Readout, Stack
from convcp.models.networks import NETWORKS

# file: network, divisor of its widths, winner ratio
SGD_RUNS = {
    "mnist_cp": ("mnist_cp", 1, 0.0),
    "lenet_cp": ("lenet_cp", 16, 0.0),
    "lenet_cp_wsa": ("lenet_cp", 16, 0.25),
    "lenet_cp_wl": ("lenet_cp_wl", 32, 0.0),
    "alex_cp": ("alex_cp", 64, 0.0),
}
RUNS = SGD_RUNS | {"mnist_cp_adam": ("mnist_cp", 2, 0.0)}


def set_parameters(chain, recorded):
    for path, parameter in chain.namedparams():
        parameter.array[...] = recorded[f"before{path}"]
    return chain


def check(chain, recorded, prefix, attribute="array"):
    for path, parameter in chain.namedparams():
        expected = recorded[f"{prefix}{path}"]
        tolerance = 2e-6 * max(1, np.abs(expected).max())
        assert_allclose(getattr(parameter, attribute), expected, atol=tolerance, err_msg=path)


@pytest.mark.parametrize("name", RUNS)
def test_graph_takes_the_recorded_competitive_steps(reference, name):
    recorded = np.load(reference / f"{name}.npz")
    network, divisor, wr = RUNS[name]
    batches = recorded["x"]
    stack = set_parameters(Stack(NETWORKS[network].narrowed(divisor), batches.shape[2]), recorded)
    optimizer = chainer.optimizers.Adam(0.001) if "adam" in name else chainer.optimizers.SGD(0.01)
    optimizer.setup(stack)

    assert_allclose(stack(batches[0], wr).array, recorded["features_before"], atol=1e-5)
    for step, x in enumerate(batches):
        y = stack(chainer.Variable(x), wr)
        stack.cleargrads()
        y.forward_grad(rho=0.01, decay=0.8)
        if step == 0:
            check(stack, recorded, "first_grad", "grad")
        optimizer.update()
        stack.norm()
    check(stack, recorded, "after")
    assert_allclose(stack(batches[0], wr).array, recorded["features_after"], atol=1e-5)


@pytest.mark.parametrize("name", SGD_RUNS)
def test_kernels_take_the_recorded_competitive_steps(reference, name):
    recorded = np.load(reference / f"{name}.npz")
    network, divisor, wr = RUNS[name]
    network = NETWORKS[network].narrowed(divisor)
    batches = recorded["x"]
    before = {n: (recorded[f"before/{n}/W"], recorded[f"before/{n}/b"]) for n in network.dampings()}
    stack = CpuStack(network, batches.shape[2:], before, wr)

    def check_features(expected):
        features = stack.features(batches[0]).toarray()
        assert_allclose(features.reshape(expected.shape), expected, atol=1e-5)

    check_features(recorded["features_before"])
    for x in batches:
        stack.step(x, rate=0.01, rho=0.01)
    for layer, (W, b) in stack.weights().items():
        assert_allclose(W, recorded[f"after/{layer}/W"], atol=1e-6)
        assert_allclose(b, recorded[f"after/{layer}/b"], atol=1e-6)
    check_features(recorded["features_after"])


def test_graph_takes_the_recorded_supervised_steps(reference):
    recorded = np.load(reference / "mnist_cp_backprop.npz")
    stack = set_parameters(Stack(NETWORKS["mnist_cp"].narrowed(2), 1), recorded)
    readout = set_parameters(Readout("fc3", 64 * 4 * 4, 10), recorded)
    optimizer = chainer.optimizers.SGD(0.01).setup(chainer.ChainList(stack, readout))

    for step, (x, t) in enumerate(zip(recorded["x"], recorded["t"], strict=True)):
        optimizer.target.cleargrads()
        F.softmax_cross_entropy(readout(stack(x)), t).backward()
        if step == 0:
            check(stack, recorded, "first_grad", "grad")
        optimizer.update()
        stack.norm()
    check(stack, recorded, "after")
    check(readout, recorded, "after")
