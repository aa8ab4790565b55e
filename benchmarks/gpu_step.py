"""Time a competitive step on a GPU: the kernels, the dense graph on CuPy, and PyTorch with cuDNN.

    python benchmarks/gpu_step.py lenet_cp cifar10
    python benchmarks/gpu_step.py lenet_cp cifar10 --weights runs/model_fin.h5 --gpu 1

All start from the same weights and take turns on the same batches, which come from the host as
in training. Each figure is the median over the rounds.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cupy
import numpy as np
from turns import Step, report, train_beforehand

from convcp.datasets import load_dataset
from convcp.devices import describe_gpu
from convcp.models.description import winner_takes_all
from convcp.models.model import described_model, load_model
from convcp.training.settings import Backend, Job
from convcp.training.trained import Trained

Contender = tuple[Step, Callable[[str], np.ndarray]]  # with what gives a layer's W on the host


def dense_rule(u: cupy.ndarray, b: cupy.ndarray) -> cupy.ndarray:
    """The poster's, but not known to have one winner, so the graph multiplies all patches."""
    return winner_takes_all(u, b)


def turn(step: Step, count: int) -> float:
    """Seconds per step, after three that compile, allocate and record. All share one context."""
    for _ in range(3):
        step(0)
    cupy.cuda.Device().synchronize()
    start = time.perf_counter()
    for number in range(count):
        step(number)
    cupy.cuda.Device().synchronize()
    return (time.perf_counter() - start) / count


def main() -> None:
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

    start, training, course = train_beforehand(job, options.weights, options.iterations)
    batches = [course.batches.at(course.earlier + number)[0] for number in range(options.steps)]

    def on_backend(backend: Backend, stack: Trained = start) -> Contender:
        learner = stack.learner(replace(job.compute, backend=backend), course.optimizer)
        return partial(learner.step, course), lambda name: learner.weights()[f"{name}/W"]

    def on_dense_graph() -> Contender:
        network = start.network.with_branches("dense", lambda b: replace(b, rule=dense_rule))
        return on_backend("graph", replace(start, model=described_model(network)))

    def on_torch() -> Contender:
        import torch
        from torch_step import TorchStack

        torch.backends.cudnn.benchmark = True
        rival = TorchStack(start, f"cuda:{job.gpu}")
        return lambda n: rival.step(batches[n], course), lambda name: rival.W[name].cpu().numpy()

    contenders = {
        "kernels": lambda: on_backend("kernels"),
        "graph, winners only": lambda: on_backend("graph"),
        "graph, dense": on_dense_graph,
    } | ({} if options.no_torch else {"PyTorch": on_torch})

    # A rival that computed something else would make the ratio meaningless. cuDNN's TF32 and
    # PyTorch's single winner of a tie change a few winners.
    training.step(course, 0)
    for contender, prepare in contenders.items():
        step, filters = prepare()
        step(0)
        for name in start.network.dampings():
            after, before = training.weights()[f"{name}/W"], start.weights[f"{name}/W"]
            error = np.linalg.norm(filters(name) - after) / np.linalg.norm(after - before)
            assert error < 0.25, f"{contender} moves {name} differently, by {error:.0%}"

    # Each turn starts anew, so that all are timed at the same point of training.
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(options.rounds):
        for name, prepare in contenders.items():
            seconds[name].append(turn(prepare()[0], options.steps))

    print(f"{options.model} on {data.name}, batch {job.batch}, {describe_gpu(job.gpu)}")
    report(seconds)


if __name__ == "__main__":
    main()
