"""Time a competitive step on the kernels, on dense PyTorch and on the Chainer graph.

    python benchmarks/cpu_step.py mnist_cp mnist
    python benchmarks/cpu_step.py lenet_cp cifar10 --weights runs/model_fin.h5

All start from the same weights and take turns on the same batches, so that a busy machine slows
them alike. Each figure is the median over the rounds.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np
from torch_step import TorchStack
from turns import Step, report, train_beforehand

from convcp.datasets import load_dataset
from convcp.kernels.cpu.simd import LANES
from convcp.models.model import load_model
from convcp.training.settings import Compute, Job

TURN_SECONDS = 0.5
BATCHES = 20  # that a turn goes round


def turn(step: Step) -> float:
    """Seconds per step, after one that refills the caches."""
    step(0)
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
        count += 1
        step(count % BATCHES)
    return elapsed / count


def main() -> None:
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

    start, training, course = train_beforehand(job, options.weights, options.iterations)
    batches = [course.batches.at(course.earlier + number)[0] for number in range(BATCHES)]

    # A rival that computed something else would make the ratio meaningless.
    training.step(course, 0)
    (rival := TorchStack(start)).step(batches[0], course)
    for name, W in rival.W.items():
        after, before = training.weights()[f"{name}/W"], start.weights[f"{name}/W"]
        assert np.linalg.norm(W.numpy() - after) < 0.1 * np.linalg.norm(after - before), name

    def on_kernels(count: int) -> Step:
        numba.set_num_threads(count)
        return partial(start.learner(Compute(backend="kernels"), course.optimizer).step, course)

    def on_torch() -> Step:
        rival = TorchStack(start)
        return lambda number: rival.step(batches[number], course)

    def on_graph() -> Step:
        return partial(start.learner(Compute(backend="graph"), course.optimizer).step, course)

    # Each turn starts anew, or the fastest would be timed much later in training than the rest.
    contenders = {
        "kernels, 1 thread": lambda: on_kernels(1),
        "kernels": lambda: on_kernels(threads),
    }
    contenders |= {"PyTorch": on_torch} | ({} if options.no_graph else {"graph": on_graph})
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(options.rounds):
        for name, prepare in contenders.items():
            seconds[name].append(turn(prepare()))

    print(f"{options.model} on {data.name}, batch 100, {threads} threads, {32 * LANES}-bit vectors")
    report(seconds)


if __name__ == "__main__":
    main()
