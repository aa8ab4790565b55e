"""The line about the machine that is stored with each measurement."""

import platform
import re
from pathlib import Path

import joblib

from convcp.errors import InputError


def describe_cpu() -> str:
    # On Linux, platform.processor() gives the architecture at best.
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    name = model[1].strip() if model else platform.processor() or platform.machine()
    cores = joblib.cpu_count()  # Heeds affinity and container limits.
    return f"{cores} core{'s' * (cores > 1)} of {name}, {platform.system()}"


def describe_gpu(gpu: int) -> str:
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceProperties(gpu)["name"].decode()
    except ImportError as error:
        raise InputError(
            f"--gpu {gpu} needs CuPy; install the extra cuda12 or cuda13, or leave out --gpu"
        ) from error
    except RuntimeError as error:
        raise InputError(
            f"CUDA finds no GPU {gpu}; choose one that nvidia-smi lists, or leave out --gpu"
        ) from error
