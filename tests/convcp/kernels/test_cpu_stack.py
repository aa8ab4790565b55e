"""The CPU kernels against the dense graph, over shapes chosen to be awkward."""

import os
import platform
import subprocess
import sys
from dataclasses import replace

import chainer
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convcp.add_forward_grad  # noqa: F401
from convcp.errors import InputError
from convcp.functions.wsa import wsa
from convcp.kernels.cpu.activation import share_ranks
from convcp.kernels.cpu.stack import CpuStack
from convcp.models.chains import Stack
from convcp.models.description import Branch, Network, Pooling, Stage
from convcp.models.networks import NETWORKS

WIDTHS = (1, 2, 7, 16, 17, 33, 70, 130, 270)


def random_stage(rng, number, is_last):
    def pair(low, high):
        return tuple(int(n) for n in rng.integers(low, high + 1, 2))

    core, stride = pair(1, 3), pair(1, 2)
    branches = []
    for letter in "abc"[: rng.integers(1, 4)]:
        # A kernel that grows with pad - crop keeps the branches' outputs the same size.
        crop = pair(0, 1)
        pad = tuple(c + more for c, more in zip(crop, pair(0, 1), strict=True))
        kernel = tuple(k + 2 * (p - c) for k, p, c in zip(core, pad, crop, strict=True))
        name, filters = f"conv{number}{letter}", int(rng.choice(WIDTHS))
        conscience = {"a": 5.0, "b": 0.0, "c": 1.5}[letter]
        branches.append(Branch(name, filters, kernel, stride, pad, crop, conscience=conscience))
    size = pair(1, 3)
    pooling = Pooling(size, tuple(int(rng.integers(1, n + 1)) for n in size))
    activation = "identity" if rng.random() < (0.3 if is_last else 0.15) else "wsa"
    return Stage(tuple(branches), pooling, activation)


def random_case(seed):
    rng = np.random.default_rng(seed)
    while True:
        depth = rng.integers(1, 4)
        network = Network("odd", tuple(random_stage(rng, i, i == depth - 1) for i in range(depth)))
        picture = (int(rng.integers(1, 5)), *(int(n) for n in rng.integers(1, 15, 2)))
        try:
            network.shapes(picture)
        except InputError:
            continue
        return rng, network, picture


def random_weights(rng, network, channels):
    """Sixty-fourths: their sums are exact in any order, so ties are real and frequent."""
    shapes = {link.name: link.W.shape for link in Stack(network, channels).children()}
    return {
        name: tuple((rng.integers(-8, 9, s) / 64).astype(np.float32) for s in (shape, shape[0]))
        for name, shape in shapes.items()
    }


def graph_of(network, channels, weights):
    stack = Stack(network, channels)
    for name, (W, b) in weights.items():
        stack[name].W.array, stack[name].b.array = W.copy(), b.copy()
    return stack


