"""The poster's networks and its baseline on MNIST, each trained once for all the studies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import chainer
import numpy as np

from convcp.models.description import Network
from convcp.models.model import Model, described_model, load_model
from convcp.training.backends import build_stack, make_backend, try_out
from convcp.training.finetuning import READOUT_FILE, converge, finetune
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


def size_of(context: Context) -> Size:
    return SIZES[scale_of(context)]


def _job(context: Context, model: Model, seed: int) -> Job:
    size = size_of(context)
    job = trained.job_for(context, "mnist_cp", size.data, seed)
    return replace(job, model=model, data=job.data.subset(size.samples))


def competitive_job(context: Context, network: Network, seed: int) -> Job:
    return _job(context, described_model(network), seed)


def baseline_job(context: Context, seed: int) -> Job:
    job = _job(context, load_model("mnist", hidden=BASELINE_HIDDEN), seed)
    return replace(job, batch=BACKPROPAGATION_BATCH)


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


def cache_for(context: Context, job: Job, *settings: object) -> Output:
    return replace(trained.cache_folder(context, job, *settings), quiet=True)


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


def read_out(context: Context, job: Job, stack: Path | None, origin: object) -> Trained:
    """A converged read-out. `origin` tells a job's stacks apart in the cache."""
    output = cache_for(context, job, origin, None)  # where `trained_readout` puts its own
    error = converge(job, output, stack)["test_error"]
    return Trained(job, stack, output.folder / READOUT_FILE, error)


def competitive(context: Context, job: Job, learned: bool, labels: int | None = None) -> Trained:
    """Filters that learned from all training digits, or none, read out on so many labels."""
    iterations = size_of(context).competitive if learned else 0
    stack = trained.trained_stack(context, job, iterations)
    return read_out(context, with_labels(job, labels) if labels else job, stack, iterations)


def baseline(context: Context, job: Job) -> Trained:
    passes = BASELINE_PASSES * len(job.data.t_train) // job.batch
    schedule = Schedule(int(np.clip(passes, *size_of(context).baseline)), optimizer=ADAM)
    output = cache_for(context, job, schedule)
    record = finetune(job, schedule, output, None, check_every=schedule.iterations + 1)
    return Trained(job, None, output.folder / READOUT_FILE, record["test_error"])


def describe_baseline(context: Context) -> str:
    fewest, most = size_of(context).baseline
    length = f"{most} iterations"
    if fewest < most:
        length = f"{BASELINE_PASSES} passes over the labels, within {fewest} to {most:,} iterations"
    return (
        f"The baseline is shortened: mnist with {BASELINE_HIDDEN} hidden units, Adam on batches "
        f"of {BACKPROPAGATION_BATCH}, {length}"
    )
