import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

from corerbf.baselines import RPCL
from corerbf.baselines.rpcl import rpcl_epoch


def test_an_epoch_equals_the_plain_rule():
    rng = np.random.default_rng(0)
    X, centers, wins = rng.normal(size=(60, 3)), rng.normal(size=(6, 3)), np.ones(6)
    expected, counts = centers.copy(), wins.copy()
    for x in X:
        winner, rival = (counts * ((x - expected) ** 2).sum(1)).argsort()[:2]
        expected[winner] += 0.05 * (x - expected[winner])
        expected[rival] -= 0.01 * (x - expected[rival])
        counts[winner] += 1
    rpcl_epoch(X, centers, wins, 0.05, 0.01)
    assert_allclose(centers, expected)
    assert_array_equal(wins, counts)


def test_the_penalty_drives_a_surplus_unit_away():
    X, _ = make_blobs(200, centers=[[-10, 0], [10, 0], [0, 10], [0, -10]], random_state=0)
    assert RPCL(5, rival_rate=0.02, random_state=0).fit(X).n_units_ == 4
    assert RPCL(5, rival_rate=0, random_state=0).fit(X).n_units_ == 5
