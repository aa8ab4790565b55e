"""What the machine offers: a GPU, and memory."""

from pathlib import Path

import psutil

from convcp.errors import InputError

# A container's or a batch job's limit, in versions 2 and 1 of Linux's control groups.
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def describe_gpu(gpu: int) -> str:
    """The GPU's name. Refuses one that can't be used."""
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


def free_memory() -> int:
    limits = [path.read_text().strip() for path in map(Path, _MEMORY_LIMITS) if path.exists()]
    used = psutil.Process().memory_info().rss
    room = [int(limit) - used for limit in limits if limit.isdigit()]
    return min([psutil.virtual_memory().available, *room])


def require_memory(size: float, purpose: str, remedy: str) -> None:
    if size > (free := free_memory()):
        raise InputError(
            f"{purpose} needs about {size / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free; {remedy}"
        )
