"""Time a competitive step on the kernels, on dense PyTorch and on the Chainer graph.

    python benchmarks/cpu_step.py mnist_cp mnist
    python benchmarks/cpu_step.py lenet_cp cifar10 --weights runs/model_fin.h5

All start from the same weights and take turns on the same batches, so that a busy machine slows
them alike. Each figure is the median over the rounds.
"""

import argparse
import time
from pathlib import Path

import numba
import numpy as np
from torch_step import TorchStack

from convcp.datasets import load_dataset
from convcp.kernels.cpu.simd import LANES
from convcp.models.model import load_model
from convcp.training.backends import GraphBackend, KernelBackend, build_stack
from convcp.training.sampling import Stream, batch_indices
from convcp.training.settings import RATE, RHO, Job, Optimizer

TURN_SECONDS = 0.5


def turn(step, batches):
    """Seconds per step, after one that refills the caches."""
    step(batches[0])
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
        count += 1
        step(batches[count % len(batches)])
    return elapsed / count


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--iterations", type=int, default=200, help="of training beforehand")
    parser.add_argument("--weights", type=Path, help="to start from")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--no-graph", action="store_true", help="it is the slowest by far")
    options = parser.parse_args()

    job = Job(load_model(options.model), load_dataset(options.data))
    data, threads = job.data, numba.get_num_threads()

    def batch(iteration):
        indices = batch_indices(len(data.x_train), 100, 0, Stream.PRETRAINING, iteration)
        return data.scale(data.x_train[indices])

    stack, _ = build_stack(job, options.weights)
    training = KernelBackend(job, stack, Optimizer())
    for iteration in range(options.iterations):
        training.step(batch(iteration), RHO)
    start = training.state()
    batches = [batch(options.iterations + i) for i in range(20)]

    def fresh(backend_type):
        backend = backend_type(job, stack, Optimizer())
        backend.restore(start)
        return backend

    def fresh_torch():
        names = job.model.network.dampings()
        weights = {name: (start[f"stack/{name}/W"], start[f"stack/{name}/b"]) for name in names}
        return TorchStack(job.model.network, weights)

    # A rival that computed something else would make the ratio meaningless.
    kernels, rival = fresh(KernelBackend), fresh_torch()
    kernels.step(batches[0], RHO)
    rival.step(batches[0], RATE, RHO)
    for name, W in rival.W.items():
        after, before = kernels.weights()[f"{name}/W"], start[f"stack/{name}/W"]
        assert np.linalg.norm(W.numpy() - after) < 0.1 * np.linalg.norm(after - before), name

    def on_kernels(count):
        numba.set_num_threads(count)
        backend = fresh(KernelBackend)
        return lambda x: backend.step(x, RHO)

    def on_torch():
        rival = fresh_torch()
        return lambda x: rival.step(x, RATE, RHO)

    def on_graph():
        backend = fresh(GraphBackend)
        return lambda x: backend.step(x, RHO)

    # Each turn starts anew, or the fastest would be timed much later in training than the rest.
    contenders = {
        "kernels, 1 thread": lambda: on_kernels(1),
        "kernels": lambda: on_kernels(threads),
    }
    contenders |= {"PyTorch": on_torch} | ({} if options.no_graph else {"graph": on_graph})
    seconds = {name: [] for name in contenders}
    for _ in range(options.rounds):
        for name, prepare in contenders.items():
            seconds[name].append(turn(prepare(), batches))

    print(f"{options.model} on {data.name}, batch 100, {threads} threads, {32 * LANES}-bit vectors")
    for name, times in seconds.items():
        ratios = np.divide(times, seconds["kernels"])
        print(
            f"{name:18} {1000 * np.median(times):8.2f} ms {np.median(ratios):7.2f} x kernels"
            f" ({ratios.min():.2f} to {ratios.max():.2f})"
        )


if __name__ == "__main__":
    main()
