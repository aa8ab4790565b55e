from dataclasses import replace

import pytest

from convcp.errors import InputError
from convcp.models.arrays import blank_stack
from convcp.models.model import described_model
from convcp.models.networks import NETWORKS, RECIPES
from convcp.training.graph import arrays_of

CASES = [
    (NETWORKS["alex_cp"], (3, 227, 227)),
    (NETWORKS["mnist_cp"], (1, 28, 28)),
    (NETWORKS["lenet_cp"], (3, 32, 32)),
    *((RECIPES["modern"].network(p), p) for p in [(1, 8, 8), (3, 32, 32), (2, 1, 100)]),
]


@pytest.mark.parametrize(("network", "picture"), CASES)
def test_the_blank_arrays_are_those_of_the_chain(network, picture):
    held = arrays_of(described_model(network).new_stack(picture, 0))
    blank, expected = (
        [(path, array.shape, array.dtype) for path, array in arrays.items()]
        for arrays in (blank_stack(network, picture), held)
    )
    assert blank == expected


def test_layers_of_one_name_are_refused():
    network = NETWORKS["mnist_cp"].with_branches("twins", lambda b: replace(b, name="conv"))
    with pytest.raises(InputError, match="one name"):
        blank_stack(network, (1, 28, 28))
