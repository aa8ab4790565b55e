"""What the step benchmarks share: where all contenders start, and the report of their turns."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from convcp.training.batches import TrainingBatches
from convcp.training.learner import Course, Learner, compete
from convcp.training.runs import Loop
from convcp.training.sampling import Stream
from convcp.training.settings import Job, Optimizer
from convcp.training.trained import Trained

Step = Callable[[int], object]  # on the batch of that number


class Prepared(TrainingBatches):
    """Each batch is drawn once, so that the drawing is not timed."""

    at = cache(TrainingBatches.at)


def train_beforehand(
    job: Job, weights: Path | None, iterations: int, optimizer: Optimizer = Optimizer()
) -> tuple[Trained, Learner, Course]:
    """The stack after those iterations, the learner that made it, and the course from there on."""
    start = Trained.start(job, weights)
    drawing = job.samples(), job.batch, job.seed, Stream.PRETRAINING
    course = Course(TrainingBatches(*drawing), iterations, job.model.recipe.rho, None, optimizer)
    learner = start.learner(job.compute, course.optimizer)
    compete(learner, course, Loop())
    onwards = replace(course, batches=Prepared(*drawing), earlier=iterations)
    return replace(start, weights=learner.weights()), learner, onwards


def report(seconds: Mapping[str, list[float]]) -> None:
    """Each contender's median over the rounds, and its ratio to the kernels in the same round."""
    for name, times in seconds.items():
        ratios = np.divide(times, seconds["kernels"])
        print(
            f"{name:20} {1000 * np.median(times):8.2f} ms {np.median(ratios):7.2f} x kernels"
            f" ({ratios.min():.2f} to {ratios.max():.2f})"
        )
