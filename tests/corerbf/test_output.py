import numpy as np
from numpy.testing import assert_allclose

from corerbf.geometry import ROWS_PER_CHUNK
from corerbf.output import descend, least_squares, reduce_problem

rng = np.random.default_rng(0)
X = rng.random((2 * ROWS_PER_CHUNK + 5, 4))
LABELS = X[:, :3].argmax(1)
TARGETS = np.eye(3)[LABELS]


def test_chunks_solve_the_whole_problem():
    expected = np.linalg.solve(X.T @ X + 2 * np.eye(4), X.T @ TARGETS)
    assert_allclose(least_squares(*reduce_problem(np.asarray, X, LABELS, 2)), expected)


def test_descent_equals_its_steps_taken_one_by_one():
    weights = np.ones((4, 3))
    reached, n_steps = descend(*reduce_problem(np.asarray, X, LABELS, 1e-12), weights)
    for _ in range(n_steps):
        weights = weights - X.T @ (X @ weights - TARGETS) / np.linalg.eigvalsh(X.T @ X).max()
    assert n_steps > 30  # 128 or 256 over 8 seeds
    assert_allclose(reached, weights, atol=1e-11)
    assert_allclose(reached, np.linalg.lstsq(X, TARGETS)[0], atol=1e-3)
