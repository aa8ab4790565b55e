import chainer.functions as F
import numpy as np
import pytest

from convcp.errors import InputError
from convcp.functions.wsa import wsa
from convcp.models.chains import Stack
from convcp.models.networks import NETWORKS
from convcp.training.graph import arrays_of
from convcp.training.sampling import Stream, seeded
from convcp.winnings import winnings

NETWORK = NETWORKS["mnist_cp"].narrowed(4)


@pytest.fixture
def stack():
    with seeded(0, Stream.STACK):
        return Stack(NETWORK, 2)


# A cell after pooling sees 6 pixels, and the next cell starts 2 further on.
@pytest.mark.parametrize(
    ("layer", "first", "step", "size"),
    [("conv1s", 0, 1, 3), ("conv2", -2, 2, 14), ("conv2s", 0, 2, 10)],
)
def test_a_filter_gets_the_mean_of_the_fields_where_the_graph_has_it_win(
    stack, layer, first, step, size
):
    x = np.random.default_rng(0).normal(size=(5, 2, 21, 26)).astype(np.float32)
    maps = x if layer == "conv1s" else F.max_pooling_2d(wsa(stack.conv1s(x)), 4, 2)
    winners = wsa(stack[layer](maps)).array
    frame = np.pad(x, ((0, 0), (0, 0), (20, 20), (20, 20)))

    found = winnings(NETWORK, arrays_of(stack), layer, [x[:3], x[3:]])

    np.testing.assert_array_equal(found.wins, winners.sum(axis=(0, 2, 3)))
    for number, patch in enumerate(found.patches):
        places = np.argwhere(winners[:, number]) * (1, step, step) + (0, 20 + first, 20 + first)
        fields = [frame[n, :, top : top + size, left : left + size] for n, top, left in places]
        # Rounding reaches 3.4e-7 ± 1.4e-7 over 8 seeds.
        np.testing.assert_allclose(patch, np.mean(fields, axis=0) if fields else 0, atol=3e-6)


def test_an_unknown_layer_is_named(stack):
    with pytest.raises(InputError, match="'conv9'.*conv2s"):
        winnings(NETWORK, arrays_of(stack), "conv9", [])
