import numpy as np
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

from convcp.training.converged import PenaltySearch, minimise
from convcp.training.losses import cross_entropy, error_rate, squared_error

PIXELS, LABELS = load_digits(return_X_y=True)
X = (PIXELS > 8).astype(np.float32)
START = np.zeros((10, 64)), np.zeros(10)


def test_cross_entropy_ends_at_scikit_learns_logistic_regression():
    W, b, _ = minimise(csr_array(X), LABELS, cross_entropy, 0.01, *START)
    expected = LogisticRegression(C=1 / (0.01 * len(X)), tol=1e-10, max_iter=1000)
    with threadpool_limits(1):  # on products this small, threads only wait for each other
        expected.fit(X.astype(float), LABELS)
    assert_allclose(W, expected.coef_, atol=5e-3)
    assert_allclose(b, expected.intercept_, atol=2e-2)


def test_squared_error_ends_at_ridge_regression():
    W, b, _ = minimise(csr_array(X), LABELS, squared_error, 0.01, *START)
    expected = Ridge(alpha=0.01 / 2 * len(X) * 10).fit(X, np.eye(10)[LABELS])
    assert_allclose(W, expected.coef_, atol=1e-3)
    assert_allclose(b, expected.intercept_, atol=2e-3)


def test_the_penalty_with_the_least_held_out_error_is_refitted_on_all_samples():
    search = PenaltySearch(csr_array(X), LABELS, 10, cross_entropy, seed=0)
    for done in range(search.steps):
        search.step(done)
    summary = search.summary()
    assert summary["penalty"] == min(summary["held_out_errors"], key=lambda pair: pair[1])[0]
    W, _, _ = minimise(csr_array(X), LABELS, cross_entropy, summary["penalty"], *START)
    assert_allclose(search.solution()[0], W, atol=2e-2)


def test_equal_scores_are_not_counted_as_right():
    scores, labels = np.zeros((10, 10)), np.arange(10)
    assert (error_rate(scores, labels), error_rate(scores, labels, top=5)) == (90, 50)
