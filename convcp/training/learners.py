"""The only place that chooses a learner: poster or layerwise; graph, CPU kernels or CUDA."""

import tracemalloc
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import chainer
import numpy as np

from convcp.devices import require_memory
from convcp.errors import InputError
from convcp.kernels.cpu import stack as cpu
from convcp.models.description import Shape, winner_takes_all
from convcp.models.model import Model, blamed_on_model
from convcp.training import layerwise
from convcp.training.learner import SMALLER_BATCH, Learner, only_forward
from convcp.training.poster import PosterGraph, PosterKernels
from convcp.training.sampling import Stream, seeded
from convcp.training.settings import Compute, Optimizer
from convcp.training.storage import Arrays, require_finite, restore


def try_out(model: Model, picture: Shape, chain: Callable[[], Any]) -> tuple[int, ...]:
    """Run a chain once, which sizes its lazy parameters, and return one sample's shape."""
    what = f"{model.name} fails on pictures of {'x'.join(map(str, picture))}"
    remedy = "check that they are large enough and have the right channels"
    with blamed_on_model(what, remedy), only_forward():
        return chain().shape[1:]


def stack_of(
    model: Model, picture: Shape, weights: Arrays | None, winner_ratio: float = 0.0, seed: int = 0
) -> tuple[chainer.Chain, tuple[int, ...]]:
    """The chain, on the CPU, with the weights or else the seed's; and the shape of its features."""
    draws = weights is None or model.network is None
    with seeded(seed, Stream.STACK) if draws else nullcontext():
        stack = model.new_stack(picture, None if weights is None else 0)
        if model.network is None:
            blank = np.zeros((1, *picture), np.float32)
            shape = try_out(model, picture, lambda: stack(blank, wr=winner_ratio))
        else:
            shape = model.network.feature_shape(picture)
    if weights:
        restore(stack, weights)
    return stack, shape


def require_graph_memory(
    forward: Callable[[np.ndarray], Any], picture: Shape, compute: Compute
) -> None:
    """Any chain may come here, so its needs are measured: what a second picture adds."""
    if compute.gpu >= 0:
        return
    was_tracing = tracemalloc.is_tracing()
    peaks = []
    tracemalloc.start()
    for count in (1, 2):
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        with chainer.using_config("train", False):
            forward(np.zeros((count, *picture), np.float32))
        peaks.append(tracemalloc.get_traced_memory()[1] - before)
    if not was_tracing:
        tracemalloc.stop()
    per_picture = max(peaks[1] - peaks[0], peaks[1] / 4)
    size = 1.5 * per_picture * compute.batch  # the gradients need about half as much again
    require_memory(size, f"a batch of {compute.batch:,} on the graph", SMALLER_BATCH)


def uses_kernels(model: Model, compute: Compute, obstacle: str | None = None) -> bool:
    """`obstacle` names anything in the task that the kernels don't cover."""
    if model.network is None:
        obstacle = f"{model.name}, which is not a built-in competitive network"
    if obstacle and compute.backend == "kernels":
        raise InputError(f"the kernels don't cover {obstacle}; leave out --backend kernels")
    return not obstacle and compute.backend != "graph"


def learner_for(
    model: Model,
    picture: Shape,
    weights: Arrays,
    compute: Compute = Compute(),
    winner_ratio: float = 0.0,
    optimizer: Optimizer | None = None,
) -> Learner:
    """Without an optimizer, the stack only gives features."""
    network, device, batch = model.network, compute.device, compute.batch
    purpose = f"{model.name} on a batch of {batch:,} samples of {'x'.join(map(str, picture))}"
    require_finite(weights)  # the kernels take their indices from comparisons
    is_plain = optimizer is None or optimizer.is_plain_sgd

    if network is not None and network.layerwise:
        if not is_plain:
            raise InputError(f"{model.name} learns by plain SGD; leave out the optimizer's flags")
        if winner_ratio:
            raise InputError(f"{model.name} takes no winner ratio; leave out -w")
        on_gpu = compute.gpu >= 0
        on_kernels = uses_kernels(model, compute, f"{model.name} on a GPU" if on_gpu else None)
        size = layerwise.working_memory(network, picture, batch, not (on_kernels or on_gpu))
        require_memory(size, purpose, SMALLER_BATCH)
        if on_kernels and optimizer is None:
            return layerwise.FrozenKernels(network, picture, weights)
        stack, _ = stack_of(model, picture, weights)
        if on_kernels:
            return layerwise.KernelLearner(stack, picture)
        return layerwise.GraphLearner(stack, picture, device)

    obstacle = None if is_plain else "optimizers other than SGD without weight decay"
    if optimizer and network and any(b.rule is not winner_takes_all for b in network.branches):
        obstacle = "other rules than the poster's"
    if not uses_kernels(model, compute, obstacle):
        stack, _ = stack_of(model, picture, weights, winner_ratio)
        require_graph_memory(lambda x: stack(x, wr=winner_ratio), picture, compute)
        return PosterGraph(stack, network, winner_ratio, optimizer or Optimizer(), device)

    assert network is not None
    kind: Any = cpu.CpuStack
    working_memory = cpu.working_memory
    if compute.gpu >= 0:
        from convcp.kernels.cuda import stack as cuda  # needs CuPy

        kind, working_memory = cuda.CudaStack, cuda.working_memory
    size = working_memory(network, picture, batch, winner_ratio)
    require_memory(size, purpose, SMALLER_BATCH, compute.gpu)
    return PosterKernels(kind, network, picture, weights, winner_ratio, device)
