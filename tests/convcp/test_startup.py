"""What a process is spared. Each test needs a fresh one."""

import os
import subprocess
import sys

import pytest

SLOW_TO_IMPORT = {
    *("chainer", "matplotlib", "pooch", "requests", "sklearn"),
    *("scipy.optimize", "scipy.special", "scipy.stats"),
    "numba.np.random.legacy",  # stands for the parts of Numba that only a compilation needs
}
PREDICT = "import sys; from convcp.cli import main; assert not main(); print(*sys.modules)"
BLAS_THREADS = """
from threadpoolctl import threadpool_info
from convcp.training.sampling import one_blas_thread

with one_blas_thread(with_scipy=False):
    pass
with one_blas_thread():
    import scipy.linalg, scipy.optimize
    print(*{each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"})
"""


def python(code, *arguments, **variables):
    variables |= {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


@pytest.mark.parametrize(
    "lines",
    [
        ["fit --iterations 2"],
        ["pretrain -M mnist_cp -i 2", "finetune -n -i 2"],
        ["pretrain -M mnist_cp -i 2 -w 0.1", "finetune -n -i 2"],
    ],
)
def test_predict_imports_nothing_that_only_training_needs(convcp, shrink_modern, lines):
    shrink_modern(filters=16)
    for line in lines:
        convcp(f"{line} -D digits.npz -O runs -q")
    expected = convcp(line := "predict -F runs -D digits.npz -q")  # it also fills Numba's cache
    *table, modules = python(PREDICT, *line.split()).splitlines()
    assert table == expected.splitlines()
    assert SLOW_TO_IMPORT & set(modules.split()) == set()


def test_predict_compiles_what_is_not_cached(convcp, shrink_modern, tmp_path):
    shrink_modern(filters=16)
    convcp("fit --iterations 2 -D digits.npz -O runs -q")
    expected = convcp(line := "predict -F runs -D digits.npz -q")
    assert python(PREDICT, *line.split(), NUMBA_CACHE_DIR=str(tmp_path)).startswith(expected)


def test_one_blas_thread_covers_scipy_though_that_is_imported_later():
    assert python(BLAS_THREADS, OPENBLAS_NUM_THREADS="2").split() == ["1"]
