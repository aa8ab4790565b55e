import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from convcp.kernels.cpu.einsum import einsum

SIZES = (1, 2, 3, 5, 16, 17, 33, 50, 70, 300, 600)


def scattered(rng, shape):
    """A view with its axes in any order, some reversed and some with gaps, and all its memory."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 1, -1, 2], len(shape))
    whole = np.full([abs(steps[i]) * shape[i] + 2 for i in order], np.nan, np.float32)
    if rng.random() < 0.5:
        view = whole.reshape(-1)[1 : 1 + np.prod(shape)].reshape([shape[i] for i in order])
    else:
        view = whole[tuple(slice(1, -1) for _ in order)][
            tuple(slice(None, None, steps[i]) for i in order)
        ]
    view[...] = rng.integers(-4, 5, view.shape)
    return view.transpose(np.argsort(order)), whole


def random_product(rng):
    while True:
        batch, rows, columns, terms = (kind[: rng.integers(3)] for kind in ("pq", "rs", "cd", "kl"))
        sizes = {label: rng.choice(SIZES) for label in batch + rows + columns + terms}
        labels = [batch + rows + terms, batch + terms + columns, batch + rows + columns]
        shapes = [[sizes[label] for label in each] for each in labels]
        if all(labels) and np.prod([*sizes.values()]) < 3e7 and max(map(np.prod, shapes)) < 1e6:
            return "{},{}->{}".format(*labels), shapes


@pytest.mark.parametrize("seed", range(150))
def test_any_views_give_numpys_result_and_nothing_around_them_counts_or_changes(seed):
    rng = np.random.default_rng(seed)
    spec, shapes = random_product(rng)
    (a, _), (b, _), (out, around) = (scattered(rng, shape) for shape in shapes)
    add = bool(seed % 2)
    expected = np.einsum(spec, a, b, optimize=True) + add * out  # whole numbers, and so exact
    assert_array_equal(einsum(spec, a, b, out, add), expected)
    assert np.count_nonzero(~np.isnan(around)) == out.size


@pytest.mark.parametrize("spec", ["rk,kc->rc", "kr,kc->rc", "rk,ck->rc", "kr,ck->cr"])
def test_matrices_of_several_tiles_each_way(spec):
    rng, sizes = np.random.default_rng(0), {"r": 901, "k": 1100, "c": 650}
    labels = spec.replace("->", ",").split(",")
    a, b, out = (rng.standard_normal([sizes[x] for x in each], np.float32) for each in labels)
    expected = np.einsum(spec, a.astype(float), b, optimize=True)
    assert_allclose(einsum(spec, a, b, out), expected, atol=1e-3)


@pytest.mark.parametrize(
    "shapes", [[(2, 3), (4, 5), (2, 5)], [(2, 3), (3, 5), (1, 5)], [(2, 0), (0, 5), (2, 5)]]
)
def test_shapes_that_dont_fit_are_refused(shapes):
    with pytest.raises(ValueError, match="rk,kc->rc"):
        einsum("rk,kc->rc", *(np.zeros(shape, np.float32) for shape in shapes))


def test_other_types_are_refused():
    with pytest.raises(ValueError, match="float32"):
        einsum("rk,kc->rc", *np.zeros((3, 2, 2)))
