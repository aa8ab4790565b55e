import chainer
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from convcp.functions.wsa import wsa


def test_every_recorded_setting(reference):
    recorded = np.load(reference / "wsa.npz")
    settings = [key.removeprefix("y/") for key in recorded if key.startswith("y/")]
    assert len(settings) >= 6
    for setting in settings:
        options = dict(part.split("=") for part in setting.split(","))
        x = chainer.Variable(recorded["x"])
        y = wsa(x, float(options["wr"]), options["normalize"] in ("True", "1"))
        y.grad = recorded["gy"]
        y.backward()
        assert_allclose(y.array, recorded[f"y/{setting}"], atol=1e-6, err_msg=setting)
        assert_array_equal(x.grad, recorded[f"gx/{setting}"], err_msg=setting)


def test_all_tied_channels_fire(reference):
    recorded = np.load(reference / "wsa.npz")
    assert_array_equal(wsa(recorded["x_tied"]).array, recorded["y_tied"])


def test_of_tied_channels_the_higher_ranks_higher():
    y = wsa(np.float32([[5, 5, 5, 0]]), wr=0.5).array
    assert_allclose(y, np.array([[0, 1, 2, 0]]) / np.sqrt(5), rtol=1e-6)


@pytest.mark.parametrize("wr", [0, 0.5, 1])
def test_blank_input_stays_finite_and_float32(wr):
    y = wsa(np.zeros((2, 8, 3, 3), np.float32), wr).array
    assert np.isfinite(y).all() and y.dtype == np.float32
