import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score

from corerbf.baselines import CGARBFClassifier
from corerbf.baselines.cga import silhouette


@pytest.mark.parametrize("seed", range(3))
def test_the_silhouette_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    X, partition = rng.normal(size=(30, 2)), np.append(rng.integers(3, size=29), 7)
    assert silhouette(cdist(X, X), partition) == pytest.approx(silhouette_score(X, partition))


def test_the_search_finds_each_classes_clusters_beyond_its_first_partitions():
    means = 20 * np.indices((3, 3)).reshape(2, -1).T
    X, blob = make_blobs(180, centers=means, random_state=0)
    model = CGARBFClassifier(max_clusters=3, random_state=0).fit(X, blob < 7)
    assert model.n_units_ == 9
    assert cdist(means, model.centers_).min(1).max() < 1
