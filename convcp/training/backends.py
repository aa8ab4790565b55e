"""The two ways to compute a stack. Both start from a chain, and give their weights back to it."""

import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chainer
import numpy as np
from scipy.sparse import csr_array

import convcp.add_forward_grad  # noqa: F401
from convcp.devices import require_memory
from convcp.errors import InputError
from convcp.functions.convolution_2d_cp import Join, joined_by
from convcp.kernels.cpu.stack import CpuStack, working_memory
from convcp.models.description import DECAY
from convcp.models.model import blamed_on_model
from convcp.training.gpus import require_gpu_memory
from convcp.training.sampling import Stream, seeded
from convcp.training.settings import Job, Optimizer
from convcp.training.storage import Arrays, arrays_of, load_weights, prefixed, restore, under

SMALLER_BATCH = "use a smaller batch (-B), smaller pictures or a smaller network"


def blank_pictures(job: Job, count: int = 1) -> np.ndarray:
    return np.zeros((count, *job.data.picture_shape), np.float32)


def try_out(job: Job, chain: Callable[[], chainer.Variable]) -> tuple[int, ...]:
    """Run a chain once, which sizes its lazy parameters, and return one sample's shape."""
    shape = "x".join(map(str, job.data.picture_shape))
    what = f"{job.model.name} fails on pictures of {shape}"
    with (
        blamed_on_model(what, "check that they are large enough and have the right channels"),
        chainer.using_config("train", False),
        chainer.no_backprop_mode(),
    ):
        return chain().shape[1:]


def build_stack(job: Job, weights: Path | None) -> tuple[chainer.Chain, tuple[int, ...]]:
    """The stack, on the CPU, from a file or else from the seed; and the shape of its features."""
    picture, network = job.data.picture_shape, job.model.network
    with seeded(job.seed, Stream.STACK):
        stack = job.model.new_stack(picture)
        if network is None:
            shape = try_out(job, lambda: stack(blank_pictures(job), wr=job.winner_ratio))
        else:
            shape = network.feature_shape(picture)
    if weights is not None:
        load_weights(stack, weights, f"the stack of {job.model.name}", is_stack=True)
    return stack, shape


def require_stack(job: Job, weights: Path | None) -> None:
    if weights is None and arrays_of(build_stack(job, None)[0]):
        raise InputError(
            f"{job.model.name} needs its stack's weights; give -W the model_fin.h5 that pretrain "
            "wrote, or add --untrained for random filters"
        )


def require_graph_memory(job: Job, forward: Callable[[np.ndarray], Any]) -> None:
    """Any chain may come here, so its needs are measured: what a second picture adds."""
    was_tracing = tracemalloc.is_tracing()
    peaks = []
    tracemalloc.start()
    for count in (1, 2):
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        with chainer.using_config("train", False):
            forward(blank_pictures(job, count))
        peaks.append(tracemalloc.get_traced_memory()[1] - before)
    if not was_tracing:
        tracemalloc.stop()
    per_picture = max(peaks[1] - peaks[0], peaks[1] / 4)
    size = 1.5 * per_picture * job.batch  # the gradients need about half as much again
    require_memory(size, f"a batch of {job.batch:,} on the graph", SMALLER_BATCH)


class GraphBackend:
    name = "graph"

    def __init__(self, job: Job, stack: chainer.Chain, optimizer: Optimizer) -> None:
        if job.gpu < 0:
            require_graph_memory(job, lambda x: stack(x, wr=job.winner_ratio))
        self._device, self._winner_ratio = job.device, job.winner_ratio
        self._stack = stack.to_device(self._device)
        self._optimizer, self._seed = optimizer.build(stack), job.seed

    def step(self, x: np.ndarray, rho: float, join: Join | None = None) -> None:
        """`join` may add other processes' patch sums and win counts to each layer's, in place."""
        # A model file's stack may have dropout. Checkpoints keep the optimizer's count of steps.
        dropout = seeded(self._seed, Stream.DROPOUT, self._optimizer.t, self._device.xp)
        with chainer.using_device(self._device), dropout, joined_by(join):
            y = self._stack(self._device.send(x), wr=self._winner_ratio)
            self._stack.cleargrads()
            y.forward_grad(rho, DECAY)
            self._optimizer.update()
            self._stack.norm()

    def features(self, x: np.ndarray) -> csr_array:
        with (
            chainer.using_device(self._device),
            chainer.using_config("train", False),
            chainer.no_backprop_mode(),
        ):
            y = self._stack(self._device.send(x), wr=self._winner_ratio)
        y.to_cpu()
        return csr_array(y.array.reshape(len(x), -1))

    def weights(self) -> Arrays:
        return arrays_of(self._stack)

    def state(self) -> Arrays:
        return prefixed("stack", self.weights()) | prefixed("optimizer", arrays_of(self._optimizer))

    def restore(self, state: Arrays) -> None:
        restore(self._stack, under("stack", state))
        restore(self._optimizer, under("optimizer", state))


class KernelBackend:
    name = "kernels"

    def __init__(self, job: Job, stack: chainer.Chain, optimizer: Optimizer) -> None:
        assert job.model.network is not None
        self._network, self._job = job.model.network, job
        self._stack, self._rate = stack, optimizer.rate
        self._device, purpose = job.device, f"a batch of {job.batch:,}"
        sizes = (self._network, job.data.picture_shape, job.batch, job.winner_ratio)
        if job.gpu < 0:
            require_memory(working_memory(*sizes), purpose, SMALLER_BATCH)
            self._new_kernels: Any = CpuStack
        else:
            from convcp.kernels.cuda import stack as cuda  # needs CuPy

            require_gpu_memory(job.gpu, cuda.working_memory(*sizes), purpose, SMALLER_BATCH)
            self._new_kernels = cuda.CudaStack
        self._start_kernels()

    def _start_kernels(self) -> None:
        weights = {link.name: (link.W.array, link.b.array) for link in self._stack.children()}
        picture, winner_ratio = self._job.data.picture_shape, self._job.winner_ratio
        with chainer.using_device(self._device):
            self._kernels = self._new_kernels(self._network, picture, weights, winner_ratio)

    def step(self, x: np.ndarray, rho: float, join: Join | None = None) -> None:
        self._kernels.step(x, self._rate, rho, join)

    def rows(self, x: np.ndarray) -> Any:
        """On a GPU only: the features, left on the device."""
        return self._kernels.rows(x)

    def features(self, x: np.ndarray) -> csr_array:
        return self._kernels.features(x)

    def weights(self) -> Arrays:
        for name, (W, b) in self._kernels.weights().items():
            self._stack[name].W.array, self._stack[name].b.array = W, b
        return arrays_of(self._stack)

    def state(self) -> Arrays:
        return prefixed("stack", self.weights())

    def restore(self, state: Arrays) -> None:
        restore(self._stack, under("stack", state))
        self._start_kernels()


Backend = GraphBackend | KernelBackend


def make_backend(job: Job, stack: chainer.Chain, optimizer: Optimizer | None = None) -> Backend:
    """Without an optimizer, the stack only gives features."""
    optimizer = optimizer or Optimizer()
    obstacle = None if optimizer.is_plain_sgd else "optimizers other than SGD without weight decay"
    return (KernelBackend if job.uses_kernels(obstacle) else GraphBackend)(job, stack, optimizer)


def announce(job: Job, task: str, backend: str) -> str:
    where = f"GPU {job.gpu}" if job.gpu >= 0 else "the CPU"
    line = f"{task} {job.model.name} on {job.data.name}, with the {backend} on {where}."
    return f"{job.data.remark}\n{line}" if job.data.remark else line
