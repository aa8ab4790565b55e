"""The `gpu` tests on the CPU: the same .cu files and launch code, over a stand-in for CuPy.

They get a process of their own, since Chainer looks for CuPy once, when it is imported.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.convcp.tools import environment, require

HERE = Path(__file__).parent


def run_gpu_tests(tmp_path, *selection, **variables):
    variables = environment(HERE / "stand_in", CUPY_CACHE_DIR=str(tmp_path), **variables)
    command = [sys.executable, "-m", "pytest", "-qx", "-m", "gpu", "--capture=sys", *selection]
    command += ["-p", "no:cacheprovider", f"--basetemp={tmp_path / 'work'}"]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout.splitlines()[-1]


@pytest.fixture(autouse=True)
def compiler():
    require(sys.platform == "linux" and shutil.which("g++"), "Linux and g++")


def test_gpu_tests_pass_on_the_stand_in(tmp_path):
    run_gpu_tests(tmp_path, HERE)


@pytest.mark.slow
def test_memory_accesses_with_address_sanitizer(tmp_path):
    library = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    require(Path(library).is_file(), "libasan")
    # The sanitizer must find the C++ runtime at its start, to follow exceptions.
    variables = {"LD_PRELOAD": f"{library} libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0"}
    files = [HERE / f"test_cuda_{part}.py" for part in ("stack", "linear", "layer")]
    run_gpu_tests(tmp_path, *files, **variables)

    overrun = (
        'import cupy; cupy.RawKernel(\'extern "C" __global__ void k(int* x) '
        "{ x[threadIdx.x] = 0; }', 'k')((1,), (32,), (cupy.empty(31, 'i4'),))"
    )
    variables = environment(HERE / "stand_in", CUPY_CACHE_DIR=str(tmp_path), **variables)
    command = [sys.executable, "-c", overrun]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert "heap-buffer-overflow" in result.stderr
