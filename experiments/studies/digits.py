"""The poster's networks and its baseline on MNIST, each trained once for all the studies."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import chainer
import numpy as np

from convcp.models.description import Network
from convcp.models.model import load_model
from convcp.training.backends import build_stack, make_backend, try_out
from convcp.training.finetuning import READOUT_FILE, finetune
from convcp.training.runs import Output
from convcp.training.settings import Job, Optimizer, Schedule
from convcp.training.storage import load_weights
from experiments import trained
from experiments.framework import Context

Scorer = Callable[[np.ndarray], np.ndarray]  # pictures on the 0–255 scale to a score per class

# The baseline is made cheap. The original's has 4,096 hidden units, and uses SGD on batches of 100.
BASELINE_HIDDEN = 256
BACKPROPAGATION_BATCH = 32
ADAM = Optimizer("adam", 0.001)
BASELINE_PASSES = 10


@dataclass(frozen=True)
class Size:
    data: str
    description: str
    samples: int | None  # of the training set; None is all
    competitive: int  # iterations of batch 100
    baseline: tuple[int, int]  # its fewest and its most iterations

    def __str__(self) -> str:
        return f"{self.description}, {self.competitive:,} competitive iterations"


SIZES = {
    "quick": Size("mnist-sample", "2,000 + 2,000 MNIST digits", 2_000, 1_000, (40, 60)),
    "laptop": Size("mnist", "full MNIST", None, 12_000, (150, 1_200)),
}


def scale_of(context: Context) -> str:
    """A study has no published schedule, so the paper scale is the laptop's."""
    return "quick" if context.scale == "quick" else "laptop"


def with_labels(job: Job, count: int) -> Job:
    """Keep `count` training samples, drawn by the seed and spread evenly over the classes."""
    labels = job.data.t_train
    if count >= len(labels):
        return job
    order = np.random.default_rng(job.seed).permutation(len(labels))
    rank_in_class = np.empty(len(labels), int)
    for label in np.unique(labels):
        members = order[labels[order] == label]
        rank_in_class[members] = np.arange(len(members))
    kept = order[np.argsort(rank_in_class[order], kind="stable")[:count]]
    data = replace(job.data, x_train=job.data.x_train[kept], t_train=labels[kept])
    return replace(job, data=data)


@dataclass(frozen=True)
class Trained:
    """A classifier's files, and its test error. Untrained filters and a baseline have no stack."""

    job: Job
    stack: Path | None
    readout: Path
    error: float

    def chain(self) -> chainer.Chain:
        """The read-out, which for a baseline is the whole network."""
        job = self.job
        shape = build_stack(job, self.stack)[1]
        chain = job.model.new_readout(shape, job.data.n_classes)
        try_out(job, lambda: chain(np.zeros((1, *shape), np.float32)))
        load_weights(chain, self.readout, f"the read-out of {job.model.name}")
        return chain

    def scorer(self) -> Scorer:
        job, chain = replace(self.job, gpu=-1), self.chain()
        if job.model.network is not None:
            backend = make_backend(job, build_stack(job, self.stack)[0])
            W, b = np.ascontiguousarray(chain.linear.W.array.T), chain.linear.b.array
            return lambda pictures: backend.features(job.data.scale(pictures)) @ W + b

        def scores(pictures: np.ndarray) -> np.ndarray:
            with chainer.using_config("train", False), chainer.no_backprop_mode():
                return chain(job.data.scale(pictures)).array

        return scores


class Trainer:
    """Trains at one size, which is the scale's unless it is given, and through the cache."""

    def __init__(self, context: Context, size: Size | None = None) -> None:
        self.context, self.size = context, size or SIZES[scale_of(context)]

    def competitive_job(self, network: Network, seed: int) -> Job:
        return trained.job_for(self.context, network, self.size.data, seed, self.size.samples)

    def baseline_job(self, seed: int) -> Job:
        model = load_model("mnist", hidden=BASELINE_HIDDEN)
        job = trained.job_for(self.context, model, self.size.data, seed, self.size.samples)
        return replace(job, batch=BACKPROPAGATION_BATCH)

    def entry(self, job: Job, *settings: object) -> AbstractContextManager[Output]:
        """A study has too many runs to show each one's progress."""
        return trained.entry(self.context, job, *settings, quiet=True)

    def read_out(self, job: Job, stack: Path | None, origin: object) -> Trained:
        """A converged read-out. `origin` tells a job's stacks apart in the cache."""
        record, file = trained.converged_readout(self.context, job, stack, origin, quiet=True)
        return Trained(job, stack, file, record["test_error"])

    def competitive(self, job: Job, learned: bool, labels: int | None = None) -> Trained:
        """Filters that learned from all training digits, or none, read out on so many labels."""
        iterations = self.size.competitive if learned else 0
        stack = trained.trained_stack(self.context, job, iterations)
        return self.read_out(with_labels(job, labels) if labels else job, stack, iterations)

    def baseline(self, job: Job) -> Trained:
        passes = BASELINE_PASSES * len(job.data.t_train) // job.batch
        schedule = Schedule(int(np.clip(passes, *self.size.baseline)), optimizer=ADAM)
        with self.entry(job, schedule) as output:
            record = finetune(job, schedule, output, None, check_every=schedule.iterations + 1)
            return Trained(job, None, output.folder / READOUT_FILE, record["test_error"])

    def describe_baseline(self) -> str:
        fewest, most = self.size.baseline
        length = f"{most} iterations"
        if fewest < most:
            passes = f"{BASELINE_PASSES} passes over the labels"
            length = f"{passes}, within {fewest} to {most:,} iterations"
        return (
            f"The baseline is shortened: mnist with {BASELINE_HIDDEN} hidden units, Adam on "
            f"batches of {BACKPROPAGATION_BATCH}, {length}"
        )
