"""NVRTC compiles without a device, so the real compiler judges every kernel."""

import ctypes
import re
from importlib.metadata import distributions
from importlib.resources import files

import pytest

from convcp.kernels.cuda import sources
from tests.convcp.tools import require


@pytest.fixture(scope="module")
def nvrtc():
    """CUDA 12's is the last to serve the P100. Its Python bindings conflict with extra cuda13."""
    packages = distributions(name="nvidia-cuda-nvrtc-cu12")
    found = [f.locate() for each in packages for f in each.files if f.name == "libnvrtc.so.12"]
    require(found, "Linux and nvidia-cuda-nvrtc-cu12")
    return ctypes.CDLL(found[0])


def compile_for(nvrtc, architecture, source):
    """Whether it compiled, and the log. CuPy too adds -ftz and the architecture to our options."""
    options = [*sources.OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v"]
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"unit.cu", 0, None, None)
    strings = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), strings)
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status == 0, log.value.decode()


@pytest.mark.parametrize("architecture", ["sm_60", "sm_70", "sm_90"])
@pytest.mark.parametrize("unit", sources.UNITS)
def test_every_kernel_compiles_without_warnings_or_spills(nvrtc, unit, architecture):
    source = sources.source(unit)
    compiled, log = compile_for(nvrtc, architecture, source)
    assert compiled and not re.search(r"\(\d+\): warning", log), log
    assert log.count("0 bytes stack frame, 0 bytes spill stores") == source.count("__global__"), log
    assert log.count(f"for '{architecture}'") == source.count("__global__"), log


def test_an_instruction_that_the_p100_lacks_is_noticed(nvrtc):
    source = "__global__ void k(int* x) { *x = __reduce_add_sync(~0u, *x); }"
    assert compile_for(nvrtc, "sm_90", source)[0]
    assert not compile_for(nvrtc, "sm_60", source)[0]


def test_every_file_is_a_unit():
    names = {path.name for path in files("convcp.kernels.cuda").iterdir()}
    assert {name for name in names if name.endswith(".cu")} == {f"{u}.cu" for u in sources.UNITS}


def test_python_and_the_kernels_agree_on_their_constants():
    text = "".join(map(sources.source, sources.UNITS))
    constants = {name: int(n) for name, n in re.findall(r"constexpr int (\w+) = (\d+);", text)}
    assert constants == {name: n for name, n in vars(sources).items() if isinstance(n, int)}
