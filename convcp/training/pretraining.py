"""Competitive learning of the stack, without labels."""

from dataclasses import asdict
from pathlib import Path

from convcp.errors import InputError
from convcp.training.backends import announce, build_stack, make_backend
from convcp.training.batches import TrainingBatches, WithSkipped, skipped_pictures
from convcp.training.patches import start_from_data
from convcp.training.ranks import Ranks
from convcp.training.runs import Output, Record, Run
from convcp.training.sampling import Stream
from convcp.training.settings import RHO, Job, Schedule
from convcp.training.snapshots import STACK, Chains, Snapshots, write_chains
from convcp.training.storage import arrays_of, fingerprint

RECORD_FILE = "pretrain.json"
STACK_FILE = "model_fin.h5"


def pretrain(
    job: Job,
    schedule: Schedule,
    output: Output,
    rho: float = RHO,
    start: Path | None = None,
    snapshots: Snapshots = Snapshots(),
    from_data: bool = False,
    ranks: Ranks | None = None,
) -> Record:
    """Train the stack from the seed, or from the weights `start`, and write `STACK_FILE`.

    With `from_data`, the filters start as patches of the training pictures. Several `ranks` share
    each batch, and all but the first write nothing and return an empty record.
    """
    if job.model.is_layerwise:
        raise InputError(f"{job.model.name} learns a stage at a time; use layerwise_runs.pretrain")
    if ranks:
        ranks.check(job.batch, job.winner_ratio)
    stack, _ = build_stack(job, start)
    if from_data:
        if job.model.network is None or start is not None:
            raise InputError("--start data needs a built-in competitive network, and no -W")
        picture = job.data.picture_shape
        start_from_data(stack, job.data.x_train, job.inputs, job.seed, job.winner_ratio, picture)
    initial = arrays_of(stack)
    if not initial:
        raise InputError(f"{job.model.name} has no competitive layers; train it with finetune")
    snapshots.check({STACK: initial})
    backend = make_backend(job, stack, schedule.optimizer)
    data, files, notes = job.data, {STACK: STACK_FILE}, job.notes()
    settings = {
        "command": "pretrain",
        **job.settings(),
        "backend": backend.name,
        "iterations": schedule.iterations,
        "optimizer": asdict(schedule.optimizer),
        "rho": rho,
        "stack": start and fingerprint(initial),
        **({"start": "data"} if from_data else {}),
    }
    batches = TrainingBatches(data, job.batch, job.seed, Stream.PRETRAINING, ranks)

    def learn(done: int) -> None:
        backend.step(batches.at(done)[0], rho, ranks.join if ranks else None)

    if ranks and ranks.rank:
        for done in range(ranks.follow(settings, backend), schedule.iterations):
            learn(done)
        return {}

    def lead(done: int) -> None:
        if ranks:
            ranks.lead(settings, done, backend)

    def chains() -> Chains:
        return {STACK: backend.weights()}

    def step(done: int) -> None:
        learn(done)
        snapshots.take(schedule, done + 1, chains, output.folder, files, notes)

    with Run(output, RECORD_FILE, settings, [STACK_FILE]) as run:
        if run.finished:
            lead(schedule.iterations)
            return run.finished
        output.say(announce(job, "Pre-training", backend.name))
        if ranks:
            output.say(f"{ranks.size} processes share each batch.")
        run.loop("competing", schedule.iterations, WithSkipped(backend, data), step, on_start=lead)
        results = {"model": job.model.name, "dataset": data.name, "backend": backend.name}
        results |= skipped_pictures(data)
        return run.finish(lambda: write_chains(output.folder, files, chains(), notes), results)
