from dataclasses import replace

import numpy as np
import pytest

from convcp.datasets import Dataset
from convcp.errors import InputError


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, (9, 3, 2, 5), np.uint8)
    t = np.array([0, 1, 2, 3, 2, 0, 2, 1, 0], np.int32)
    return Dataset("toy", x[:6], t[:6], x[6:], t[6:], x[:6].mean(axis=0, dtype=np.float32))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_scale_divides_and_centres_without_touching_its_input(data, dtype):
    pictures = data.x_test.astype(dtype)
    scaled = data.scale(pictures)
    assert scaled.dtype == np.float32
    np.testing.assert_allclose(scaled, (data.x_test - data.mean.astype(float)) / 255, atol=2e-7)
    np.testing.assert_array_equal(pictures, data.x_test)


def test_fingerprint_follows_the_contents_alone(data):
    same = replace(data, name="other", x_train=np.asfortranarray(data.x_train))
    assert same.fingerprint() == data.fingerprint()
    keys = ("x_train", "t_train", "x_test", "t_test", "mean")
    changed = [replace(data, **{key: getattr(data, key)[::-1]}) for key in keys]
    changed.append(replace(data, x_train=data.x_train.reshape(6, 3, 5, 2)))
    assert len({each.fingerprint() for each in (data, *changed)}) == 7


def test_subset_renumbers_in_the_given_order_then_counts(data):
    part = data.subset(count=3, labels=[2, 0])
    np.testing.assert_array_equal(part.x_train, data.x_train[[0, 2, 4]])
    np.testing.assert_array_equal(part.x_test, data.x_test[[0, 2]])
    np.testing.assert_array_equal(part.mean, data.mean)
    assert (part.t_train.tolist(), part.t_test.tolist()) == ([1, 0, 0], [0, 1])
    assert part.t_train.dtype == np.int32
    assert (part.n_classes, data.n_classes, part.picture_shape) == (2, 4, (3, 2, 5))


@pytest.mark.parametrize(
    ("count", "labels", "cause"),
    [
        (0, None, "ask for 1 to 6"),
        (-2, None, "ask for 1 to 6"),
        (3, [2], "2 training samples with those labels"),
        (None, [], "empty"),
        (None, [0, 4], "label 4"),
        (None, [-1], "label -1"),
        (None, [1, 1], "twice"),
        (None, [3], "no test sample"),
    ],
)
def test_impossible_subsets_are_refused(data, count, labels, cause):
    with pytest.raises(InputError, match=cause):
        data.subset(count, labels)
