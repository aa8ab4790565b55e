"""Stacks and read-outs for the poster's experiments, each trained once per settings and seed."""

import hashlib
import multiprocessing
from functools import cache
from pathlib import Path

from filelock import FileLock

from convcp.datasets import load_dataset
from convcp.models.model import load_model
from convcp.training.finetuning import CHECK_EVERY, converge, finetune
from convcp.training.pretraining import STACK_FILE, pretrain
from convcp.training.runs import Output, Record
from convcp.training.settings import Job, Schedule
from experiments.framework import Context

CURVE_POINTS = 6  # at least, on a short schedule

_dataset = cache(load_dataset)


def job_for(context: Context, model: str, data: str, seed: int) -> Job:
    return Job(load_model(model), _dataset(data), seed=seed, gpu=context.gpu)


def named_cache_folder(context: Context, name: str) -> Output:
    is_worker = multiprocessing.parent_process() is not None  # their bars would garble each other
    # The folder is a cache, so what an older version left there may go.
    return Output(context.work / name, overwrite=True, quiet=context.scale == "quick" or is_worker)


def cache_folder(context: Context, job: Job, *settings: object) -> Output:
    key = hashlib.sha256(repr((job.settings(), job.backend, settings)).encode()).hexdigest()[:10]
    return named_cache_folder(context, f"{job.model.name}-{job.data.name}-seed{job.seed}-{key}")


def in_turn(output: Output) -> FileLock:
    """Of two commands that need the same run, one makes it while the other waits."""
    return FileLock(output.folder / ".turn.lock")


def trained_stack(context: Context, job: Job, iterations: int) -> Path | None:
    """The stack's file, or None for the untrained filters of 0 iterations."""
    if iterations == 0:
        return None
    output = cache_folder(context, job, iterations)
    with in_turn(output):
        pretrain(job, Schedule(iterations), output)
    return output.folder / STACK_FILE


def trained_readout(
    context: Context, job: Job, stack_iterations: int, iterations: int | None
) -> Record:
    """The result of a read-out after `iterations` of SGD, or with None at convergence."""
    stack = trained_stack(context, job, stack_iterations)
    output = cache_folder(context, job, stack_iterations, iterations)
    with in_turn(output):
        if iterations is None:
            return converge(job, output, stack)
        check_every = min(CHECK_EVERY, max(1, iterations // CURVE_POINTS))
        return finetune(job, Schedule(iterations), output, stack, check_every=check_every)
