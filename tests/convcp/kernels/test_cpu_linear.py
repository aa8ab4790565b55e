import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from convcp.kernels.cpu import linear


@pytest.mark.parametrize(("rows", "classes"), [(1, 1), (5, 10), (40, 16), (23, 150)])
def test_products_match_numpy(rows, classes):
    rng = np.random.default_rng(rows)
    dense = (rng.normal(size=(rows, 37)) * (rng.random((rows, 37)) < 0.3)).astype(np.float32)
    dense[rows // 2 :: 7] = 0
    features = csr_array(dense)
    W, errors = rng.normal(size=(classes, 37)), rng.normal(size=(rows, classes))
    packed = linear.pack(W)

    assert_allclose(linear.product(features, packed, classes), dense @ W.T, atol=1e-5)
    assert_allclose(linear.gradient(features, errors), errors.T @ dense, atol=1e-5)
    linear.add_gradient(features, errors, packed)
    assert_allclose(linear.unpack(packed, classes), W + errors.T @ dense, atol=1e-5)


@pytest.mark.parametrize("rows", [1, 4, 7])
def test_rows_without_zeros_give_the_sparse_loops_results_bit_for_bit(rows):
    rng = np.random.default_rng(rows)
    values = rng.normal(size=(rows, 38)).astype(np.float32)
    W, errors = rng.normal(size=(21, 38)), rng.normal(size=(rows, 21))

    def results(blank):
        """Blank columns send the same rows through the sparse loops."""
        more = (0, 0), (0, blank)
        features = csr_array(np.pad(values, more))
        linear.add_gradient(features, errors, packed := linear.pack(np.pad(W, more)))
        learned = linear.unpack(packed, 21)[:, :38]
        return learned.tobytes(), linear.product(features, packed, 21).tobytes()

    assert results(blank=0) == results(blank=2)
