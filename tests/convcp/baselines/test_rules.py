"""Each rule's gradients against its equations, written out for dense matrices in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import kstest

from convcp.baselines.adam import Adam
from convcp.baselines.networks import Architecture, Settings
from convcp.baselines.rules import RULES

SETTINGS = Settings(Adam(1e-2, 0.99, 1e-6), Adam(3e-2, 0.999, 1e-4), sigma=0.2, alpha=0.3)
WIRINGS = Architecture(((3, 3, 2), (3, 4, 1)), (6,), {}).wirings((2, 5, 4), classes=3)
PICTURES = np.random.default_rng(0).standard_normal((5, 2, 5, 4), np.float32)
LABELS = np.array([0, 2, 1, 2, 0], np.int32)
ONE_HOT = np.eye(3)[LABELS].T
BATCH, ITERATION = len(LABELS), 7


def links(learner):
    return [link for optimizer in learner.optimizers.values() for link in optimizer.target]


def with_gradients(rule, change=lambda learner: None):
    learner = RULES[rule](WIRINGS, SETTINGS)
    random = np.random.default_rng(1)
    for link in links(learner):
        link.b.array[...] = random.normal(0, 0.3, link.b.shape)
    change(learner)
    learner.loss(learner.inputs(PICTURES), LABELS, ITERATION).backward()
    return learner


def dense(link, weights):
    """A matrix from inputs to outputs, with zeros where there is no connection."""
    units = np.prod(link.wiring.inputs)
    matrix = link.wiring.up(weights, np.eye(units).reshape(*link.wiring.inputs, units))
    return matrix.reshape(-1, units).T if link.transposed else matrix.reshape(-1, units)


def affine(link, h):
    return dense(link, link.W.array) @ h + link.b.array.reshape(-1, 1)


def f(learner, number, h):
    sums = affine(learner.layers[number - 1], h)
    return softmax(sums, axis=0) if number == len(WIRINGS) else np.tanh(sums)


def g(learner, number, h):
    return np.tanh(affine(learner.inverses[number - 2], h))


def activities(learner):
    h = [PICTURES.transpose(2, 3, 1, 0).reshape(-1, BATCH)]
    for number in range(1, len(WIRINGS) + 1):
        h.append(f(learner, number, h[-1]))
    return h


def assert_delta_rule(link, delta, inputs):
    is_connected = dense(link, np.ones(link.W.shape)) > 0
    assert np.abs(delta).max() > 1e-3
    assert_allclose(dense(link, link.W.grad), is_connected * (delta @ inputs.T) / BATCH, atol=2e-6)
    assert_allclose(link.b.grad.ravel(), delta.mean(axis=1), atol=2e-6)


@pytest.mark.parametrize("rule", ["bp", "fa"])
def test_errors_pass_down_through_the_weights_or_the_feedback(rule):
    learner = with_gradients(rule)
    h = activities(learner)
    delta = h[4] - ONE_HOT
    for number in (4, 3, 2):
        layer = learner.layers[number - 1]
        assert_delta_rule(layer, delta, h[number - 1])
        B = dense(layer, layer.W.array if rule == "bp" else layer.feedback).T
        delta = (B @ delta) * (1 - h[number - 1] ** 2)
    assert_delta_rule(learner.layers[0], delta, h[0])


def test_feedback_alignment_with_transposed_weights_is_backpropagation():
    backpropagation, tied, random = (RULES[rule](WIRINGS, SETTINGS) for rule in ("bp", "fa", "fa"))
    feedback = random.layers[1].feedback.copy()
    for iteration in range(3):
        for layer in tied.layers[1:]:
            layer.feedback = layer.W.array.copy()  # it is applied transposed
        for learner in (backpropagation, tied, random):
            learner.step(PICTURES, LABELS, iteration)
    for name, array in backpropagation.state().items():
        assert np.array_equal(tied.state()[name], array)
    assert not np.allclose(random.layers[0].W.array, tied.layers[0].W.array, atol=1e-3)
    assert np.array_equal(random.layers[1].feedback, feedback)


@pytest.mark.parametrize(("rule", "inverted"), [("dtp", [2, 3]), ("sdtp", [2, 3, 4])])
def test_target_propagation_follows_its_equations(rule, inverted):
    learner = with_gradients(rule)
    h, last = activities(learner), learner.layers[-1]
    assert len(learner.inverses) == len(inverted)
    assert_delta_rule(last, h[4] - ONE_HOT, h[3])

    t = {4: ONE_HOT}
    if rule == "dtp":
        t = {3: h[3] - SETTINGS.alpha * dense(last, last.W.array).T @ (h[4] - ONE_HOT)}
    for n in reversed(inverted):
        t[n - 1] = h[n - 1] - g(learner, n, h[n]) + g(learner, n, t[n])
    for n in (1, 2, 3):
        assert_delta_rule(learner.layers[n - 1], 2 * (h[n] - t[n]) * (1 - h[n] ** 2), h[n - 1])

    noise = learner.noise(BATCH, ITERATION)
    for n in inverted:
        noisy = h[n - 1] + noise[n - 1].reshape(-1, BATCH)
        code = f(learner, n, noisy)
        back, goal = g(learner, n, code), noisy if rule == "dtp" else h[n - 1]
        assert_delta_rule(learner.inverses[n - 2], 2 * (back - goal) * (1 - back**2), code)


def test_noise_has_the_size_sigma_and_is_new_in_each_iteration():
    learner = RULES["sdtp"](WIRINGS, SETTINGS)
    first, second = (learner.noise(2000, iteration)[1].ravel() for iteration in (0, 1))
    assert first.std() == pytest.approx(SETTINGS.sigma, rel=0.02)
    assert kstest(first / SETTINGS.sigma, "norm").pvalue > 0.01
    assert abs(np.corrcoef(first.reshape(2, -1))[0, 1]) < 0.02
    assert abs(first.mean()) < 0.005 and abs(np.corrcoef(first, second)[0, 1]) < 0.02


@pytest.mark.parametrize("rule", ["dtp", "sdtp"])
def test_target_propagation_passes_no_gradient_between_layers(rule):
    """With a silent inverse, nothing else may tell the layers below it about the labels."""

    def silence(learner):
        learner.inverses[1].W.array[...] = 0

    largest = [np.abs(layer.W.grad).max() for layer in with_gradients(rule, silence).layers]
    assert max(largest[:2]) < 1e-6 and min(largest[2:]) > 1e-3


@pytest.mark.parametrize("rule", ["dtp", "sdtp"])
def test_a_step_moves_layers_and_inverses_at_their_own_rates(rule):
    learner = RULES[rule](WIRINGS, SETTINGS)
    before = [link.W.array.copy() for link in links(learner)]
    learner.step(PICTURES, LABELS, 0)
    for link, start in zip(links(learner), before, strict=True):
        adam = SETTINGS.inverse if link.transposed else SETTINGS.forward
        assert np.abs(link.W.array - start).max() == pytest.approx(adam.rate, rel=0.1)
