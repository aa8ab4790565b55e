"""The commands with -g, against the same commands on the CPU."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import load_npz

from convcp.datasets import load_dataset
from convcp.devices import gpu_of_rank
from convcp.models.model import load_model
from convcp.training.batches import TrainingBatches
from convcp.training.features import Features
from convcp.training.learner import Course
from convcp.training.sampling import Stream
from convcp.training.settings import Job, Optimizer
from convcp.training.storage import fingerprint, read_arrays
from convcp.training.trained import Trained
from experiments.trained import job_for, trained_readout
from tests.convcp.tools import cupy_or_skip, environment, stop_after
from tests.convcp.training.test_ranks import IN_TURN, assert_same_stack, mpiexec

cupy = cupy_or_skip()
pytestmark = pytest.mark.gpu

from benchmarks import gpu_step  # noqa: E402

# The last one, so that work on the default device shows where there are several.
GPU = f"-g {cupy.cuda.runtime.getDeviceCount() - 1}"
JOB = "-M mnist_cp -D digits.npz -B 6"


@pytest.fixture(scope="module")
def digits_file(digits_file, tmp_path_factory):
    """Fewer, since the emulation is slow."""
    path, arrays = tmp_path_factory.mktemp("data") / "digits.npz", dict(np.load(digits_file))
    counts = {"X_train": 30, "T_train": 30, "X_test": 8, "T_test": 8, "X_mean": None}
    np.savez(path, **{name: arrays[name][:count] for name, count in counts.items()})
    return path


def weights(folder):
    paths = Path(folder).glob("model_fin*.h5")
    return {f"{p.name}/{name}": a for p in paths for name, a in read_arrays(p)[0].items()}


def assert_same_weights(folder, other, tolerance=1e-5):
    found, expected = weights(folder), weights(other)
    assert found.keys() == expected.keys() and found
    for name in expected:
        sign_free = np.abs if name.endswith("/basis") else np.asarray  # eigenvectors
        assert_allclose(sign_free(found[name]), sign_free(expected[name]), atol=tolerance)


@pytest.mark.parametrize(
    ("line", "backend"),
    [
        (f"pretrain {JOB} -i 2 -s 1", "kernels"),
        (f"pretrain {JOB} -i 1 -W stack.h5 -w 0.25", "kernels"),
        (f"pretrain {JOB} -i 1 --start data", "kernels"),
        (f"pretrain {JOB} -i 2 --backend graph", "graph"),
        (f"pretrain {JOB} -i 2 -M own.py --momentum 0.9 -d", "graph"),
        (f"finetune {JOB} -W stack.h5 -n -i 8 -c 4", "kernels"),
        (f"finetune {JOB} -W stack.h5 -n -i 2 --mse", "kernels"),
        (f"finetune {JOB} -W stack.h5 --converge", "kernels"),
        (f"finetune {JOB} -W stack.h5 --converge --backend graph", "graph"),
        (
            f"finetune {JOB} -W stack.h5 -n -i 2 --adadelta",
            "kernels (stack) and the graph (read-out)",
        ),
        (f"finetune {JOB} -W stack.h5 -i 2 --mse", "graph"),
    ],
)
def test_training_ends_as_on_the_cpu(convcp, line, backend):
    convcp(f"{line} -O cpu")
    assert f"with the {backend} on GPU" in convcp(f"{line} {GPU} -O gpu")
    # From patches, 2 seeds of 6 end 8e-5 apart. The step itself moves weights by over 2e-3.
    tolerance = 1e-3 if "--converge" in line else 4e-4 if "--start data" in line else 1e-5
    assert_same_weights("gpu", "cpu", tolerance)


@pytest.mark.parametrize("backend", ["kernels", "graph"])
def test_the_originals_weights_give_the_same_score_and_features(convcp, backend):
    for where, flags in {"cpu": "", "gpu": f"{GPU} --backend {backend}"}.items():
        convcp(f"evaluate {JOB} -W stack.h5 -F readout.h5 -O {where} {flags}")
        convcp(f"features {JOB} -W stack.h5 -R 10 -O {where} {flags}")
    cpu, gpu = (json.loads(Path(where, "result.json").read_text()) for where in ("cpu", "gpu"))
    assert gpu["test_error"] == cpu["test_error"] < 50
    assert (load_npz("gpu/features_test.npz") != load_npz("cpu/features_test.npz")).nnz == 0


def test_the_modern_network_runs_on_the_graph(convcp, small_modern):
    job = "-M modern -D digits.npz -B 6"
    assert "graph on GPU" in convcp(f"pretrain {job} -i 1 -O start {GPU}")
    for where, flags in {"cpu": "", "gpu": GPU}.items():
        for command in ("pretrain -i 1", "features"):
            convcp(f"{command} {job} -W start/model_fin.h5 -O {where} {flags}")
    assert_same_weights("gpu", "cpu", 1e-3)
    assert_allclose(np.load("gpu/features_test.npy"), np.load("cpu/features_test.npy"), atol=1e-3)
    assert "Test error" in convcp(f"finetune {job} -W gpu/model_fin.h5 -O gpu {GPU}")
    assert "don't cover" in convcp(f"pretrain {job} {GPU} --backend kernels", status=1)


@pytest.fixture
def small_modern(shrink_modern):
    shrink_modern(filters=48, patches=256)


@pytest.mark.parametrize("devices", [(GPU, ""), ("", GPU)], ids=["to-cpu", "to-gpu"])
@pytest.mark.parametrize(
    "line",
    [
        f"pretrain {JOB} -i 3",
        f"pretrain {JOB} -i 3 --momentum 0.9",
        f"finetune {JOB} -i 3 -W stack.h5 -n",
        "pretrain -M modern -D digits.npz -B 6 -i 2 --start random",
    ],
)
def test_a_checkpoint_moves_between_devices(convcp, small_modern, line, devices):
    convcp(f"{line} -O whole")
    stop_after(2, f"{line} -O moved {devices[0]}")
    assert "Resuming after iteration 2" in convcp(f"{line} -O moved {devices[1]}")
    assert_same_weights("moved", "whole", 1e-3 if "modern" in line else 1e-5)


def test_a_baselines_dropout_follows_the_seed_through_a_checkpoint(convcp):
    line = f"finetune {JOB} -M mnist -f 16 -i 3 -a {GPU}"
    convcp(f"{line} -O whole")
    stop_after(2, f"{line} -O broken")
    convcp(f"{line} -O broken")
    assert fingerprint(weights("broken")) == fingerprint(weights("whole"))


def test_no_step_waits_and_features_that_do_not_fit_give_the_same_bits(convcp, emulation):
    job = Job(load_model("mnist_cp"), load_dataset("digits.npz"), 6, gpu=emulation.DEVICES - 1)
    batches = TrainingBatches(job.samples(), job.batch, 0, Stream.FINETUNING)
    trained = Trained.start(job, Path("stack.h5")).with_readout(job.data.classes)
    learner = trained.learner(job.compute, Optimizer())
    with emulation.no_waiting():
        for number in range(2):
            learner.step(Course(batches, 2, 0.01, None), number)

    def taught(room):
        """The read-out, and the kernels that it took."""
        learner, readout = trained.classifier(job.compute)
        features, emulation.free_memory = Features(learner, job.samples(), job.batch), room
        readout.keep_if_room(features, quiet=True)
        emulation.launches.clear()
        with emulation.no_waiting():
            for number in range(6):
                readout.step(features, batches, number)
        return fingerprint(readout.weights()), set(emulation.launches)

    (kept, few), (streamed, more) = taught(10**9), taught(0)
    assert streamed == kept and few < more


def test_an_experiments_stack_and_read_out_train_on_the_gpu(convcp, tmp_path, capsys):
    context = SimpleNamespace(gpu=0, work=tmp_path, scale="laptop", rules=())
    job = replace(job_for(context, "mnist_cp", str(tmp_path / "digits.npz"), seed=0), batch=6)
    assert trained_readout(context, job, 1, 1)["test_samples"] == 8
    assert capsys.readouterr().out.count("with the kernels on GPU 0") == 2


def test_what_no_gpu_can_do_is_refused(convcp):
    assert "GB on GPU" in convcp(f"pretrain {JOB} -B 900000000 {GPU}", status=1)
    assert "finds no GPU 99" in convcp(f"pretrain {JOB} -g 99", status=1)


def test_a_cupy_without_its_libraries_is_named(convcp):
    program = (
        "import sys, cupy; sys.modules['cupyx.scipy.linalg'] = None\n"  # Chainer imports it
        "from convcp.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", program, *f"pretrain {JOB} {GPU}".split()]
    result = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert result.returncode == 1 and "such as cuBLAS" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_ranks_take_the_gpus_in_turn(emulation):
    assert [gpu_of_rank(0, rank) for rank in range(3)] == [0, 1, 0]
    assert [gpu_of_rank(1, rank) for rank in range(2)] == [1, 1]


def test_two_ranks_on_gpus_match_one_process_on_the_cpu(convcp):
    runs = {name: f"pretrain {JOB} -i 2 --backend {name}" for name in ("kernels", "graph")}
    lines = " + ".join(f"{line} -g 0 -O two-{name}" for name, line in runs.items())
    result = mpiexec((2, lines), program=IN_TURN)
    assert result.returncode == 0, result.stderr
    for name, line in runs.items():
        convcp(f"{line} -O one-{name}")
        assert_same_stack(f"two-{name}", f"one-{name}")


def test_the_benchmark_runs(convcp, monkeypatch, capsys):
    line = "gpu_step mnist_cp digits.npz --batch 2 --iterations 1 --rounds 1 --steps 1 --no-torch"
    monkeypatch.setattr("sys.argv", line.split())
    gpu_step.main()
    assert capsys.readouterr().out.count("x kernels") == 3
