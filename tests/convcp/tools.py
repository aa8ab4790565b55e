"""What some tests need beyond Python."""

import os

import pytest

from convcp.devices import describe_gpu
from convcp.errors import InputError


def require(is_there, tool):
    """Skip without the tool, except in CI, where nothing may go untested unnoticed."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {tool}")


def cupy_or_skip():
    """For the top of a module of `gpu` tests."""
    try:
        describe_gpu(0)
    except InputError:
        pytest.skip("needs CuPy and an NVIDIA GPU", allow_module_level=True)
    import cupy

    return cupy
