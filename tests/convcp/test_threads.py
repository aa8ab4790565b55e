"""Every way to train gives the same weights on 1, 2 and 3 threads.

Numba fixes its largest number of threads as it starts, so this file also runs as a program.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from convcp import CompetitiveFeatures
from convcp.baselines import RULES, new_learner
from convcp.cli import main
from convcp.datasets import load_dataset
from convcp.training.storage import fingerprint, read_arrays
from tests.convcp.tools import environment

JOB = "-D mnist-sample -R 100 -B 23 -i 3 -q"
FLAGS = [
    "",
    "-w 0.2",
    "-w 0.5",
    "-w 1",
    "-a",
    "--momentum 0.9",
    "--adadelta",
    "--weight-decay 0.01",
]
LINES = [
    *(f"pretrain -M mnist_cp {flags}" for flags in FLAGS),
    "pretrain -M lenet_cp_256",
    "pretrain -M lenet_cp_256 -w 0.05",
    "pretrain -M mnist_cp --backend graph",
    "finetune -M mnist -f 300",
    "finetune -M mnist_cp --untrained",
    "finetune -M mnist_cp --untrained -n",
]


def weights_of_each_path(data):
    found = {}
    for line in LINES:
        with tempfile.TemporaryDirectory() as folder:
            assert not main([*f"{line} {JOB}".split(), "-O", folder])
            found[line] = [
                fingerprint(read_arrays(each)[0]) for each in sorted(Path(folder).glob("*.h5"))
            ]
    for rule in RULES:
        learner = new_learner(rule, "mnist", data)
        for number in range(2):
            learner.step(data.scale(data.x_train[:37]), data.t_train[:37], number)
        found[rule] = fingerprint(learner.state())
    pictures = data.x_train[:40, 0]
    modern = CompetitiveFeatures(n_filters=32, iterations=2, random_state=0).fit(pictures)
    found["modern"] = fingerprint({"features": np.asarray(modern.transform(pictures))})
    return found


def test_threads_change_no_bit():
    printed = subprocess.check_output(
        [sys.executable, __file__], env=environment(NUMBA_NUM_THREADS="3")
    )
    one, two, three = json.loads(printed.splitlines()[-1])
    assert all(one.values()) and len({str(each) for each in one.values()}) == len(one)
    assert one == two == three


if __name__ == "__main__":
    results, digits = [], load_dataset("mnist-sample")
    for threads in (1, 2, 3):
        numba.set_num_threads(threads)
        with threadpool_limits(threads, "blas"):
            results.append(weights_of_each_path(digits))
    print(json.dumps(results))
