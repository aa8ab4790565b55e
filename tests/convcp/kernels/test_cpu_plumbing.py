"""The threads and the memory that all CPU kernels use."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from convcp.kernels.cpu.compiling import kernel
from convcp.kernels.cpu.einsum import einsum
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


def test_memory_does_not_pile_up_as_shapes_change():
    pool, weights = Pool(), np.ones((3, 2), np.float32)
    einsum("rk,kc->rc", weights.T, weights, np.empty((2, 2), np.float32))
    tracemalloc.start()
    for rows in range(200_000, 200_040):  # each takes 3 MB to plan and 4 MB from the pool
        with pool.in_use():
            x = aligned_empty((rows, 3), np.float32)
            x.fill(1)
            einsum("rk,kc->rc", x, weights, aligned_empty((rows, 2), np.float32))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 80e6


def test_kernels_run_where_no_cache_can_be_written():
    source = {}
    exec("def double(x): return 2 * x", source)  # with no file, Numba finds no folder either
    assert kernel(source["double"])(4) == 8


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


FIRST_IMPORTED_IN_A_FORK = """
import multiprocessing, numba, sys

def child():
    from convcp.kernels.cpu.threads import thread_count
    sys.exit(thread_count())

def threads_of_a_child():
    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join()
    return process.exitcode

assert threads_of_a_child() == 2
numba.get_num_threads()  # starts them
assert threads_of_a_child() == (1 if numba.threading_layer() == "omp" else 2)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_loses_its_threads_only_if_they_had_started():
    variables = environment(NUMBA_NUM_THREADS="2")
    subprocess.run([sys.executable, "-c", FIRST_IMPORTED_IN_A_FORK], env=variables, check=True)
