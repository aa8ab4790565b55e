"""Time a competitive step on the kernels, on dense PyTorch and on the Chainer graph.

    python benchmarks/cpu_step.py mnist_cp mnist
    python benchmarks/cpu_step.py lenet_cp cifar10 --weights runs/model_fin.h5

All start from the same weights and take turns on the same batches, so that a busy machine slows
them alike. Each figure is the median over the rounds.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numba
import numpy as np
from torch_step import TorchStack

from convcp.datasets import load_dataset
from convcp.kernels.cpu.simd import LANES
from convcp.models.model import load_model
from convcp.training.batches import TrainingBatches
from convcp.training.learner import Course, compete
from convcp.training.runs import Loop
from convcp.training.sampling import Stream
from convcp.training.settings import Compute, Job
from convcp.training.trained import Trained

TURN_SECONDS = 0.5
BATCHES = 20  # that a turn goes round

Step = Callable[[int], object]  # on the batch of that number


class Prepared(TrainingBatches):
    """Each batch is drawn once, so that the drawing is not timed."""

    at = cache(TrainingBatches.at)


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

    start = Trained.start(job, options.weights)
    drawing = job.samples(), job.batch, job.seed, Stream.PRETRAINING
    course = Course(TrainingBatches(*drawing), options.iterations, job.model.recipe.rho, None)
    compete(training := start.learner(optimizer=course.optimizer), course, Loop())
    start = replace(start, weights=training.weights())
    course = replace(course, batches=Prepared(*drawing), earlier=course.iterations)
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
    for name, times in seconds.items():
        ratios = np.divide(times, seconds["kernels"])
        print(
            f"{name:18} {1000 * np.median(times):8.2f} ms {np.median(ratios):7.2f} x kernels"
            f" ({ratios.min():.2f} to {ratios.max():.2f})"
        )


if __name__ == "__main__":
    main()
