"""Pickles of convcp's estimators that commit 877f8d7 made."""

import joblib
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from convcp import CompetitiveClassifier, CompetitiveFeatures
from convcp.models.description import Whitening


def revive(old, kind, scratch):
    """The estimator of class `kind` in the pickle `old`. Files may be written to `scratch`."""
    model = joblib.load(old)  # which reads plain pickles too
    assert type(model) is kind
    return model


@pytest.fixture
def revived(stored, tmp_path):
    def load(file_name):
        kind = CompetitiveFeatures if "features" in file_name else CompetitiveClassifier
        return revive(stored / "pickles" / file_name, kind, tmp_path)

    return load


def test_a_pickle_predicts_as_it_did(estimators, revived, assert_as_recorded):
    assert_as_recorded(revived(f"{estimators}.pickle"), estimators)


@pytest.mark.parametrize("name", ["pictures", "features_poster", "partial"])
def test_what_joblib_dumped_predicts_as_it_did(name, revived, assert_as_recorded):
    assert_as_recorded(revived(f"{name}.joblib"), name)


@pytest.mark.parametrize("name", ["partial", "features_partial"])
def test_a_pickle_goes_on_after_partial_fit(name, revived, assert_as_recorded):
    assert_as_recorded(revived(f"{name}.pickle"), name, goes_on=True)


def test_an_unfitted_pickle_keeps_its_parameters(revived):
    classifier = revived("unfitted_classifier.pickle")
    expected = CompetitiveClassifier("mnist_cp", n_filters=8, penalty=0.3, mirror=False)
    assert classifier.get_params() == expected.get_params()
    features = revived("unfitted_features.pickle")
    assert (features.iterations, features.random_state) == (3, 5)
    assert features.network.stages[0].branches[0].whitening == Whitening(8, floor=0.01)
    for model in (classifier, features):
        with pytest.raises(NotFittedError):
            check_is_fitted(model)
