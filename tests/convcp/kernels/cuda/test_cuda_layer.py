"""The Chainer graph on CuPy arrays, where `Convolution2DCP` uses the winner-only kernel."""

import chainer
import numpy as np
import pytest
from numpy.testing import assert_allclose

import convcp.add_forward_grad  # noqa: F401
from convcp.links.convolution_2d_cp import Convolution2DCP
from convcp.models.chains import Stack
from convcp.models.networks import NETWORKS
from tests.convcp.test_reference import RUNS, check, set_parameters
from tests.convcp.tools import cupy_or_skip

cupy = cupy_or_skip()
pytestmark = pytest.mark.gpu


def gradients(link, x):
    y = link(link.device.send(x)[:, :, 1:])  # a view, as a cropped branch gets
    link.cleargrads()
    y.forward_grad(rho=0.5)
    return [parameter.grad for parameter in link.params()]


@pytest.mark.parametrize("wr", [0.0, 0.3])
@pytest.mark.parametrize("seed", range(8))
def test_gradients_match_those_on_the_cpu_ties_included(seed, wr, no_waiting):
    rng = np.random.default_rng(seed)
    channels, filters = int(rng.integers(1, 6)), int(rng.choice([1, 5, 32, 33, 70]))
    kernel, stride, pad = (tuple(map(int, rng.integers(low, low + 3, 2))) for low in (1, 1, 0))
    link = Convolution2DCP(channels, filters, kernel, stride, pad, nobias=seed == 0, wr=wr)
    for parameter in link.params():
        parameter.array[...] = rng.integers(-8, 9, parameter.shape) / 64
    x = rng.integers(-2, 3, (3, channels, 8, 9)).astype(np.float32)

    expected = gradients(link, x)
    link.to_device(0)
    with no_waiting():
        found = gradients(link, x)
    for on_device, on_host in zip(found, expected, strict=True):
        assert_allclose(on_device.get(), on_host, atol=1e-6)


@pytest.mark.parametrize(("wr", "uses_kernel"), [(0.0, True), (0.5, False)])
def test_the_kernel_serves_winner_takes_all(emulation, wr, uses_kernel):
    emulation.launches.clear()
    gradients(Convolution2DCP(1, 8, 3, wr=wr).to_device(0), np.ones((1, 1, 5, 5), np.float32))
    assert ("add_patches" in emulation.launches) == uses_kernel


@pytest.mark.parametrize("name", RUNS)
def test_the_graph_takes_the_recorded_steps_without_waiting(reference, name, no_waiting):
    recorded = np.load(reference / f"{name}.npz")
    (network, divisor, wr), batches = RUNS[name], recorded["x"]
    stack = set_parameters(Stack(NETWORKS[network].narrowed(divisor), batches.shape[2]), recorded)
    optimizer = chainer.optimizers.Adam(0.001) if "adam" in name else chainer.optimizers.SGD(0.01)
    optimizer.setup(stack.to_device(0))
    with no_waiting():
        for x in batches:
            y = stack(cupy.asarray(x), wr)
            stack.cleargrads()
            y.forward_grad(rho=0.01, decay=0.8)
            optimizer.update()
            stack.norm()
    check(stack.to_device("@numpy"), recorded, "after")
