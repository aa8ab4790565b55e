"""Against a linear classifier the worst change is known: every pixel moves by ε, against w."""

import chainer
import numpy as np
import pytest

from convcp.datasets import Dataset
from experiments.studies import attacks

LIMIT = 0.1
W = np.kron([[1, -1], [-1, 1]], np.ones((4, 4))).astype(np.float32).reshape(1, 8, 8)
GREY = np.full((20, 1, 8, 8), 128, np.uint8)
LABELS = np.zeros(20, np.int32)


def scorer(lead):
    def scores(pictures):
        return np.column_stack([(pictures * W).sum(axis=(1, 2, 3)) + lead, np.zeros(len(pictures))])

    return scores


def test_the_gradient_attack_finds_the_worst_change_within_the_pixels_range():
    pictures = np.random.default_rng(0).integers(0, 256, GREY.shape).astype(np.uint8)
    data = Dataset("toy", pictures, LABELS, pictures, LABELS, pictures.mean(axis=0))
    network = chainer.links.Linear(64, 2, initialW=np.stack([W.ravel(), -W.ravel()]) / 100)
    moved = attacks.follow_gradient(network, data, pictures, LABELS, LIMIT)
    np.testing.assert_allclose(moved, np.clip(pictures - 255 * LIMIT * W, 0, 255), atol=1e-3)


def test_the_search_comes_close_to_the_worst_change_and_never_passes_the_limit():
    rng = np.random.default_rng(0)
    moved = attacks.search_squares(scorer(1e4), GREY, LABELS, LIMIT, 400, rng)
    assert np.abs(moved - GREY).max() == pytest.approx(255 * LIMIT)
    assert ((GREY - moved) * W).mean() > 0.9 * 255 * LIMIT  # 0.997 ± 0.003 over 30 seeds


def test_the_search_fools_what_can_be_fooled_and_leaves_mistakes_alone():
    rng = np.random.default_rng(0)
    labels = np.arange(20) % 2  # the odd ones are wrong from the start
    moved = attacks.search_squares(scorer(500), GREY, labels, LIMIT, 400, rng)
    assert (scorer(500)(moved).argmax(axis=1) != labels).all()  # so for each of 30 seeds
    np.testing.assert_array_equal(moved[1::2], GREY[1::2])


def test_noise_has_its_size_and_stays_in_range():
    rng = np.random.default_rng(0)
    # 25.4 ± 0.45 over 30 seeds.
    assert attacks.add_noise(GREY, 0.1, rng).std() == pytest.approx(25.5, rel=0.1)
    assert attacks.add_noise(0 * GREY, 0.1, rng).min() == 0
