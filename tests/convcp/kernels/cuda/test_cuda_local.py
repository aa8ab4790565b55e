"""The comparison rules' products and noise on a device, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from convcp.baselines.wiring import Wiring
from tests.convcp.tools import cupy_or_skip

cupy = cupy_or_skip()
pytestmark = pytest.mark.gpu

from convcp.kernels.cuda.draws import uniform_pairs  # noqa: E402


@pytest.mark.parametrize(
    ("wiring", "batch"),
    [
        (Wiring((5, 7, 3), 4, (3, 3), 2, 1), 6),
        (Wiring((6, 5, 2), 3, (5, 2), 1, 2), 1),
        (Wiring((8, 6, 1), 1, (2, 1), 3), 2),
        (Wiring((2, 2, 9), 2, (1, 1)), 130),
        (Wiring.full((2, 3, 4), 5), 7),
    ],
)
def test_the_three_products_match_those_in_double_precision(wiring, batch, no_waiting):
    shapes = wiring.weight_shape, (*wiring.inputs, batch), (*wiring.outputs, batch)
    arrays = [np.random.default_rng(0).normal(size=shape) for shape in shapes]

    def products(W, x, y):
        return wiring.up(W, x), wiring.down(W, y), wiring.outer(y, x)

    with no_waiting():
        found = products(*(cupy.asarray(array, np.float32, "F") for array in arrays))
    for on_device, expected in zip(found, products(*arrays), strict=True):
        assert_allclose(on_device.get(), expected, atol=5e-5)


def test_weights_that_do_not_fit_are_refused_before_cublas_reads_them():
    wiring = Wiring((4, 4, 2), 3, (3, 3))
    with pytest.raises(ValueError, match="don't fit"):
        wiring.up(cupy.ones((2, 2, 3, 17), np.float32), cupy.ones((4, 4, 2, 5), np.float32))


def test_the_draws_are_numpys_own():
    ours, theirs = (np.random.default_rng([3, 102, 7]) for _ in range(2))
    for pairs in (1, 255, 257, 20_001):
        assert_array_equal(uniform_pairs(ours, pairs).get(), theirs.random((2, pairs), np.float32))
