"""Time a competitive step on a GPU: the kernels, the dense graph on CuPy, and PyTorch with cuDNN.

    python benchmarks/gpu_step.py lenet_cp cifar10
    python benchmarks/gpu_step.py lenet_cp cifar10 --weights runs/model_fin.h5 --gpu 1

All start from the same weights and take turns on the same batches, which come from the host as
in training. Each figure is the median over the rounds.
"""

import argparse
import time
from pathlib import Path
from unittest import mock

import cupy
import numpy as np

from convcp.datasets import load_dataset
from convcp.devices import describe_gpu
from convcp.functions.convolution_2d_cp import Competition
from convcp.models.model import load_model
from convcp.training.backends import GraphBackend, KernelBackend, build_stack
from convcp.training.sampling import Stream, batch_indices
from convcp.training.settings import RATE, RHO, Job, Optimizer


def turn(step, batches):
    """Seconds per step, after one that compiles and allocates. PyTorch shares the context."""
    step(batches[0])
    cupy.cuda.Device().synchronize()
    start = time.perf_counter()
    for x in batches:
        step(x)
    cupy.cuda.Device().synchronize()
    return (time.perf_counter() - start) / len(batches)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--batch", type=int, default=100)
    parser.add_argument("--iterations", type=int, default=2000, help="of training beforehand")
    parser.add_argument("--weights", type=Path, help="to start from")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--steps", type=int, default=100, help="in a turn")
    parser.add_argument("--no-torch", action="store_true")
    options = parser.parse_args()

    data = load_dataset(options.data)
    job = Job(load_model(options.model), data, options.batch, gpu=options.gpu)
    cupy.cuda.Device(job.gpu).use()

    def batch(iteration):
        indices = batch_indices(len(data.x_train), job.batch, 0, Stream.PRETRAINING, iteration)
        return data.scale(data.x_train[indices])

    def fresh(backend_type, state=None):
        backend = backend_type(job, build_stack(job, options.weights)[0], Optimizer())
        if state is not None:
            backend.restore(backend.state() | state)
        return backend

    training = fresh(KernelBackend)
    for iteration in range(options.iterations):
        training.step(batch(iteration), RHO)
    start, names = training.state(), job.model.network.dampings()
    batches = [batch(options.iterations + i) for i in range(options.steps)]

    # Each contender is a step, and a function that gives a layer's W on the host.
    def on_backend(backend_type):
        backend = fresh(backend_type, start)
        return lambda x: backend.step(x, RHO), lambda name: backend.weights()[f"{name}/W"]

    def on_dense_graph():
        step, filters = on_backend(GraphBackend)
        return mock.patch.object(Competition, "patch_sums", Competition.dense_patch_sums)(
            step
        ), filters

    def on_torch():
        import torch
        from torch_step import TorchStack

        torch.backends.cudnn.benchmark = True
        weights = {name: (start[f"stack/{name}/W"], start[f"stack/{name}/b"]) for name in names}
        rival = TorchStack(job.model.network, weights, f"cuda:{job.gpu}")
        return lambda x: rival.step(x, RATE, RHO), lambda name: rival.W[name].cpu().numpy()

    contenders = {
        "kernels": lambda: on_backend(KernelBackend),
        "graph, winners only": lambda: on_backend(GraphBackend),
        "graph, dense": on_dense_graph,
    } | ({} if options.no_torch else {"PyTorch": on_torch})

    # A rival that computed something else would make the ratio meaningless. cuDNN's TF32 and
    # PyTorch's single winner of a tie change a few winners.
    training.step(batches[0], RHO)
    for contender, prepare in contenders.items():
        step, filters = prepare()
        step(batches[0])
        for name in names:
            after, before = training.weights()[f"{name}/W"], start[f"stack/{name}/W"]
            error = np.linalg.norm(filters(name) - after) / np.linalg.norm(after - before)
            assert error < 0.25, f"{contender} moves {name} differently, by {error:.0%}"

    # Each turn starts anew, so that all are timed at the same point of training.
    seconds = {name: [] for name in contenders}
    for _ in range(options.rounds):
        for name, prepare in contenders.items():
            seconds[name].append(turn(prepare()[0], batches))

    print(f"{options.model} on {data.name}, batch {job.batch}, {describe_gpu(job.gpu)}")
    for name, times in seconds.items():
        ratios = np.divide(times, seconds["kernels"])
        print(
            f"{name:20} {1000 * np.median(times):8.2f} ms {np.median(ratios):7.2f} x kernels"
            f" ({ratios.min():.2f} to {ratios.max():.2f})"
        )


if __name__ == "__main__":
    main()