def check_against_graph(network, weights, x, wr=0.0):
    graph = graph_of(network, x.shape[1], weights)
    kernels = CpuStack(network, x.shape[1:], weights, wr)
    y = graph(x, wr)
    features = kernels.features(x).toarray().reshape(y.shape)
    assert_allclose(features, y.array, rtol=1e-5, atol=1e-5)

    graph.cleargrads()
    y.forward_grad(rho=0.5, decay=0.8)
    chainer.optimizers.SGD(0.1).setup(graph).update()
    graph.norm()
    kernels.step(x, rate=0.1, rho=0.5)
    for name, (W, b) in kernels.weights().items():
        assert_allclose(W, graph[name].W.array, atol=2e-5, err_msg=name)
        assert_allclose(b, graph[name].b.array, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("seed", range(60))
def test_any_stack_matches_the_graph_ties_included(seed):
    rng, network, picture = random_case(seed)
    x = rng.integers(-2, 3, (rng.choice([1, 2, 5]), *picture)).astype(np.float32)
    if seed % 6 == 0:
        x[0] = 0
    check_against_graph(network, random_weights(rng, network, picture[0]), x)


@pytest.mark.parametrize("wr", [0.02, 0.1, 0.5, 0.99, 1.0])
@pytest.mark.parametrize("seed", range(6))
def test_winner_ratios_match_the_graph(seed, wr):
    rng, network, picture = random_case(seed)
    x = rng.integers(-2, 3, (2, *picture)).astype(np.float32) * (seed > 0)
    # Ranks are not exact in floats, so rounding would settle a later stage's ties.
    first = Network("first", network.stages[:1])
    check_against_graph(first, random_weights(rng, first, picture[0]), x, wr)


@pytest.mark.parametrize("wr", [0.05, 0.25, 1.0])
def test_winner_ratios_match_the_graph_through_two_stages(wr):
    rng = np.random.default_rng(1)
    network = NETWORKS["lenet_cp_128"].narrowed(2)
    weights = unit_weights(rng, network, 3)
    check_against_graph(network, weights, rng.normal(size=(2, 3, 14, 17)).astype(np.float32), wr)


@pytest.mark.parametrize("seed", range(24))
def test_ranks_as_bytes_give_the_graphs_winners(seed):
    rng = np.random.default_rng(seed)
    channels, wr = [(16, 0.2), (48, 0.9), (256, 0.5), (32, 0.07)][seed % 4]
    first = Stage((Branch("a", channels, (2, 2)),), Pooling((2, 2), (1, 1)))
    # A middle stage that is narrow enough has single winners, and so has two contests.
    middle = (Stage((Branch("b", 9, (2, 1)),), Pooling((1, 1), (1, 1))),) * (seed % 8 == 0)
    network = Network(
        "ranks", (first, *middle, replace(random_stage(rng, 2, True), activation="identity"))
    )
    weights = unit_weights(rng, network, 2)
    if seed % 3 == 0:  # closer than a byte can tell, and twins
        for branch in network.stages[-1].branches:
            W, b = weights[branch.name]
            W = W[:1] + W / 300
            W[-1], b[-1] = W[0], b[0]
            weights[branch.name] = W, b / 100
    check_against_graph(network, weights, rng.normal(size=(3, 2, 12, 13)).astype(np.float32), wr)


@pytest.mark.parametrize("filters", [5, 16, 33, 128, 1000])
@pytest.mark.parametrize("spread", [1, 3, 10**6])
def test_ranks_are_the_graphs_however_many_are_tied_or_far_out(filters, spread):
    rng = np.random.default_rng(filters)
    u = rng.integers(-spread, spread, (40, filters)).astype(np.float32)
    u[::3, 0], u[1::3] = 1e30, -abs(u[1::3]) - 1
    for k in {2, min(17, filters - 1), filters // 2, filters - 1}:
        ranks = np.pad(u, ((0, 0), (0, -filters % 16)))
        share_ranks(ranks, filters, k, 1.0)
        expected = wsa(u, (k + 0.5) / filters).array
        assert_allclose(ranks[:, :filters], expected * k / expected.max(), atol=1e-3)


def unit_weights(rng, network, channels):
    weights = {}
    for link in Stack(network, channels).children():
        W = rng.normal(size=link.W.shape)
        W /= np.sqrt((W * W).sum(axis=(1, 2, 3), keepdims=True))
        weights[link.name] = W.astype(np.float32), rng.normal(0, 0.01, len(W)).astype(np.float32)
    return weights


def test_filters_closer_than_a_byte_can_tell_still_have_exact_winners():
    rng = np.random.default_rng(0)
    network = NETWORKS["lenet_cp_512"].narrowed(2)
    weights = random_weights(rng, network, 1)
    for name in ("conv2", "conv2s"):
        W, b = weights[name]
        weights[name] = (W[:1] + rng.integers(-1, 2, W.shape) / 2**13).astype(np.float32), b / 64
    check_against_graph(network, weights, rng.integers(-2, 3, (2, 1, 16, 18)).astype(np.float32))


def test_a_patch_with_more_inputs_on_than_a_short_sum_holds():
    rng = np.random.default_rng(0)
    network = NETWORKS["lenet_cp_128"]
    weights = random_weights(rng, network, 1)
    W, b = weights["conv2"]
    weights["conv2"] = np.where(rng.random(W.shape) < 0.9, np.float32(1 / 8), W), b
    check_against_graph(network, weights, np.zeros((1, 1, 18, 18), np.float32))


@pytest.mark.parametrize("channels", [16, 32])
def test_few_channels_are_counted_from_their_bits_through_crops_and_strides(channels):
    rng = np.random.default_rng(channels)
    pooling = Pooling((2, 2), (1, 1))
    second = (Branch("b", 20, (3, 2), (2, 3), (2, 0), (1, 0)), Branch("c", 5, (1, 2), (2, 3)))
    stages = Stage((Branch("a", channels, (2, 2)),), pooling), Stage(second, pooling)
    network = Network("bits", stages)
    x = rng.integers(-2, 3, (3, 2, 11, 13)).astype(np.float32)
    check_against_graph(network, random_weights(rng, network, 2), x)


@pytest.mark.parametrize("seed", range(8))
def test_sums_that_slide_along_a_row_also_into_and_out_of_crowded_patches(seed):
    rng = np.random.default_rng(seed)
    kernel, pad = (3, int(rng.integers(4, 8))), (1, int(rng.integers(0, 9)))
    second = Branch("b", int(rng.choice([140, 300])), kernel, (2, 1), pad, (seed % 2, 0))
    stages = (
        Stage((Branch("a", 70, (2, 2)),), Pooling((2, 3), (1, 1))),
        Stage((second,), Pooling((1, 1), (1, 1))),
    )
    network = Network("sliding", stages)
    x = rng.integers(-2, 3, (3, 2, 9, 30)).astype(np.float32)
    x[1:, :, :, 10:20] = 0  # where every channel fires
    weights = random_weights(rng, network, 2)
    W, b = weights["b"]
    weights["b"] = np.where(rng.random(W.shape) < 0.8, np.float32(1 / 8), W), b
    check_against_graph(network, weights, x)


def trained(name, wr=0.0, steps=4, join=None, reload=False):
    rng = np.random.default_rng(0)
    network = NETWORKS[name]
    stack = CpuStack(network, (1, 20, 22), unit_weights(rng, network, 1), wr)
    for batch in rng.integers(3, 9, steps):
        stack.step(rng.normal(size=(batch, 1, 20, 22)).astype(np.float32), 0.01, 0.1, join)
        if reload:
            stack = CpuStack(network, (1, 20, 22), stack.weights(), wr)
    return np.concatenate([array.ravel() for pair in stack.weights().values() for array in pair])


@pytest.mark.parametrize("wr", [0.0, 0.1])
def test_tables_and_buffers_carry_nothing_from_step_to_step(wr):
    assert_array_equal(trained("mnist_cp_l", wr), trained("mnist_cp_l", wr, reload=True))


def test_joining_with_no_other_process_changes_nothing():
    assert_array_equal(trained("mnist_cp_l"), trained("mnist_cp_l", join=lambda sums, wins: None))


def test_both_products_give_the_same_bits():
    """A batch's first picture decides: after a blank one, the product skips zeros."""
    rng, stage = np.random.default_rng(0), NETWORKS["mnist_cp_l"].stages[-1]
    network, picture = Network("wide", (stage,)), (32, 8, 9)
    weights = unit_weights(rng, network, 32)
    pictures = np.maximum(0, rng.normal(size=(4, *picture))).astype(np.float32)
    results = []
    for order in (1, -1):
        stack = CpuStack(network, picture, weights, 0.1)
        for x in pictures:
            batch = np.stack([0 * x, x][::order])
            stack.step(batch, 0.01, 0.1)
        features = stack.features(batch).toarray()[::order]
        results.append([features, *(array for pair in stack.weights().values() for array in pair)])
    for sparse, dense in zip(*results, strict=True):
        assert_array_equal(sparse, dense)


def test_weights_that_only_shrink_end_as_zero_not_as_denormals():
    network = Network("one", (Stage((Branch("conv", 1, (1, 2)),), Pooling((1, 1), (1, 1))),))
    weights = {"conv": (np.float32([[[[0.6, 0.8]]]]), np.float32([0]))}
    stack = CpuStack(network, (1, 1, 2), weights)
    for _ in range(135):  # each halves the second weight, to about 1e-41
        stack.step(np.float32([[[[1, 0]]]]), rate=1, rho=1)
    assert stack.weights()["conv"][0].ravel().tolist() == [1, 0]


def test_padding_never_wins_though_every_response_overflows():
    network = Network("one", (Stage((Branch("conv", 2, (1, 2)),), Pooling((1, 1), (1, 1))),))
    weights = {"conv": (np.full((2, 1, 1, 2), -0.7, np.float32), np.zeros(2, np.float32))}
    features = CpuStack(network, (1, 1, 2), weights).features(
        np.full((1, 1, 1, 2), 3e38, np.float32)
    )
    assert features.nnz == 0


def test_a_batch_of_another_shape_is_refused():
    network = NETWORKS["mnist_cp"]
    stack = CpuStack(network, (1, 28, 28), unit_weights(np.random.default_rng(0), network, 1))
    with pytest.raises(ValueError, match="expected a batch"):
        stack.features(np.zeros((1, 1, 32, 32), np.float32))


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the features named are x86's")
@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx2,+fma"), ("generic", "")])
def test_narrower_registers(cpu, features, tmp_path):
    """AVX2's tiles, and with SSE2 those of Arm's 128-bit registers."""
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    files = __file__, __file__.replace("_stack", "_einsum")
    command = [sys.executable, "-m", "pytest", "-q", "-m", "not slow", *files]
    subprocess.run(command, env=environment, check=True)
