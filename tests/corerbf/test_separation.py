import numpy as np
import pytest

from corerbf.separation import CAUTION, Field, separations, typical_scatter


def score(fields):
    """Without the allowance for small samples."""
    caution = 1 + CAUTION / fields[0].size ** 0.5
    return separations(fields, typical_scatter(fields))[0, 1] * caution


@pytest.mark.parametrize("n_features", [1, 2, 20])
def test_the_score_is_the_distance_in_deviations_along_the_line(n_features):
    points = np.random.default_rng(0).normal(size=(2, 5000, n_features))
    points[..., 1:] *= 0.3
    points[1, :, 0] += 6
    # 6.02 ± 0.06 over 8 seeds.
    assert score([Field.of(part, 5000) for part in points]) == pytest.approx(6, rel=0.05)


@pytest.mark.parametrize(
    ("distribution", "expected"), [("normal", 2 / (np.pi / 2 - 1) ** 0.5), ("uniform", 12**0.5)]
)
def test_halves_score_what_theory_says(distribution, expected):
    points = getattr(np.random.default_rng(0), distribution)(size=(20_000, 2)) * [1, 0.2]
    # Over 8 seeds the normal's is 2.3 ± 0.4 % too high, and the uniform's 0.4 ± 0.4 % too low.
    assert score(Field.of(points, len(points)).halves()) == pytest.approx(expected, rel=0.045)


def test_samples_of_one_gaussian_in_many_dimensions_are_not_apart():
    points = np.random.default_rng(0).normal(size=(2, 5, 500))
    assert score([Field.of(part, 5) for part in points]) == 0


def test_a_field_leaves_out_its_outliers():
    points = np.random.default_rng(0).normal(size=(100, 3))
    field = Field.of(np.vstack([points, np.full((2, 3), 1e9)]), 102)
    np.testing.assert_allclose(field.mean, points.mean(0))
    assert field.n_strays == pytest.approx(2)
