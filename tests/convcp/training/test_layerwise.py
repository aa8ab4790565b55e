import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from convcp.datasets import load_dataset
from convcp.models.modern import modern_network
from convcp.training.layerwise import KernelLearner, new_stack
from convcp.training.patches import choose_distinct, draw_patches
from convcp.training.storage import fingerprint


@pytest.fixture(autouse=True)
def few_patches(shrink_modern):
    shrink_modern(patches=1024, sample_patches=6000)


@pytest.fixture(scope="module")
def digits():
    return load_dataset("mnist-sample").x_train[:40].astype(np.float32) / 255


def fitted(x, seed=0, iterations=2):
    stack = new_stack(modern_network(x.shape[1:], filters=24), x.shape[1:], seed)
    learner = KernelLearner(stack, x.shape[1:])
    learner.fit(x, np.asarray, seed, iterations, batch=20)
    return learner


def first_components(learner, x):
    link = learner.stack.conv1
    return link.components(draw_patches(x, link.branch, 30_000, np.random.default_rng(9)))


def test_whitened_patches_have_unit_covariance(digits):
    components = first_components(fitted(digits, iterations=0), digits)
    np.testing.assert_allclose(np.cov(components.T), np.eye(8), atol=0.15)


def test_learning_brings_the_winners_closer_to_their_patches(digits):
    def fit_of_winners(learner):
        scores = first_components(learner, digits) @ learner.stack.conv1.filter_components().T
        return scores.max(axis=1).mean()

    before, after = fitted(digits, iterations=0), fitted(digits, iterations=12)
    assert fit_of_winners(after) > 1.01 * fit_of_winners(before)
    lengths = np.linalg.norm(after.stack.conv2.filter_components(), axis=1)
    np.testing.assert_allclose(lengths, 1, atol=1e-4)


def test_the_seed_alone_decides_the_weights(digits):
    with threadpool_limits(1):
        single = fingerprint(fitted(digits).state())
    with threadpool_limits(2):
        assert fingerprint(fitted(digits).state()) == single
    assert fingerprint(fitted(digits, seed=1).state()) != single


def test_the_units_of_the_data_do_not_matter():
    x = np.random.default_rng(0).normal(size=(20, 2, 1, 60)).astype(np.float32).cumsum(axis=3)
    np.testing.assert_allclose(
        fitted(x * 1024).features(x * 1024), fitted(x).features(x), atol=1e-4
    )


@pytest.mark.parametrize("level", [0, 0.7])
def test_blank_pictures_give_finite_features(level):
    x = np.full((3, 1, 8, 8), level, np.float32)
    assert np.isfinite(fitted(x).features(x)).all()


def test_no_filter_starts_blank_or_as_the_twin_of_another():
    patches = np.array([[0, 0], [1, 2], [3, 6], [1, 2], [2, 1], [0, 0]], np.float32)
    chosen = sorted(choose_distinct(patches, 5, np.random.default_rng(0)))
    assert len(chosen) == 2 and chosen[0] in (1, 2, 3) and chosen[1] == 4
