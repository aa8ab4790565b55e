"""The kernels' optimizers against Chainer's, which the graph uses."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from convcp.datasets import load_dataset
from convcp.models.model import described_model
from convcp.models.networks import NETWORKS
from convcp.training.batches import TrainingBatches
from convcp.training.learner import Course
from convcp.training.sampling import Stream
from convcp.training.settings import Compute, Optimizer
from convcp.training.storage import fingerprint
from convcp.training.trained import Trained

OPTIMIZERS = {
    "weight decay": Optimizer(weight_decay=0.5),
    "momentum": Optimizer("momentum", momentum=0.9),
    "momentum and weight decay": Optimizer("momentum", 0.02, 0.5, 0.1),
    "adam": Optimizer("adam", 0.001),
    "adam and weight decay": Optimizer("adam", 0.001, weight_decay=0.01),
    "adadelta": Optimizer("adadelta"),
}
each_optimizer = pytest.mark.parametrize("optimizer", OPTIMIZERS.values(), ids=OPTIMIZERS)


@pytest.fixture(scope="module")
def data():
    digits = load_dataset("mnist-sample").subset(20)
    noise = np.random.default_rng(0).integers(256, size=(20, 1, 16, 16), dtype=np.uint8)
    return replace(digits, x_train=noise, mean=noise.mean(axis=0, dtype=np.float32) / 255)


def learners(data, optimizer, widths=(16, 20)):
    network = NETWORKS["mnist_cp"].with_branches(
        "odd", lambda each: replace(each, filters=widths[each.name != "conv1s"])
    )
    start = Trained.new(described_model(network), data.scaling)
    course = Course(TrainingBatches(data, 2, 0, Stream.PRETRAINING), 4, 0.01, None, optimizer)
    return course, [
        start.learner(Compute(backend=name), optimizer) for name in ("kernels", "graph")
    ]


def assert_close(state, expected):
    assert {path for path in expected if path[-2:] != "/t" and "epoch" not in path} <= set(state)
    for path, array in state.items():
        assert_allclose(array, expected[path], rtol=2e-4, atol=2e-6, err_msg=path)


@pytest.mark.parametrize("widths", [(16, 20), (7, 70)])
@each_optimizer
def test_weights_and_moments_are_the_graphs(data, optimizer, widths):
    course, (kernels, graph) = learners(data, optimizer, widths)
    for number in range(4):
        kernels.step(course, number)
        graph.step(course, number)
    assert_close(kernels.state(), graph.state())


@each_optimizer
def test_a_checkpoint_moves_between_the_backends_and_keeps_every_bit_on_one(data, optimizer):
    course, first = learners(data, optimizer)
    for learner in first:
        learner.step(course, 0)
        learner.step(course, 1)
    _, (from_graph, from_kernels) = learners(data, optimizer)
    _, (resumed, _) = learners(data, optimizer)
    for learner, source in ((from_graph, 1), (from_kernels, 0), (resumed, 0)):
        learner.restore(first[source].state())
    for learner in (*first, from_graph, from_kernels, resumed):
        learner.step(course, 2)
    assert_close(from_graph.state(), first[1].state())
    assert_close(first[0].state(), from_kernels.state())
    assert fingerprint(resumed.state()) == fingerprint(first[0].state())
