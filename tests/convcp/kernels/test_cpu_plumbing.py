"""The threads and the memory that all CPU kernels use."""

import os
import subprocess
import sys

import numpy as np
import pytest

from convcp.kernels.cpu.memory import Pool, aligned_empty
from convcp.kernels.cpu.threads import parallel_kernel, share
from tests.convcp.tools import environment


@parallel_kernel
def count_visits(team, visits, room):
    for i in share(team, len(visits)):
        visits[i] += len(np.empty(room, np.uint8))


@pytest.mark.parametrize("count", [0, 1, 7, 1000])
def test_each_task_is_done_once(count):
    count_visits(visits := np.zeros(count, np.int64), 1)
    assert visits.tolist() == [1] * count


def test_a_thread_that_runs_out_of_memory_is_not_passed_over():
    with pytest.raises(MemoryError):
        count_visits(np.zeros(2, np.int64), 1 << 60)


def test_a_pool_lends_memory_again_only_when_its_last_view_is_gone():
    with Pool().in_use():
        first = aligned_empty((4, 100), np.float32)
        address, view = first.ctypes.data, first.T[::2]
        del first
        second = aligned_empty((4, 100), np.float32)
        assert not np.shares_memory(second, view)
        del view
        assert aligned_empty((400,), np.float32).ctypes.data == address
    assert address % 64 == 0


CALLERS = """
import multiprocessing, numpy as np
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from convcp.kernels.cpu.einsum import einsum

def work(number):
    a = np.full((300, 300), number, np.float32)
    return int(einsum("rk,kc->rc", a, a, np.empty_like(a))[-1, -1])

for pool in ThreadPoolExecutor(4), ProcessPoolExecutor(2, multiprocessing.get_context("fork")):
    with pool:
        assert list(pool.map(work, range(40))) == [300 * n * n for n in range(40)]
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_kernels_answer_in_several_threads_and_after_a_fork(layer):
    variables = environment(NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2")
    subprocess.run([sys.executable, "-c", CALLERS], env=variables, check=True, timeout=120)
