"""The CUDA stack against the recorded values and the CPU kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from convcp.kernels.cpu.stack import CpuStack
from convcp.models.description import Branch, Network, Pooling, Stage
from convcp.models.networks import NETWORKS
from tests.convcp.kernels.test_cpu_stack import random_case, random_weights, unit_weights
from tests.convcp.test_reference import SGD_RUNS
from tests.convcp.tools import cupy_or_skip

cupy = cupy_or_skip()
pytestmark = pytest.mark.gpu

from convcp.kernels.cuda.stack import CudaStack  # noqa: E402


def one_layer(filters, kernel=(1, 2)):
    return Network("one", (Stage((Branch("conv", filters, kernel),), Pooling((1, 1), (1, 1))),))


@pytest.mark.parametrize("name", SGD_RUNS)
def test_the_recorded_competitive_steps_are_taken_without_waiting(reference, name, no_waiting):
    recorded = np.load(reference / f"{name}.npz")
    network, divisor, wr = SGD_RUNS[name]
    network, batches = NETWORKS[network].narrowed(divisor), recorded["x"]
    before = {n: (recorded[f"before/{n}/W"], recorded[f"before/{n}/b"]) for n in network.dampings()}
    stack = CudaStack(network, batches.shape[2:], before, wr)

    features = {"before": stack.features(batches[0])}
    with no_waiting():
        for x in batches:
            stack.step(x, rate=0.01, rho=0.01)
    features["after"] = stack.features(batches[0])

    for moment, rows in features.items():
        expected = recorded[f"features_{moment}"]
        assert_allclose(rows.toarray().reshape(expected.shape), expected, atol=1e-5)
    for layer, (W, b) in stack.weights().items():
        assert_allclose(W, recorded[f"after/{layer}/W"], atol=1e-6)
        assert_allclose(b, recorded[f"after/{layer}/b"], atol=1e-6)


@pytest.fixture
def check_against_cpu(no_waiting):
    def check(network, weights, x, wr=0.0):
        cpu, gpu = (kind(network, x.shape[1:], weights, wr) for kind in (CpuStack, CudaStack))
        assert_allclose(gpu.features(x).toarray(), cpu.features(x).toarray(), rtol=1e-5, atol=1e-5)
        cpu.step(x, rate=0.1, rho=0.5)
        with no_waiting():
            gpu.step(x, rate=0.1, rho=0.5)
        expected = cpu.weights()
        for name, (W, b) in gpu.weights().items():
            assert_allclose(W, expected[name][0], atol=2e-5, err_msg=name)
            assert_allclose(b, expected[name][1], atol=1e-6, err_msg=name)

    return check


@pytest.mark.parametrize("seed", range(60))
def test_any_stack_matches_the_cpu_ties_included(check_against_cpu, seed):
    rng, network, picture = random_case(seed)
    x = rng.integers(-2, 3, (rng.choice([1, 2, 5]), *picture)).astype(np.float32)
    if seed % 6 == 0:
        x[0] = 0
    check_against_cpu(network, random_weights(rng, network, picture[0]), x)


@pytest.mark.parametrize("wr", [0.02, 0.1, 0.5, 0.99, 1.0])
@pytest.mark.parametrize("seed", range(6))
def test_winner_ratios_match_the_cpu(check_against_cpu, seed, wr):
    rng, network, picture = random_case(seed)
    x = rng.integers(-2, 3, (2, *picture)).astype(np.float32) * (seed > 0)
    first = Network("first", network.stages[:1])  # rounded ranks would settle later ties
    check_against_cpu(first, random_weights(rng, first, picture[0]), x, wr)


@pytest.mark.parametrize(
    ("name", "wr"), [("lenet_cp", 0.0), ("lenet_cp_128", 0.05), ("lenet_cp_128", 1.0)]
)
def test_networks_of_full_width_match_the_cpu(check_against_cpu, name, wr):
    rng = np.random.default_rng(1)
    weights = unit_weights(rng, NETWORKS[name], 3)
    x = rng.normal(size=(2, 3, 16, 17)).astype(np.float32)
    check_against_cpu(NETWORKS[name], weights, x, wr)


@pytest.mark.parametrize("size", [1e-20, 1.0, 255.0, 1e20])
def test_fixed_point_sums_are_exact_to_a_float_at_any_scale(size):
    rng = np.random.default_rng(0)
    x = np.float32(size * rng.uniform(0.5, 1, (7, 1, 33, 34)) * [1, -1][size > 1])
    x[:, :, :, 0] *= 1e-4
    seen = []
    weights = {"conv": (np.full((1, 1, 1, 34), 0.1, np.float32), np.zeros(1, np.float32))}
    stack = CudaStack(one_layer(1, (1, 34)), x.shape[1:], weights)
    stack.step(x, 0, 0, join=lambda sums, wins: seen.append((sums.get(), wins.get())))
    ((sums, wins),) = seen
    assert wins.tolist() == [7 * 33]
    assert_allclose(sums[0], x.sum(axis=(0, 1, 2), dtype=np.float64), rtol=1.2e-7)


def trained(wr, batches=(3, 1, 4), join=None, reload=False, send=np.asarray):
    rng = np.random.default_rng(0)
    network, picture = NETWORKS["mnist_cp"], (1, 16, 18)
    stack = CudaStack(network, picture, unit_weights(rng, network, 1), wr)
    for batch in batches:
        stack.step(send(rng.normal(size=(batch, *picture)).astype(np.float32)), 0.01, 0.1, join)
        if reload:
            stack = CudaStack(network, picture, stack.weights(), wr)
    return np.concatenate([array.ravel() for pair in stack.weights().values() for array in pair])


@pytest.mark.parametrize("wr", [0.0, 0.2])
def test_a_run_repeats_exactly_even_from_saved_weights(wr):
    assert_array_equal(trained(wr), trained(wr, reload=True))


@pytest.mark.parametrize("wr", [0.0, 0.2, 1.0])
def test_the_order_of_the_threads_changes_no_bit(emulation, wr):
    forwards = trained(wr)
    emulation.backwards = True
    assert_array_equal(trained(wr), forwards)


@pytest.mark.parametrize("send", [np.asfortranarray, np.float64, cupy.asarray])
def test_a_batch_may_have_any_order_type_or_place(send):
    assert_array_equal(trained(0.0, send=send), trained(0.0))


def test_joining_with_a_twin_equals_a_batch_of_both():
    def add_twin(sums, wins):
        sums *= 2
        wins *= 2

    twice = trained(0.0, send=lambda x: np.concatenate([x, x]))
    assert_array_equal(trained(0.0, join=add_twin), twice)


def test_a_stack_stays_on_the_device_where_it_was_made(emulation):
    weights = unit_weights(np.random.default_rng(0), one_layer(3), 1)
    with cupy.cuda.Device(1):
        stack = CudaStack(one_layer(3), (1, 1, 2), weights)
    x = np.ones((1, 1, 1, 2), np.float32)
    stack.step(x, 0.1, 0.1)
    assert stack.rows(x).columns.device.id == 1
    assert stack.features(x).nnz == 1


def test_weights_that_only_shrink_end_as_zero():
    weights = {"conv": (np.float32([[[[0.6, 0.8]]]]), np.float32([0]))}
    stack = CudaStack(one_layer(1), (1, 1, 2), weights)
    for _ in range(70):  # each halves the second weight
        stack.step(np.float32([[[[1, 0]]]]), rate=1, rho=1)
    assert stack.weights()["conv"][0].ravel().tolist() == [1, 0]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_an_input_that_is_not_finite_shows_in_the_weights(bad):
    weights = unit_weights(np.random.default_rng(0), one_layer(3), 1)
    stack = CudaStack(one_layer(3), (1, 1, 2), weights)
    x = np.float32([[[[1, 2]]], [[[bad, 0]]]])
    assert stack.features(x).shape == (2, 3)
    stack.step(x, rate=0.1, rho=0.1)
    assert np.isnan(stack.weights()["conv"][0]).any()


def test_what_does_not_fit_is_refused_before_a_kernel_reads_it():
    weights = unit_weights(np.random.default_rng(0), one_layer(3), 1)
    with pytest.raises(ValueError, match="expected a batch"):
        CudaStack(one_layer(3), (1, 1, 2), weights).features(np.zeros((1, 1, 1, 3), np.float32))
    with pytest.raises(ValueError, match="don't fit"):
        CudaStack(one_layer(3), (2, 1, 2), weights)


def test_a_dropped_stack_frees_the_memory_of_its_replay(emulation):
    weights, before = unit_weights(np.random.default_rng(0), one_layer(3), 1), set(emulation.pools)
    with cupy.cuda.Device(1):
        stack = CudaStack(one_layer(3), (1, 1, 2), weights)
    for _ in range(3):
        stack.step(np.ones((1, 1, 1, 2), np.float32), 0.1, 0.1)
    assert len(emulation.pools - before) == 1
    del stack
    assert not emulation.pools - before
