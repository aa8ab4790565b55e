"""What the tests may set, and the compiler. CuPy has no such module."""

import ctypes
import hashlib
import os
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

DEVICES = 2
backwards = False  # run the blocks, the warps and their threads from last to first
free_memory = 8 * 10**9
launches = []  # the names of the raw kernels, in order
pools = set()  # those that hold memory
captured = None  # what a stream that captures has been given to do
_may_wait = True


@contextmanager
def no_waiting():
    global _may_wait
    _may_wait = False
    try:
        yield
    finally:
        _may_wait = True


def wait(reason):
    if not _may_wait or captured is not None:
        raise AssertionError(f"{reason} makes the host wait for the device")


@cache
def compiled(source, *flags):
    key = hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:16]
    library = Path(os.environ["CUPY_CACHE_DIR"], f"{key}.so")
    if not library.exists():
        partial = library.with_suffix(f".{os.getpid()}")
        command = ["g++", "-std=c++17", "-shared", "-fPIC", *flags, "-xc++", "-", "-o", partial]
        environment = {"PATH": os.environ["PATH"]}  # without the sanitizer's preload
        subprocess.run(command, input=source.encode(), env=environment, check=True)
        partial.replace(library)
    return ctypes.CDLL(str(library))
