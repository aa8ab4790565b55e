"""Tests marked `gpu` run on a device. test_emulated.py runs the same ones on the stand-in."""

from contextlib import nullcontext

import pytest


@pytest.fixture
def emulation():
    cupy = pytest.importorskip("cupy")
    if not hasattr(cupy, "emulation"):
        pytest.skip("only the stand-in for CuPy can show this")
    free_memory = cupy.emulation.free_memory
    yield cupy.emulation
    cupy.emulation.backwards, cupy.emulation.free_memory = False, free_memory


@pytest.fixture
def no_waiting():
    """On the stand-in, fails whatever would make the host wait. A device can't tell."""
    cupy = pytest.importorskip("cupy")
    return cupy.emulation.no_waiting if hasattr(cupy, "emulation") else nullcontext
