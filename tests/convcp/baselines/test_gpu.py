"""The rules through CuPy: on a device, and in a process of its own on the stand-in."""

from dataclasses import replace

import pytest
from numpy.testing import assert_allclose

from convcp.baselines import NETWORKS, new_learner
from convcp.datasets import load_dataset
from tests.convcp.kernels.cuda.test_emulated import compiler, run_gpu_tests  # noqa: F401
from tests.convcp.tools import cupy_or_skip


@pytest.mark.gpu
@pytest.mark.parametrize("rule", ["bp-conv", "fa", "dtp", "sdtp"])
def test_a_run_moves_to_the_gpu_and_takes_the_same_steps(rule, monkeypatch):
    cupy = cupy_or_skip()
    last = cupy.cuda.runtime.getDeviceCount() - 1
    small = replace(NETWORKS["mnist"], local=((3, 2, 2), (3, 2, 2)), hidden=(8,))
    monkeypatch.setitem(NETWORKS, "mnist", small)
    data = load_dataset("mnist-sample")
    pictures, labels = data.scale(data.x_train[:6]), data.t_train[:6]

    cpu, gpu = (new_learner(rule, "mnist", data, gpu=gpu) for gpu in (-1, last))
    cpu.step(pictures, labels, 0)
    gpu.restore({name: array.copy() for name, array in cpu.state().items()})
    for learner in (cpu, gpu):
        learner.step(pictures, labels, 1)
        learner.step(pictures, labels, 2)

    assert gpu.layers[0].W.device.device.id == last
    assert_allclose(gpu.scores(pictures), cpu.scores(pictures), atol=1e-4)
    for name, array in cpu.state().items():
        assert_allclose(gpu.state()[name], array, atol=1e-5, rtol=1e-3)


def test_that_passes_on_the_stand_in(tmp_path):
    run_gpu_tests(tmp_path, __file__)
