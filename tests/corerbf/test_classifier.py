import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine, make_blobs
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from corerbf import CoReRBFClassifier
from corerbf.baselines import FixedCentersRBFClassifier


def halves(X, y, seed=0):
    return train_test_split(X, y, test_size=0.5, stratify=y, random_state=seed)


@pytest.mark.parametrize(
    ("load", "n_splits"),
    [(load_iris, 15), (load_wine, 15), (load_breast_cancer, 5), (load_digits, 3)],
)
def test_keeps_up_with_kmeans_centres(load, n_splits):
    X, y = load(return_X_y=True)
    scores = []
    for seed in range(n_splits):
        train, test, labels, truth = halves(X if load is load_digits else scale(X), y, seed)
        core = CoReRBFClassifier(random_state=seed).fit(train, labels)
        kmeans = FixedCentersRBFClassifier(core.n_units_, random_state=seed).fit(train, labels)
        scores.append((core.score(test, truth), kmeans.score(test, truth)))
    ours, theirs = np.mean(scores, 0)
    # Over 8 seeds, ours - theirs is 0.001 ± 0.004, and the lowest of ours (Iris) 0.951 ± 0.003.
    assert ours > max(theirs - 0.02, 0.93)


@pytest.mark.parametrize("rule", ["paper", "refined"])
def test_the_output_is_the_least_squares_fit_of_equation_16(rule):
    X, y = load_iris(return_X_y=True)
    model = CoReRBFClassifier(rule=rule, ridge=1e-3, random_state=0).fit(X, y)
    responses = np.exp(-(cdist(X, model.centers_) ** 2) / (2 * model.widths_**2))
    design = np.c_[responses, np.full(len(X), rule == "refined")]
    expected = Ridge(1e-3, fit_intercept=False).fit(design, np.eye(3)[y]).predict(design)
    assert_allclose(model.decision_function(X), expected, atol=1e-4)
    assert_allclose(responses @ model.coef_.T + model.intercept_, expected, atol=1e-4)


@pytest.mark.parametrize("rule", ["paper", "refined"])
def test_gradient_descent_leaves_the_units_alone_and_nears_least_squares(rule):
    X, y = load_iris(return_X_y=True)
    exact = CoReRBFClassifier(rule=rule, random_state=0).fit(X, y)
    descent = CoReRBFClassifier(rule=rule, output="gradient_descent", random_state=0).fit(X, y)
    assert_array_equal(descent.centers_, exact.centers_)
    assert descent.n_output_steps_ > 1000
    # The refined rule gives 0.011 ± 0.003 over 8 seeds, and the paper's a tenth of that.
    assert abs(descent.decision_function(X) - exact.decision_function(X)).mean() < 0.025


def test_probabilities_are_calibrated():
    X, y = make_blobs(6000, centers=[[-1], [1]], random_state=0)
    train, test, labels, truth = halves(X, y)
    probabilities = CoReRBFClassifier(random_state=0).fit(train, labels).predict_proba(test)
    bayes = 1 / (1 + np.exp(-2 * test[:, 0]))
    assert log_loss(truth, probabilities) < log_loss(truth, bayes) + 0.02


@pytest.mark.parametrize("output", ["least_squares", "gradient_descent"])
def test_unlabelled_rows_shape_the_units_but_not_the_classes(output):
    X, y = load_iris(return_X_y=True)
    model = CoReRBFClassifier(output=output, random_state=0)
    centers = model.fit(X, y).centers_
    assert model.fit(X[:100], y[:100], X_unlabeled=X[100:]).score(X[:100], y[:100]) == 1
    assert_array_equal(model.centers_, centers)
    assert_array_equal(model.classes_, [0, 1])
    with pytest.raises(ValueError, match="3 features"):
        model.fit(X, y, X_unlabeled=X[:, :3])


def test_a_far_outlier_costs_no_accuracy():
    X, y = load_iris(return_X_y=True)
    model = CoReRBFClassifier(random_state=0).fit(np.r_[X, [[1e200] * 4]], np.r_[y, 0])
    assert model.score(X, y) > 0.96
