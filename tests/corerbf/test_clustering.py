import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin
from sklearn.metrics.pairwise import rbf_kernel

from corerbf import CoReClustering, UnitShortageWarning

pytestmark = pytest.mark.filterwarnings("error")


def grid(count, n_rows, n_features=2, seed=0):
    """Unit gaussians on a square grid, 10 apart."""
    side = int(np.ceil(count**0.5))
    means = np.zeros((count, n_features))
    means[:, :2] = 10 * np.transpose(np.divmod(np.arange(count), side))
    return make_blobs(n_rows, centers=means, random_state=seed)


def fit(X, **options):
    return CoReClustering(random_state=0, **options).fit(X)


@pytest.mark.parametrize("n_features", [2, 16])
@pytest.mark.parametrize("n_rows", [100, 2000])
@pytest.mark.parametrize("count", [1, 2, 7, 30])
def test_finds_separated_clusters(count, n_rows, n_features):
    X, y = grid(count, n_rows, n_features)
    model = fit(X)
    assert model.n_units_ == count
    assert adjusted_rand_score(y, model.labels_) > 0.99


def test_centres_are_the_cluster_means():
    X, y = grid(4, 2000)
    model = fit(X)
    for label, center in enumerate(model.cluster_centers_):
        assert_allclose(center, X[model.labels_ == label].mean(0), atol=0.06)


@pytest.mark.parametrize(
    ("distribution", "shape"),
    [
        ("normal", (30_000, 2)),
        ("normal", (600, 64)),
        ("normal", (500, 1)),
        ("uniform", (5000, 3)),
        ("exponential", (2000, 2)),
        ("laplace", (2000, 4)),
        ("lognormal", (2000, 3)),
    ],
)
def test_one_lump_is_one_cluster(distribution, shape):
    assert fit(getattr(np.random.default_rng(0), distribution)(size=shape)).n_units_ == 1


def test_a_rare_cluster_is_found_among_many_rows():
    X = np.random.default_rng(0).normal(size=(30_000, 8))
    X[:20] += 5
    assert sorted(np.bincount(fit(X).labels_)) == [20, 29_980]


def test_clusters_may_differ_a_thousandfold_in_width():
    X, _ = grid(3, 600)
    assert fit(np.vstack([X, X / 1000 + 100])).n_units_ == 6


@pytest.mark.parametrize("epochs", [1, 3, 150])
def test_the_count_does_not_depend_on_epochs(epochs):
    model = fit(grid(5, 400)[0], epochs=epochs)
    assert (model.n_units_, model.n_iter_) == (5, epochs)


@pytest.mark.parametrize("options", [{}, {"n_units": 2}, {"max_units": 150}])
def test_finds_more_clusters_than_it_starts_with(options):
    assert fit(grid(150, 3000)[0], **options).n_units_ == 150


@pytest.mark.parametrize(("count", "limit"), [(3, 2), (30, 1), (30, 29), (150, 20), (150, 100)])
def test_running_out_of_units_is_reported_and_all_are_used(count, limit):
    with pytest.warns(UnitShortageWarning, match=f"max_units={limit}"):
        assert fit(grid(count, 20 * count)[0], max_units=limit).n_units_ == limit


def test_the_paper_rule_reports_running_out_too():
    with pytest.warns(UnitShortageWarning, match="cannot add units"):
        fit(grid(30, 300)[0], rule="paper", n_units=5, width=2)


def test_prune_threshold_is_the_resolution_in_deviations():
    X, _ = make_blobs(2000, centers=[[0, 0], [6, 0]], random_state=0)
    assert fit(X, prune_threshold=5).n_units_ == 2
    assert fit(X, prune_threshold=7).n_units_ == 1


def test_awkward_rows_and_columns_leave_the_clusters_alone():
    X, y = grid(3, 300)
    outliers = [[1e3, 0], [-1e9, 1e9], [1e300, -1e300]]
    for rows in np.c_[X, np.full(300, 7)], np.tile(X, (5, 1)), np.r_[X, outliers], X.round():
        model = fit(rows)
        assert model.n_units_ == 3
        assert adjusted_rand_score(y, model.labels_[:300]) == 1


def test_piles_of_one_row_are_clusters():
    assert fit(np.repeat(grid(4, 4)[0], 25, axis=0)).n_units_ == 4
    assert fit(np.r_[grid(3, 300)[0], np.full((50, 2), 30)]).n_units_ == 4


def test_predict_is_the_nearest_centre_and_transform_is_equation_9():
    model, X = fit(grid(4, 200)[0]), grid(4, 50, seed=1)[0]
    assert_array_equal(model.predict(X), pairwise_distances_argmin(X, model.cluster_centers_))
    for y, c, width in zip(
        model.transform(X).T, model.cluster_centers_, model.widths_, strict=True
    ):
        assert_allclose(y, rbf_kernel(X, [c], gamma=0.5 / width**2)[:, 0], atol=1e-5)


@pytest.mark.parametrize(("rule", "epochs"), [("paper", 4), ("refined", 1)])
def test_a_call_of_partial_fit_is_an_epoch(rule, epochs):
    X, _ = grid(4, 200)
    model = CoReClustering(rule=rule, random_state=0)
    for _ in range(epochs):
        model.partial_fit(X)
    assert model.n_iter_ == epochs
    assert_array_equal(model.cluster_centers_, fit(X, rule=rule, epochs=epochs).cluster_centers_)


@pytest.mark.parametrize(("by_cluster", "batch"), [(False, 20), (True, 100), (False, 300)])
def test_a_stream_finds_every_cluster_and_keeps_its_number(by_cluster, batch):
    X, y = grid(12, 900)
    rows = X[y.argsort()] if by_cluster else X
    model = CoReClustering(random_state=0)
    for start in range(0, len(X), batch):
        model.partial_fit(rows[start : start + batch])
    labels = model.predict(X)
    assert adjusted_rand_score(y, labels) == 1
    model.partial_fit(X[y == 3]).partial_fit(grid(12, 3000, seed=1)[0])
    assert_array_equal(model.predict(X), labels)


def test_a_stream_can_go_on_with_more_units_but_not_another_rule():
    X, _ = grid(4, 400)
    model = CoReClustering(max_units=3, random_state=0)
    with pytest.warns(UnitShortageWarning):
        model.partial_fit(X)
    assert model.set_params(max_units=9).partial_fit(X).n_units_ == 4
    with pytest.raises(ValueError, match="cannot change rule"):
        model.set_params(rule="paper").partial_fit(X)


def test_the_paper_rule_prunes_by_relevance_and_never_adds_units():
    model = fit(grid(4, 200)[0], rule="paper", prune_threshold=0.8, keep_history=True)
    assert model.history_.n_units[0] == 50 > model.n_units_
    assert (np.diff(model.history_.n_units) <= 0).all()
    assert all(snapshot.relevance.min() >= 0.8 for snapshot in model.history_[1:])
