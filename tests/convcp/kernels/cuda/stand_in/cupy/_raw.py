"""CUDA C++ kernels, compiled with emulator.h. Each argument is held to the signature."""

import ctypes
import os
import re
from pathlib import Path

import numpy as np

from cupy import emulation
from cupy._array import data_of, ndarray

_KERNEL = re.compile(r"__global__ void (?:__launch_bounds__\((\w+)[^)]*\)\s+)?(\w+)\(([^)]*)\)")
_TYPES = {
    "bool": np.bool_,
    "unsigned short": np.float16,  # how the kernels hold halves
    "int": np.int32,
    "unsigned": np.uint32,
    "long long": np.int64,
    "unsigned long long": np.uint64,
    "float": np.float32,
    "double": np.float64,
}
_FLAGS = ("-O1", "-march=native", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE")
_SANITIZERS = (
    "-g",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover",
    "--param=asan-stack=0",
)


class RawKernel:
    def __init__(self, code, name, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        kernels = {found[1]: found for found in _KERNEL.findall(code)}
        bound, self._name, parameters = kernels[name]
        self._code, self._most_threads = code, int(bound.replace("WARP", "32") or 1024)
        parameters = filter(None, re.sub(r"\b(const|__restrict__)\b", "", parameters).split(","))
        self._parameters = [" ".join(each.split()).rsplit(" ", 1) for each in parameters]

        header = Path(__file__).with_name("emulator.h").read_text()
        source = "\n".join([header, code, *(f"EMULATE({each})" for each in kernels)])
        sanitizers = _SANITIZERS if "libasan" in os.environ.get("LD_PRELOAD", "") else ()
        self._launch = emulation.compiled(source, *_FLAGS, *sanitizers)[f"launch_{name}"]
        self._launch.restype = ctypes.c_char_p

    def _bytes(self, kind, name, value):
        wrong = TypeError(f"{self._name} takes `{kind} {name}`, not {type(value).__name__}")
        if kind.endswith("*"):
            if type(value) is np.uintp and value == 0:
                return np.zeros(1, np.uintp)
            if not isinstance(value, ndarray) or value.dtype != _TYPES[kind[:-1]]:
                raise wrong
            if not value.flags.c_contiguous:
                raise TypeError(f"{self._name} would ignore the strides of {name}")
            return np.array([data_of(value).ctypes.data], np.uintp)
        if kind in _TYPES:
            if type(value) is not _TYPES[kind]:  # CuPy sends Python's numbers as 64 bits
                raise wrong
            return np.array([value])
        body = re.search(rf"struct {kind} {{([^}}]*)}}", self._code)[1]
        layout = np.dtype([(field, np.int32) for field in re.findall(r"(\w+)[,;]", body)])
        if not isinstance(value, np.ndarray) or value.size != 1 or value.dtype != layout:
            raise wrong
        return value

    def __call__(self, grid, block, args):
        if not (isinstance(grid, tuple) and isinstance(block, tuple)):
            raise TypeError("grid and block must be tuples")
        (columns, rows), (threads,) = (*grid, 1)[:2], block
        if not (0 < columns < 2**31 and 0 < rows < 2**16):
            raise ValueError(f"{self._name} can't run on a grid of {grid}")
        if threads % 32 or not 0 < threads <= self._most_threads:
            raise ValueError(f"{self._name} can't run in blocks of {threads}")
        held = [self._bytes(*each, v) for each, v in zip(self._parameters, args, strict=True)]
        pointers = (ctypes.c_void_p * len(held))(*(each.ctypes.data for each in held))
        if emulation.captured is not None:
            return emulation.captured.append(lambda: self(grid, block, args))
        emulation.launches.append(self._name)
        if fault := self._launch(pointers, columns, rows, threads, emulation.backwards):
            raise RuntimeError(f"{self._name}: {fault.decode()}")
