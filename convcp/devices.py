"""What the machine offers: a GPU, and memory. CuPy is imported only once a GPU is asked for."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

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


def chainer_device(gpu: int) -> Any:
    """The CPU for a negative number."""
    import chainer  # slow to import, and the data readers don't need it

    if gpu < 0:
        return chainer.get_device("@numpy")
    describe_gpu(gpu)
    if not chainer.backends.cuda.available:
        raise InputError(
            "CuPy is installed, but Chainer can't load it with its CUDA libraries, such as cuBLAS; "
            "install the extra cuda12 or cuda13, or leave out --gpu"
        )
    return chainer.get_device(gpu)


def using_gpu(gpu: int) -> AbstractContextManager[Any]:
    """Makes it the current device. The CPU, for a negative number, needs no Chainer."""
    return nullcontext() if gpu < 0 else chainer_device(gpu).create_context()


def gpu_of_rank(first: int, rank_on_machine: int) -> int:
    """A machine's ranks take its GPUs in turn, from `first` on."""
    describe_gpu(first)
    import cupy

    return first + rank_on_machine % (cupy.cuda.runtime.getDeviceCount() - first)


def free_gpu_memory(gpu: int) -> int:
    import cupy

    with cupy.cuda.Device(gpu) as device:
        return device.mem_info[0] + cupy.get_default_memory_pool().free_bytes()


def require_memory(size: float, purpose: str, remedy: str, gpu: int = -1) -> None:
    free, where = (
        (free_memory(), "of memory") if gpu < 0 else (free_gpu_memory(gpu), f"on GPU {gpu}")
    )
    if size > free:
        raise InputError(
            f"{purpose} needs about {size / 1e9:,.1f} GB {where}, "
            f"and {free / 1e9:,.1f} GB is free; {remedy}"
        )
