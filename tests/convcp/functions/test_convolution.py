"""The graph's compiled functions against Chainer's own, on whole numbers, where both are exact."""

import chainer
import chainer.functions as F
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from convcp.functions.convolution import (
    Convolution,
    MaxPooling,
    channel_maxima,
    convolution_2d,
    max_pooling_2d,
)
from convcp.functions.convolution_2d_cp import patch_sums
from convcp.models.description import Pooling

CHANNELS = (1, 2, 3, 16, 25, 70)


def whole(rng, shape):
    return rng.integers(-2, 3, shape).astype(np.float32)


def pair(rng, low, high):
    return tuple(int(n) for n in rng.integers(low, high + 1, 2))


def random_layer(seed):
    rng = np.random.default_rng(seed)
    kernel, pad = pair(rng, 1, 1 if seed % 5 == 0 else 4), pair(rng, 0, 3)
    stride = pair(rng, 1, 1 if seed % 2 else 3)
    channels, filters = rng.choice(CHANNELS, 2)
    x = whole(rng, (rng.choice([1, 2, 5]), channels, *pair(rng, 4, 13)))
    return rng, x, whole(rng, (filters, channels, *kernel)), stride, pad


def derivatives(function, arrays, kind):
    """The value, the first derivatives in both modes, and the second."""
    rng, inputs = np.random.default_rng(0), [chainer.Variable(array) for array in arrays]
    y = function(*inputs)
    assert kind is None or isinstance(y.creator_node, kind)
    gy = chainer.Variable(whole(rng, y.shape))
    plain = chainer.grad([y], inputs, [gy])
    first = chainer.grad([y], inputs, [gy], enable_double_backprop=True)
    weights = [chainer.Variable(whole(rng, each.shape)) for each in first]
    second = chainer.grad(first, [*inputs[: 2 * len(inputs) - 2], gy], weights)
    return [each.array for each in (y, *plain, *first, *second)]


@pytest.mark.parametrize("seed", range(60))
def test_convolution(seed):
    _, x, W, stride, pad = random_layer(seed)
    ours = derivatives(lambda x, W: convolution_2d(x, W, stride, pad), (x, W), Convolution)
    own = derivatives(lambda x, W: F.convolution_2d(x, W, None, stride, pad), (x, W), None)
    for found, expected in zip(ours, own, strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("seed", range(30))
def test_max_pooling_with_ties(seed):
    rng, x, *_ = random_layer(seed)
    size = pair(rng, 1, 4)
    window = Pooling(size, size if seed % 2 else tuple(int(rng.integers(1, n + 1)) for n in size))
    ours = derivatives(lambda x: max_pooling_2d(x, window), (x,), MaxPooling)
    own = derivatives(lambda x: F.max_pooling_2d(x, window.size, window.stride), (x,), None)
    for found, expected in zip(ours, own, strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("seed", range(30))
def test_patch_sums_of_few_learners_of_many_and_of_amounts(seed):
    rng, x, W, stride, pad = random_layer(seed)
    shape = F.convolution_2d(x, W, None, stride, pad).shape
    for learners in (rng.random(shape) < 0.05, rng.random(shape) < 0.6, whole(rng, shape)):
        arguments = learners, W.shape[2:], stride, pad
        assert_array_equal(patch_sums(x, *arguments), patch_sums(x.astype(float), *arguments))


def test_what_is_not_compiled_is_left_to_chainer():
    _, x, W, stride, pad = random_layer(1)
    doubles = convolution_2d(x.astype(float), W.astype(float), stride, pad)
    assert_array_equal(doubles.array, convolution_2d(x, W, stride, pad).array)
    packed = np.zeros(W.shape, [("flag", "u1"), ("W", "f4")])["W"]
    packed[...] = W
    assert_array_equal(convolution_2d(x, packed, stride, pad).array, doubles.array)
    with pytest.raises(chainer.utils.type_check.InvalidType):
        convolution_2d(np.concatenate([x, x], axis=1), W)


def test_pooling_hides_no_nan():
    x = np.zeros((4, 20, 2, 2), np.float32)
    x.reshape(4, 20, 4)[range(4), :, range(4)] = np.nan
    assert np.isnan(max_pooling_2d(chainer.Variable(x), Pooling((2, 2), (2, 2))).array).all()


@pytest.mark.parametrize("channels", [3, 16, 17, 100])
def test_channel_maxima_are_numpys(channels):
    x = np.random.default_rng(0).normal(size=(4, 5, 6, channels)).astype(np.float32) - 5
    x[0, 0, 0, 0] = x[1, 1, 1, -1] = np.nan
    x = x.transpose(0, 3, 1, 2)
    assert_array_equal(channel_maxima(x), x.max(axis=1, keepdims=True))
