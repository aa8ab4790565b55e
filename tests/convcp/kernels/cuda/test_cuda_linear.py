"""The read-out's kernels against dense NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from convcp.models.networks import NETWORKS
from convcp.training.losses import cross_entropy, squared_error
from tests.convcp.kernels.test_cpu_stack import unit_weights
from tests.convcp.tools import cupy_or_skip

cupy = cupy_or_skip()
pytestmark = pytest.mark.gpu

from convcp.kernels.cuda.linear import CudaLinear, Rows  # noqa: E402
from convcp.kernels.cuda.stack import CudaStack  # noqa: E402


def problem(classes, width, is_binary=False):
    rng = np.random.default_rng(classes)
    x = (rng.random((9, width)) < 0.3) * (1 if is_binary else rng.normal(size=(9, width)))
    x[4] = 0
    W, b = rng.normal(size=(classes, width)), rng.normal(size=classes)
    return np.float32(x), np.float32(W), np.float32(b), rng.integers(classes, size=9)


@pytest.mark.parametrize("mse", [False, True])
@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(("classes", "width"), [(1, 1), (10, 200), (17, 64), (70, 33)])
def test_scores_and_a_step_match_dense_products(classes, width, is_binary, mse, no_waiting):
    x, W, b, labels = problem(classes, width, is_binary)
    rows, layer = Rows.upload(csr_array(x)), CudaLinear(W, b)
    assert_allclose(layer.scores(rows), x @ W.T + b, atol=1e-5)

    chosen = np.array([8, 2, 4, 2, 0])
    with no_waiting():
        layer.step(rows, chosen, labels[chosen], 0.5, mse)
    _, errors = (squared_error if mse else cross_entropy)(x[chosen] @ W.T + b, labels[chosen])
    assert_allclose(layer.weights()[0], W - 0.5 * errors.T @ x[chosen], atol=1e-5)
    assert_allclose(layer.weights()[1], b - 0.5 * errors.sum(axis=0), atol=1e-5)


def stepped(rows, W, b, labels):
    layer = CudaLinear(W, b)
    layer.step(rows, None, labels, 1, False)
    return np.column_stack(layer.weights())


def test_columns_may_come_in_any_order():
    x, *rest = problem(10, 200)
    mirrored = csr_array(x[:, ::-1])
    unsorted = csr_array((mirrored.data, 199 - mirrored.indices, mirrored.indptr), shape=x.shape)
    expected = stepped(Rows.upload(csr_array(x)), *rest)
    assert_array_equal(stepped(Rows.upload(unsorted), *rest), expected)


def test_the_order_of_the_threads_changes_no_bit(emulation):
    x, *rest = problem(40, 200)
    forwards = stepped(Rows.upload(csr_array(x)), *rest)
    emulation.backwards = True
    assert_array_equal(stepped(Rows.upload(csr_array(x)), *rest), forwards)


@pytest.mark.parametrize("wr", [0.0, 0.2])
def test_features_go_from_the_stack_to_the_read_out_without_the_host(wr, no_waiting):
    rng, network = np.random.default_rng(0), NETWORKS["mnist_cp"]
    stack = CudaStack(network, (1, 20, 22), unit_weights(rng, network, 1), wr)
    x = rng.normal(size=(9, 1, 20, 22)).astype(np.float32)
    features = stack.features(x)
    _, *rest = problem(10, features.shape[1])
    with no_waiting():
        rows = stack.rows(x)
    assert_array_equal(stepped(rows, *rest), stepped(Rows.upload(features), *rest))


def test_what_does_not_fit_is_refused_before_a_kernel_reads_it():
    x, W, b, labels = problem(10, 20)
    rows, layer = Rows.upload(csr_array(x)), CudaLinear(W, b)
    with pytest.raises(ValueError, match="21 features"):
        layer.scores(Rows.upload(csr_array(np.ones((1, 21)))))
    with pytest.raises(IndexError):
        layer.step(rows, np.array([9]), labels[:1], 0.1, False)
    with pytest.raises(ValueError, match="labels"):
        layer.step(rows, None, labels[:1], 0.1, False)
