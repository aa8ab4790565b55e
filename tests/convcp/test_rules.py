"""A branch's rule is a function, which the graph calls."""

import pickle
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import convcp.add_forward_grad  # noqa: F401
from convcp import CompetitiveFeatures
from convcp.errors import InputError
from convcp.links.convolution_2d_cp import Convolution2DCP
from convcp.models.description import Branch, Network, Pooling, Stage
from convcp.models.model import described_model
from convcp.training.ranks import Ranks

X = np.random.default_rng(0).normal(size=(6, 2, 7, 7)).astype(np.float32)


def soft(u, b):
    shares = np.exp(u + b)
    return shares / shares.sum(axis=1, keepdims=True)


def hard(u, b):
    return u + b == (u + b).max(1, keepdims=True)


def network(layerwise=False, **rule):
    stage = Stage((Branch("conv1", 5, (3, 3), **rule),), Pooling((2, 2), (2, 2)))
    return Network("small", (stage,), layerwise=layerwise)


def fitted(network, iterations=2):
    return CompetitiveFeatures(network, iterations=iterations, batch_size=6).fit(X)


def test_each_filter_moves_by_its_share_of_each_patch():
    layer = Convolution2DCP(2, 5, 3, initial_bias=np.linspace(0, 1, 5), rule=soft)
    layer.cleargrads()
    layer(X).forward_grad(rho=0.1)
    patches = np.moveaxis(sliding_window_view(X, (3, 3), (2, 3)), 1, 3).reshape(-1, 18)
    shares = soft(patches @ layer.W.array.reshape(5, 18).T, layer.b.array)
    assert_allclose(layer.W.grad.reshape(5, 18), -0.1 * shares.T @ patches, atol=1e-5)
    assert_allclose(layer.b.grad, -5 * (1 / 5 - shares.mean(axis=0)), atol=1e-5)


@pytest.mark.parametrize("layerwise", [False, True])
def test_a_users_function_decides_what_is_learned(layerwise):
    builtin, own, other = (
        fitted(network(layerwise, **rule)).filters()
        for rule in ({}, {"rule": hard}, {"rule": soft})
    )
    assert_allclose(own, builtin, atol=1e-5)
    assert np.abs(other - builtin).max() > 1e-4


@pytest.mark.parametrize("layerwise", [False, True])
def test_a_rule_may_ask_for_the_step(layerwise):
    steps = []

    def counting(u, b, step):
        steps.append(step)
        return hard(u, b)

    fitted(network(layerwise, rule=counting), 3).partial_fit(X)
    assert steps == [0, 1, 2, 3]


def test_where_nothing_learns_the_weights_stay_finite():
    model = fitted(network(rule=lambda u, b: np.zeros_like(u)))
    assert_allclose(model.filters(), fitted(network(), 0).filters(), atol=1e-6)
    assert np.isfinite(model.stack_.weights["conv1/b"]).all()


def test_a_rule_with_the_wrong_result_is_named():
    def winners(u, b):
        return (u + b).argmax(axis=1)

    with pytest.raises(InputError, match="rule winners returned no array of u's shape"):
        fitted(network(rule=winners))
    with pytest.raises(InputError, match="wr or rule"):
        Convolution2DCP(2, 5, 3, wr=0.5, rule=soft)(X)


def test_a_saved_model_predicts_without_its_rule_and_does_not_learn_by_another(tmp_path):
    model = fitted(network(rule=lambda u, b: soft(2 * u, b)))
    model.save(tmp_path / "model.h5")
    loaded = CompetitiveFeatures.load(tmp_path / "model.h5")
    assert_array_equal(loaded.transform(X), model.transform(X))
    with pytest.raises(InputError, match="a file holds no code"):
        loaded.partial_fit(X)


def test_a_pickled_model_goes_on_by_its_rule():
    model = fitted(network(rule=partial(soft)))
    twin = pickle.loads(pickle.dumps(model))
    assert_array_equal(twin.partial_fit(X).filters(), model.partial_fit(X).filters())


def test_a_checkpoint_lasts_as_long_as_its_rule_does_the_same():
    settings = {"factor": 1}

    def sharpened(u, b, extra=1):
        return soft(settings["factor"] * extra * u, b)

    def identity(rule):
        return described_model(network(rule=rule)).identity

    before = identity(sharpened)
    assert identity(partial(sharpened, extra=1)) == before == identity(soft)
    settings["factor"] = 2
    others = [sharpened, lambda u, b: u > 0, lambda u, b, step: u > step / 1e4, hard]
    assert len({before, *map(identity, others), described_model(network()).identity}) == 6


@pytest.mark.parametrize("layerwise", [False, True])
def test_a_rule_that_overflows_is_refused(layerwise):
    with np.errstate(all="ignore"):
        with pytest.raises(InputError, match="<lambda> returned NaN"):
            fitted(network(layerwise, rule=lambda u, b: soft(1e4 * u, b)))
        with pytest.raises(InputError, match="NaN|diverged"):
            fitted(network(layerwise, rule=lambda u, b: np.full_like(u, 3e38)))


def test_ranks_add_the_sums_of_filters_that_only_unlearn():
    doubling = SimpleNamespace(rank=0, size=2, intra_rank=0, allreduce=lambda array: 2 * array)
    sums, wins = np.float32([[1], [-1]]), np.float32([1, 0])
    Ranks(doubling).join(sums, wins)
    assert_array_equal(sums, [[2], [-2]])
