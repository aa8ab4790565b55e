"""The stand-in must catch the mistakes that it is there to catch."""

import numpy as np
import pytest

from tests.convcp.tools import cupy_or_skip

cupy = cupy_or_skip()
pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("emulation")]

SOURCE = """
struct Size { int rows, columns; };
extern "C" __global__ void __launch_bounds__(64) fill(float* x, int n, Size s) { x[0] = n; }
extern "C" __global__ void lone_barrier() { if (threadIdx.x < 32) __syncthreads(); }
extern "C" __global__ void lone_shuffle() { if (threadIdx.x) __shfl_xor_sync(~0u, 1, 1); }
extern "C" __global__ void race(int* x) { *x = threadIdx.x; }
"""


def size(*names):
    return np.zeros((), [(name, np.int32) for name in names])


def run(name, *arguments, threads=64):
    cupy.RawKernel(SOURCE, name)((1,), (threads,), arguments)


def test_kernel_arguments_must_fit_the_signature():
    good = x, n, s = cupy.zeros(4, np.float32), np.int32(3), size("rows", "columns")
    run("fill", *good)
    assert x.get().tolist() == [3, 0, 0, 0]
    for wrong in [
        (x.get(), n, s),
        (x.astype(np.float64), n, s),
        (x[::2], n, s),
        (x, 3, s),
        (x, np.float32(3), s),
        (x, n, size("columns", "rows")),
    ]:
        with pytest.raises(TypeError, match="fill"):
            run("fill", *wrong)
    with pytest.raises(ValueError, match="shorter"):
        run("fill", x, n)
    with pytest.raises(ValueError, match="blocks of 128"):
        run("fill", *good, threads=128)
    with cupy.cuda.Device(1), pytest.raises(ValueError, match="on device 0"):
        run("fill", *good)


def test_host_and_device_arrays_do_not_mix():
    x, host = cupy.zeros(2), np.zeros(2)
    for mix in [
        lambda: x + host,
        lambda: host * x,
        lambda: np.asarray(x),
        lambda: cupy.sqrt(host),
        lambda: cupy.concatenate([x, host]),
        lambda: x.__setitem__(..., host),
    ]:
        with pytest.raises(TypeError):
            mix()


def test_hidden_waits_are_noticed(no_waiting):
    x = cupy.ones(2)
    for wait in [x.get, lambda: float(x.sum()), lambda: x.max() or 1, lambda: x[x > 0]]:
        with no_waiting(), pytest.raises(AssertionError, match="wait"):
            wait()


@pytest.mark.parametrize("name", ["lone_barrier", "lone_shuffle"])
def test_threads_that_miss_a_meeting_are_noticed(name):
    with pytest.raises(RuntimeError, match="threads"):
        run(name)


def test_a_race_shows_when_the_threads_run_backwards(emulation):
    x = cupy.empty(1, np.int32)
    assert x.item() == -1
    run("race", x)
    assert x.item() == 63
    emulation.backwards = True
    run("race", x)
    assert x.item() == 0
