import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from corerbf.baselines import RBFDDAClassifier

X, Y = load_iris(return_X_y=True)


def test_training_ends_with_both_thresholds_met():
    model = RBFDDAClassifier().fit(X, Y)
    answers = np.exp(-((cdist(X, model.centers_) / model.widths_) ** 2))
    own = Y[:, None] == model.unit_classes_
    assert (answers * own).max(1).min() >= 0.4 - 1e-4
    assert answers[~own].max() == pytest.approx(0.2, abs=1e-4)
    assert model.weights_.sum() == len(X)


def test_far_from_the_data_the_widest_unit_decides():
    model = RBFDDAClassifier().fit([[0], [1], [5]], ["a", "b", "c"])
    assert list(model.predict([[-1e4], [1e4]])) == ["c", "c"]


def test_stopping_early_is_reported():
    with pytest.warns(ConvergenceWarning, match="max_epochs"):
        RBFDDAClassifier(max_epochs=1).fit(X, Y)
