"""What training needs to know of a GPU. CuPy is imported only once one is asked for."""

from typing import Any

import chainer

from convcp.devices import describe_gpu
from convcp.errors import InputError


def gpu_device(gpu: int) -> Any:
    if not chainer.backends.cuda.available:
        raise InputError(
            "CuPy is installed, but Chainer can't load it with its CUDA libraries, such as cuBLAS; "
            "install the extra cuda12 or cuda13, or leave out --gpu"
        )
    return chainer.get_device(gpu)


def gpu_of_rank(first: int, rank_on_machine: int) -> int:
    """A machine's ranks take its GPUs in turn, from `first` on."""
    describe_gpu(first)
    import cupy

    return first + rank_on_machine % (cupy.cuda.runtime.getDeviceCount() - first)


def free_gpu_memory(gpu: int) -> int:
    import cupy

    with cupy.cuda.Device(gpu) as device:
        return device.mem_info[0] + cupy.get_default_memory_pool().free_bytes()


def require_gpu_memory(gpu: int, size: float, purpose: str, remedy: str) -> None:
    if size > (free := free_gpu_memory(gpu)):
        raise InputError(
            f"{purpose} needs about {size / 1e9:,.1f} GB on GPU {gpu}, "
            f"and {free / 1e9:,.1f} GB is free; {remedy}"
        )
