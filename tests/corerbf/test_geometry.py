import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from corerbf.distances import FEATURES, PANEL, ROWS, squared_distances
from corerbf.geometry import FARTHEST, RESOLUTION, VALUES_PER_GROUP, Frame


@pytest.mark.parametrize("n_features", [1, FEATURES, 2 * FEATURES + 3])
@pytest.mark.parametrize("n_targets", [1, 11, 2 * PANEL + 5])
def test_a_distance_depends_on_nothing_but_its_pair(n_features, n_targets):
    rng = np.random.default_rng(0)
    X, targets = (rng.normal(size=(n, n_features)) for n in (2 * ROWS + 1, n_targets))
    X[0] = targets[0] = 1e12  # an outlier, which expanding the squares would not survive
    found = squared_distances(X, targets)
    assert_allclose(found, cdist(X, targets, "sqeuclidean"), rtol=1e-14)
    assert_array_equal(found.T, squared_distances(targets, np.asfortranarray(X)))
    assert found[-1, -1] == squared_distances(X[-1:], targets[-1:]).item()


def test_rows_of_another_length_are_refused():
    with pytest.raises(ValueError, match="number of features"):
        squared_distances(np.ones((2, 3)), np.ones((2, 4)))
    with pytest.raises(ValueError, match="number of features"):
        Frame.of(np.eye(4)).enter(np.ones((2, 3)))


def test_the_origin_is_the_median_of_many_columns():
    X = np.random.default_rng(0).normal(size=(VALUES_PER_GROUP // 2, 5))
    assert_array_equal(Frame.of(X).origin, np.median(X, axis=0))


def test_patterns_are_rounded_and_bounded_and_have_one_zero():
    X = np.array([[-1e-9, 0.5 + 0.4 * RESOLUTION, -1e308, 1e308]])
    expected = np.array([[0.0, 1 + RESOLUTION, -FARTHEST, FARTHEST]])
    assert Frame(np.zeros(4), 0.5).enter(X).tobytes() == expected.tobytes()
