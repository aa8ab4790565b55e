"""CPU seconds for a step of each method at ImageNet's sizes, and the cost of its whole schedule.

    python benchmarks/imagenet_steps.py FOLDER [METHOD...] [--stack model_fin.h5]

The folder's pictures stand in for ImageNet's, with 1,000 outputs. Decoding is included, so small
files understate it; it is also timed by itself, on a JPEG of ImageNet's usual size.
"""

import argparse
import gc
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from convcp.baselines import new_learner
from convcp.datasets import Dataset, load_streamed
from convcp.datasets.layout import SIDE
from convcp.datasets.parts import TEST, TRAIN
from convcp.datasets.pictures import read_square
from convcp.models.model import load_model
from convcp.training.batches import TrainingBatches, scoring_batches
from convcp.training.descent import Descent
from convcp.training.features import Features
from convcp.training.learner import Course
from convcp.training.sampling import Stream
from convcp.training.settings import Job
from convcp.training.trained import Trained
from experiments.table1 import imagenet

TRAINING_PICTURES, TEST_PICTURES = 1_281_167, 50_000
HOUR = 3600


def seconds(call: Callable[[int], object], count: int) -> float:
    """The first call compiles, and touches fresh memory."""
    call(0)
    start = time.process_time()
    for number in range(1, count + 1):
        call(number)
    return (time.process_time() - start) / count


def decoding(picture: Path) -> float:
    """Noise brings the file to the 100 kB or so of a photograph."""
    pixels = np.asarray(Image.open(picture).convert("RGB").resize((500, 375)))
    noisy = pixels + np.random.default_rng(0).normal(0, 12, pixels.shape)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "usual.jpg")
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(path, quality=95)
        return seconds(lambda _: read_square(path, SIDE), 50)


def alex_cp(data: Dataset, stack_file: Path | None) -> float:
    job, plan = Job(load_model("alex_cp"), data, imagenet.READOUT_BATCH), imagenet.PUBLISHED
    model = Trained.start(job, stack_file).with_readout(data.classes)
    learner, readout = model.classifier(job.compute)
    assert isinstance(readout, Descent)
    assert learner is not None
    train, test = (Features(learner, job.samples(part), job.batch) for part in (TRAIN, TEST))
    batches = TrainingBatches(train.samples, job.batch, 0, Stream.FINETUNING)
    reading_out = seconds(lambda done: readout.step(train, batches, done), 8)
    testing = seconds(lambda done: [readout.scores(x) for x, _ in test.at(done)], 4) / job.batch
    few = TrainingBatches(train.samples, imagenet.COMPETITIVE_BATCH, 0, Stream.PRETRAINING)
    course = Course(few, plan.competitive, job.model.recipe.rho, None)
    competing = seconds(lambda done: learner.step(course, done), 20)
    print(f"  competitive step {competing:.3f} s, read-out step {reading_out:.3f} s,", end=" ")
    print(f"test picture {testing:.4f} s")
    per_rate = plan.readout * reading_out + TEST_PICTURES * testing
    return plan.competitive * competing + len(imagenet.RATES) * per_rate


def by_rule(data: Dataset, rule: str) -> float:
    data = data.at_unit_scale()
    learner = new_learner(rule, "imagenet", data, batch=imagenet.RULE_BATCH)
    batches = TrainingBatches(data, imagenet.RULE_BATCH, 0, Stream.FINETUNING)
    step = seconds(lambda done: learner.step(*batches.at(done), done), 2)
    x = next(scoring_batches(data, imagenet.RULE_BATCH))[0]
    testing = seconds(lambda _: learner.scores(x), 1) / len(x)
    print(f"  step {step:.2f} s, test picture {testing:.4f} s")
    return imagenet.PUBLISHED.iterations(TRAINING_PICTURES) * step + TEST_PICTURES * testing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("methods", nargs="*", default=["alex_cp", *imagenet.RULES.values()])
    parser.add_argument("--stack", type=Path, help="alex_cp's speed depends on its filters")
    arguments = parser.parse_args()
    data = replace(load_streamed(arguments.folder), names=tuple(map(str, range(imagenet.CLASSES))))
    print(f"Decoding a 500x375 JPEG: {1000 * decoding(data.x_train.paths.path(0)):.1f} ms")
    for method in arguments.methods:
        print(method)
        total = alex_cp(data, arguments.stack) if method == "alex_cp" else by_rule(data, method)
        print(f"  whole schedule {total / HOUR:,.1f} CPU-hours", flush=True)
        gc.collect()


if __name__ == "__main__":
    main()
