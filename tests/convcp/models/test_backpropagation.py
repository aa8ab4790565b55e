import chainer
import chainer.functions as F
import numpy as np
import pytest

from convcp.models.backpropagation import Baseline
from convcp.training.sampling import Stream, seeded


@pytest.mark.parametrize("flat", [False, True], ids=["noise", "ties"])
@pytest.mark.parametrize(
    ("widths", "picture"), [((3, 4), (1, 28, 28)), ((3, 4, 5), (3, 32, 32)), ((2, 3), (2, 19, 22))]
)
def test_the_baseline_has_the_values_and_gradients_of_chainers_functions(widths, picture, flat):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, *picture)).astype(np.float32)
    if flat:
        x[:, :, :12] = 0
    baseline = Baseline(widths, 8, 10)
    with seeded(0, Stream.READOUT):
        shape = baseline.convolve(x).shape
    for number in range(1, len(widths) + 1):
        baseline[f"conv{number}"].b.array[...] = rng.uniform(0.1, 0.2, widths[number - 1])
    gradient = rng.normal(size=shape).astype(np.float32)

    def differentiate(convolve):
        baseline.cleargrads()
        pictures = chainer.Variable(x)
        y = convolve(pictures)
        y.grad = gradient
        y.backward()
        return [y.array, pictures.grad] + [p.grad for p in baseline.params() if p.grad is not None]

    def as_written(h):
        for number in range(1, len(widths) + 1):
            h = F.relu(baseline[f"conv{number}"](h))
            h = F.max_pooling_2d(h, 2) if number <= 2 else h
        return h

    expected, found = map(differentiate, (as_written, baseline.convolve))
    assert len(expected) == 2 + 2 * len(widths)
    for ours, chainers in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, chainers, rtol=1e-4, atol=1e-4)


def test_training_drops_half_of_the_hidden_units_and_doubles_the_rest():
    baseline, x = Baseline((2, 2), 1001, 1001), np.zeros((9, 1, 16, 16), np.float32)
    baseline(x)
    baseline.fc3.b.array[...], baseline.fc4.W.array[...] = 1, np.eye(1001)
    with seeded(0, Stream.DROPOUT):
        hidden = baseline(x).array
    assert set(hidden.ravel()) == {0, 2} and hidden.mean() == pytest.approx(1, abs=0.04)
    assert len(np.unique(hidden, axis=0)) == 9
    with chainer.using_config("train", False):
        assert (baseline(x).array == 1).all()
