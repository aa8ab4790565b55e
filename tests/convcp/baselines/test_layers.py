import chainer.functions as F
import numpy as np
import pytest
from chainer import gradient_check
from numpy.testing import assert_allclose

from convcp.baselines.layers import Affine, Inverse
from convcp.baselines.networks import NETWORKS
from convcp.baselines.wiring import Wiring

BATCH = 3
WIRINGS = {
    "stride 1": Wiring((4, 3, 2), 3, (3, 3), 1, 1),
    "stride 2": Wiring((6, 5, 2), 3, (3, 3), 2, 1),
    "stride past the kernel": Wiring((7, 8, 1), 2, (2, 3), 4, 0),
    "kernel past the picture": Wiring((2, 3, 2), 2, (5, 5), 2, 2),
    "shared": Wiring((6, 5, 2), 3, (3, 3), 2, 1, shared=True),
    "full": Wiring.full((3, 2, 2), 4),
}
each_wiring = pytest.mark.parametrize("wiring", WIRINGS.values(), ids=WIRINGS)


def draw(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape) for shape in shapes]


def filters(W, wiring):
    """(channel, row, column, input channel, kernel row, kernel column), as Chainer has them."""
    height, width = wiring.kernel
    return W.reshape(*W.shape[:3], width, height, -1).transpose(2, 0, 1, 5, 4, 3)


def batch_first(h):
    return h.transpose(3, 2, 0, 1)


@pytest.mark.parametrize("transposed", [False, True])
@each_wiring
def test_gradients_agree_with_finite_differences(wiring, transposed):
    source, result = (wiring.inputs, wiring.outputs)[:: -1 if transposed else 1]
    biases = (1, 1, result[2]) if wiring.shared else result
    *inputs, gy = draw((*source, BATCH), wiring.weight_shape, biases, (*result, BATCH))
    gradient_check.check_backward(
        lambda *inputs: Affine(wiring, transposed)(*inputs), tuple(inputs), gy, atol=1e-8, rtol=1e-8
    )


@each_wiring
def test_layer_equals_chainers_own(wiring):
    x, W = draw((*wiring.inputs, BATCH), wiring.weight_shape)
    padded = np.pad(batch_first(x), [(0, 0), (0, 0), (wiring.pad,) * 2, (wiring.pad,) * 2])
    if wiring.shared:
        expected = F.convolution_2d(padded, filters(W, wiring)[:, 0, 0], stride=wiring.stride)
    else:
        expected = F.local_convolution_2d(padded, filters(W, wiring), stride=wiring.stride)
    assert_allclose(batch_first(wiring.up(W, x)), expected.array, atol=1e-12)


@each_wiring
def test_inverse_has_the_transposed_connections(wiring):
    inverse, units = Inverse(wiring, np.random.default_rng(0)), np.prod(wiring.inputs)
    y, inverse.b.array[...] = draw((*wiring.outputs, BATCH), inverse.b.shape)
    dense = wiring.up(inverse.W.array, np.eye(units).reshape(*wiring.inputs, units))
    sums = np.einsum("hwcu,hwcn->un", dense, y).reshape(*wiring.inputs, BATCH)
    expected = np.tanh(sums + inverse.b.array[..., None])
    assert_allclose(inverse(y.astype(np.float32)).array, expected, atol=1e-5)


def test_activity_of_another_shape_is_refused():
    wiring = WIRINGS["stride past the kernel"]
    with pytest.raises(ValueError, match="expected activity of shape"):
        wiring.up(*draw(wiring.weight_shape, (7, 5, 1, BATCH)))


@pytest.mark.parametrize(
    ("network", "picture", "classes", "sides", "channels"),
    [
        ("mnist", (1, 28, 28), 10, [14, 7, 1, 1], [32, 64, 1024, 10]),
        ("cifar10", (3, 32, 32), 10, [16, 8, 8, 1, 1], [64, 128, 256, 1024, 10]),
        (
            "imagenet",
            (3, 224, 224),
            1000,
            [56, 28, 28, 14, 14, 7, 7, 1],
            [48, 48, 96, 96, 192, 192, 384, 1000],
        ),
    ],
)
def test_networks_have_the_published_layers(network, picture, classes, sides, channels):
    outputs = [wiring.outputs for wiring in NETWORKS[network].wirings(picture, classes)]
    assert outputs == list(zip(sides, sides, channels, strict=True))
