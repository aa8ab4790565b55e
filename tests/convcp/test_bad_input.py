"""Each mistake gets one line that names its cause, and leaves no result."""

import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

JOB = "-M mnist_cp -D digits.npz -B 20"
SCORE = f"evaluate {JOB} -F readout.h5"


@pytest.fixture
def bad_files(convcp, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    Path("cut.h5").write_bytes(Path("stack.h5").read_bytes()[:50_000])
    for name in ("nan", "less", "more", "newer"):
        shutil.copy("stack.h5", f"{name}.h5")
    with h5py.File("nan.h5", "a") as file:
        file["conv2/W"][0, 0, 0, 0] = np.nan
    with h5py.File("less.h5", "a") as file:
        del file["conv2s"]
    with h5py.File("more.h5", "a") as file:
        file["conv2l/W"] = [1.0]
    with h5py.File("newer.h5", "a") as file:
        file.attrs["format_version"] = 3
    arrays = dict(np.load("digits.npz"))
    np.savez("tiny.npz", **{k: v[..., 10:16, 10:16] if "X" in k else v for k, v in arrays.items()})
    Path("no_norm.py").write_text(Path("own.py").read_text().replace("def norm", "def scale"))
    Path("empty.py").write_text("")
    Path("broken.py").write_text("print 'old'\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{SCORE} -W missing.h5", "no weight file missing.h5"),
        (f"{SCORE} -W Poster_CIFAR", "is it the bundled poster-cifar10"),
        (f"{SCORE} -W cut.h5", "cut off"),
        (f"{SCORE} -W digits.npz", "not an HDF5 file"),
        (f"{SCORE} -W nan.h5", "conv2/W in nan.h5 holds NaN"),
        (f"{SCORE} -W less.h5", "but the stack of mnist_cp has"),
        (f"{SCORE} -W more.h5", "conv2l/W"),
        (f"{SCORE} -W newer.h5", "format version 3"),
        (f"{SCORE} -W readout.h5", "the stack to -W"),
        (f"{SCORE} -W stack.h5 -M mnist_cp_l", "has shape (16, 1, 3, 3)"),
        (SCORE, "give -W"),
        (f"finetune {JOB} -n", "give -W"),
        (f"finetune {JOB} -n -W stack.h5 --untrained", "no effect"),
        (f"finetune {JOB} -W stack.h5 --converge -i 5", "--iterations has no effect"),
        (f"finetune {JOB} -W stack.h5 --converge -R 3 -q", "too few"),
        (f"finetune {JOB} -W stack.h5 --backend kernels", "-n"),
        (f"finetune {JOB} -W stack.h5 -n --mse -l 1000", "diverged"),
        (f"finetune {JOB} -M mnist --converge", "one linear layer"),
        (f"finetune {JOB} -M lenet", "large enough"),
        (f"pretrain {JOB} -M mnist", "no competitive layers"),
        (f"pretrain {JOB} -M lenet_pc", "unknown model"),
        (f"pretrain {JOB} -M missing.py", "no model file"),
        (f"pretrain {JOB} -M no_norm.py -q", "no attribute 'norm'"),
        (f"{SCORE} -W .", "is a folder"),
        (f"pretrain {JOB} -M empty.py", "CP(with_bp)"),
        (f"pretrain {JOB} -M broken.py", "SyntaxError"),
        (f"pretrain {JOB} -D tiny.npz", "too small"),
        (f"pretrain {JOB} -D tiny.npz -M own.py", "large enough"),
        (f"pretrain {JOB} -D minst", "minst"),
        (f"pretrain {JOB} -g 0", "CuPy"),
        (f"pretrain {JOB} -B 900000000", "GB of memory"),
        (f"pretrain {JOB} -B 900000000 --backend graph", "GB of memory"),
        (f"pretrain {JOB} -C 1 -K __import__", "choose one of model.conv1s"),
        (f"pretrain {JOB} -O digits.npz", "digits.npz"),
        ("filters", "nothing to draw"),
        ("filters -W readout.h5", "no convolutional layer"),
    ],
)
def test_refusal(convcp, bad_files, line, cause):
    assert cause in convcp(line, status=1)
    assert not [*Path().glob("runs/*.json"), *Path().glob("runs/model*")]


@pytest.mark.parametrize("flags", ["-B 0", "-l nan", "-w -1", "-i 1.5", "--seed -1", "-S 3"])
def test_flags_out_of_range(convcp, flags):
    assert flags.split()[0] in convcp(f"pretrain {JOB} {flags}", status=2)


def test_a_baseline_whose_weights_do_not_fit_is_refused(convcp, leave_memory):
    leave_memory(10**9)
    assert "2.6 GB of memory" in convcp(f"finetune {JOB} -M mnist -f 100000", status=1)
