"""Winners that the tensor cores have screened are those of single precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from convcp.kernels.cpu.stack import CpuStack
from convcp.models.description import Branch, Network, Pooling, Stage
from convcp.models.networks import NETWORKS
from tests.convcp.kernels.test_cpu_stack import random_weights, unit_weights
from tests.convcp.tools import cupy_or_skip

cupy = cupy_or_skip()
pytestmark = pytest.mark.gpu

from convcp.kernels.cuda import screen  # noqa: E402
from convcp.kernels.cuda.replay import Replay  # noqa: E402
from convcp.kernels.cuda.stack import CudaStack, _screened  # noqa: E402


@pytest.fixture
def products(monkeypatch):
    """Screens every layer that can be, and lists the rough products."""
    made, rough_responses = [], screen.rough_responses
    monkeypatch.setattr(screen, "is_worthwhile", lambda branch, shape, density: shape[0] % 8 == 0)
    monkeypatch.setattr(screen, "rough_responses", lambda *a: made.append(a) or rough_responses(*a))
    return made


def two_stages(*branches, channels=16):
    first = Stage((Branch("first", channels, (2, 2)),), Pooling((2, 2), (1, 1)))
    return Network("two", (first, Stage(branches, Pooling((2, 2), (2, 2)))))


def assert_same_steps(network, weights, x, wr=0.0):
    cpu, gpu = (kind(network, x.shape[1:], weights, wr) for kind in (CpuStack, CudaStack))
    assert_allclose(gpu.features(x).toarray(), cpu.features(x).toarray(), atol=1e-6)
    for stack in (cpu, gpu):
        stack.step(x, rate=0.1, rho=0.5)
    for name, pair in gpu.weights().items():
        for found, expected in zip(pair, cpu.weights()[name], strict=True):
            assert_allclose(found, expected, atol=2e-6, err_msg=name)


@pytest.mark.parametrize("seed", range(12))
def test_any_layer_matches_the_cpu_ties_and_empty_patches_included(products, seed):
    rng = np.random.default_rng(seed)
    kernel, stride, pad = (tuple(map(int, rng.integers(low, low + 3, 2))) for low in (1, 1, -1))
    pad, crop = (tuple(max(0, sign * 2 * each) for each in pad) for sign in (1, -1))
    branch = Branch("second", int(rng.choice([1, 7, 32, 70])), kernel, stride, pad, crop=crop)
    network = two_stages(branch)
    x = rng.integers(-2, 3, (2, 2, 13, 14)).astype(np.float32)
    assert_same_steps(network, random_weights(rng, network, 2), x)
    assert len(products) == 2


@pytest.mark.parametrize("wr", [0.0, 0.25])
def test_filters_that_are_equal_in_half_precision_are_told_apart(products, wr):
    rng, network = np.random.default_rng(0), two_stages(Branch("second", 40, (2, 2)))
    weights = unit_weights(rng, network, 1)
    W = np.float32(weights["second"][0][0].astype(np.float16))
    ahead = 1 + 5e-6 * rng.permutation(40)
    weights["second"] = np.float32(abs(W) * ahead[:, None, None, None]), np.zeros(40, np.float32)
    assert len(np.unique(weights["second"][0].astype(np.float16), axis=0)) == 1
    stack, wins = CudaStack(network, (1, 6, 6), weights, wr), []
    x = rng.normal(size=(2, 1, 6, 6)).astype(np.float32)
    stack.step(x, 0, 0, join=lambda _, counts: wins.append(counts.get()))
    assert products and wins[1].tolist() == (18 * (ahead == ahead.max())).tolist()


def test_filters_that_half_precision_puts_in_the_wrong_order_are_told_apart(products):
    rng, network = np.random.default_rng(0), two_stages(Branch("second", 40, (2, 2)))
    weights = unit_weights(rng, network, 1)
    W, b = weights["second"]
    weights["second"] = np.float32(W[0] * (1 + 3e-4 * rng.normal(size=W.shape))), 0 * b
    assert_same_steps(network, weights, np.float32(rng.normal(size=(4, 1, 9, 9))))


@pytest.mark.parametrize(("capability", "screened"), [("60", set()), ("70", {"conv2", "conv2s"})])
def test_only_tensor_cores_screen_and_only_winners(emulation, monkeypatch, capability, screened):
    monkeypatch.setattr(cupy.cuda.Device, "compute_capability", capability)
    shapes = (network := NETWORKS["lenet_cp"]).shapes((3, 32, 32))
    assert _screened(network, shapes, 0.0) == screened
    assert not _screened(network, shapes, 1.0)


def test_filters_too_long_for_half_precision_wait_until_a_step_has_scaled_them(products):
    rng, network = np.random.default_rng(0), two_stages(Branch("second", 9, (2, 2)))
    weights, x = unit_weights(rng, network, 1), np.float32(rng.normal(size=(2, 1, 6, 6)))
    weights["second"] = 1e6 * weights["second"][0], weights["second"][1]
    assert_same_steps(network, weights, x)
    assert not products
    stack = CudaStack(network, (1, 6, 6), weights)
    stack.step(x, 0.1, 0.1)
    expected = CpuStack(network, (1, 6, 6), stack.weights()).features(x)
    assert_array_equal(stack.features(x).toarray(), expected.toarray())
    assert products


@pytest.mark.parametrize("wr", [0.0, 0.25])
def test_steps_and_features_in_turn_see_the_same_weights(products, wr):
    rng, network = np.random.default_rng(0), two_stages(Branch("second", 40, (2, 2)))
    weights = unit_weights(rng, network, 1)
    cpu, gpu = (kind(network, (1, 6, 6), weights, wr) for kind in (CpuStack, CudaStack))
    for x in np.float32(rng.normal(size=(3, 2, 1, 6, 6))):
        for stack in (cpu, gpu, cpu, gpu):
            stack.step(x, 0.5, 0.5)
        assert_allclose(gpu.features(x).toarray(), cpu.features(x).toarray(), atol=1e-6)


def test_the_rough_product_keeps_well_within_its_margin(products):
    rng, network = np.random.default_rng(0), NETWORKS["lenet_cp_128"]
    weights = {name: (abs(W), b) for name, (W, b) in unit_weights(rng, network, 3).items()}
    x = np.float32(rng.normal(size=(2, 3, 16, 17)))
    CudaStack(network, x.shape[1:], weights, 0.5).step(x, 0, 0)
    dense, *_ = arguments = products[0]
    rough, lengths = (array.get() for array in screen.rough_responses(*arguments))

    maps = np.pad(np.float64(dense.get()), [(0, 0), (1, 1), (1, 1), (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(maps, (5, 5), (1, 2)).reshape(len(rough), -1)
    exact = patches @ weights["conv2"][0].reshape(rough.shape[1], -1).T
    assert_allclose(lengths, np.linalg.norm(patches, axis=1), rtol=1e-5)
    assert 0 < (abs(rough - exact) / lengths[:, None]).max() < screen.MARGIN / 8


@pytest.mark.parametrize("wr", [0.0, 0.25, 1.0])
def test_replayed_steps_have_the_bits_of_launched_ones(products, wr, monkeypatch):
    rng, network = np.random.default_rng(0), two_stages(Branch("second", 40, (2, 2)))
    weights, replays = unit_weights(rng, network, 1), []
    plan = [(2, 0.5)] * 5 + [(2, None)] + [(2, 0.5)] * 4 + [(2, 0.1)] * 4 + [(1, 0.1)] * 4
    batches = [np.float32(rng.normal(size=(batch, 1, 5, 5))) for batch, _ in plan]

    def trained(join):
        stack = CudaStack(network, (1, 5, 5), weights, wr)
        for x, (_, rate) in zip(batches, plan, strict=True):
            stack.step(x, rate, 0.5, join) if rate else stack.features(x)
        return np.concatenate([a.ravel() for pair in stack.weights().values() for a in pair])

    monkeypatch.setattr(
        f"{CudaStack.__module__}.Replay", lambda *a: replays.append(a) or Replay(*a)
    )
    assert_array_equal(trained(None), trained(lambda sums, wins: None))
    assert len(replays) == 4
