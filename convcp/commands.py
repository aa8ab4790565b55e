"""What each subcommand of `convcp` does with its parsed flags."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from convcp.datasets.samples import TEST, TRAIN
from convcp.errors import InputError
from convcp.jobs import job_of, refuse_unused
from convcp.training import finetuning, layerwise, layerwise_runs, pretraining, streamed_features
from convcp.training.backends import require_stack
from convcp.training.features import export_features
from convcp.training.gpus import gpu_of_rank
from convcp.training.ranks import Ranks, launched_processes, launched_ranks
from convcp.training.runs import Output, Record
from convcp.training.settings import RATE, Job, Optimizer, Schedule
from convcp.training.snapshots import READOUT, STACK, Snapshots, draw_filters
from convcp.training.storage import read_arrays

_SCHEDULE_FLAGS = (
    *("iterations", "epochs", "rate", "adam", "adadelta", "momentum", "weight_decay"),
    *("save_every", "picture_every", "layer", "check_every", "readout"),
)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _job_on_trained_stack(arguments: Namespace) -> Job:
    """Random filters are used only when asked for."""
    if launched_processes() > 1:
        raise InputError(
            f"only pretrain takes several processes; run {arguments.command} without mpiexec"
        )
    if arguments.untrained:
        refuse_unused(arguments, ["weights"], "with --untrained")
    job = job_of(arguments)
    if not arguments.untrained:
        require_stack(job, arguments.weights)
    if arguments.command != "features":
        job.data.require_labels()
    return job


def _schedule(arguments: Namespace) -> Schedule:
    rate, *later_rates = arguments.rate or [RATE]
    decay = arguments.weight_decay or 0.0
    if arguments.adam is not None:
        refuse_unused(arguments, ["rate"], "with Adam, whose rate follows -a")
        optimizer = Optimizer("adam", arguments.adam, weight_decay=decay)
    elif arguments.adadelta:
        refuse_unused(arguments, ["rate"], "with AdaDelta")
        optimizer = Optimizer("adadelta", weight_decay=decay)
    elif arguments.momentum:
        optimizer = Optimizer("momentum", rate, arguments.momentum, decay)
    else:
        optimizer = Optimizer("sgd", rate, weight_decay=decay)
    length = _given(iterations_per_epoch=arguments.iterations, epochs=arguments.epochs)
    return Schedule(**length, optimizer=optimizer, later_rates=tuple(later_rates))


def _output(arguments: Namespace) -> Output:
    return Output(arguments.out, arguments.overwrite, arguments.quiet, redo=arguments.overwrite)


def _snapshots(arguments: Namespace) -> Snapshots:
    return Snapshots(arguments.save_every, arguments.picture_every, arguments.layer)


def _print_skipped(record: Record, path: Path) -> None:
    if any((skipped := record.get("skipped", {})).values()):
        print(
            f"Unreadable pictures were skipped: {len(skipped[TRAIN]):,} for training, and "
            f"{len(skipped[TEST]):,} for testing; {path} names them"
        )


def _print_error(record: Record, arguments: Namespace, job: Job) -> None:
    path = arguments.out / finetuning.RESULT_FILE
    _print_skipped(record, path)
    top5 = f", top-5 {record['top5_error']:.2f} %," if job.data.is_streamed else ""
    print(
        f"Test error {record['test_error']:.2f} %{top5} on {record['test_samples']:,} pictures "
        f"({record['backend']}); see {path}"
    )


def pretrain(arguments: Namespace) -> None:
    with launched_ranks() as ranks:
        if ranks and arguments.gpu >= 0:
            arguments.gpu = gpu_of_rank(arguments.gpu, ranks.rank_on_machine)
        record = _pretrain(arguments, ranks)
    if record:
        _print_skipped(record, arguments.out / pretraining.RECORD_FILE)
        print(f"The stack ({record['backend']}) is in {arguments.out / pretraining.STACK_FILE}")


def _pretrain(arguments: Namespace, ranks: Ranks | None) -> Record:
    schedule = _schedule(arguments)
    if arguments.weights is not None:
        refuse_unused(arguments, ["start"], "with -W")
    job = job_of(arguments)
    if job.model.is_layerwise and arguments.iterations is None:
        schedule = replace(schedule, iterations_per_epoch=layerwise.ITERATIONS)
    if job.model.is_layerwise and ranks:
        raise InputError(f"{job.model.name} learns in one process; run it without mpiexec")
    return (layerwise_runs if job.model.is_layerwise else pretraining).pretrain(
        job,
        schedule,
        _output(arguments),
        start=arguments.weights,
        snapshots=_snapshots(arguments),
        **_given(rho=arguments.rho, from_data=arguments.start and arguments.start == "data"),
        **_given(ranks=ranks),
    )


def finetune(arguments: Namespace) -> None:
    if arguments.converge:
        refuse_unused(arguments, _SCHEDULE_FLAGS, "with --converge")
    schedule, output = _schedule(arguments), _output(arguments)
    job = _job_on_trained_stack(arguments)
    if job.model.is_layerwise:
        refuse_unused(arguments, _SCHEDULE_FLAGS, f"on {job.model.name}, whose read-out converges")
        record = layerwise_runs.finetune(job, output, arguments.weights, arguments.mse)
    elif arguments.converge:
        record = finetuning.converge(job, output, arguments.weights, arguments.mse)
    else:
        record = finetuning.finetune(
            job,
            schedule,
            output,
            arguments.weights,
            frozen=arguments.frozen,
            mse=arguments.mse,
            start=arguments.readout,
            snapshots=_snapshots(arguments),
            check_every=arguments.check_every,
        )
    _print_error(record, arguments, job)


def evaluate(arguments: Namespace) -> None:
    job = _job_on_trained_stack(arguments)
    score = (layerwise_runs if job.model.is_layerwise else finetuning).evaluate
    record = score(job, _output(arguments), arguments.weights, arguments.readout)
    _print_error(record, arguments, job)


def features(arguments: Namespace) -> None:
    job = _job_on_trained_stack(arguments)
    export = layerwise_runs.export_features if job.model.is_layerwise else export_features
    if job.data.is_streamed:
        export = streamed_features.export_features
    record = export(job, arguments.weights, _output(arguments))
    _print_skipped(record, arguments.out / "features.json")
    labels = "" if job.data.unlabelled else " and labels"
    print(f"The features ({record['backend']}){labels} are in {arguments.out}")


def filters(arguments: Namespace) -> None:
    files = _given(**{STACK: arguments.weights, READOUT: arguments.readout})
    if not files:
        raise InputError("there is nothing to draw; give a stack with -W or a baseline with -F")
    chains = {chain: read_arrays(path)[0] for chain, path in files.items()}
    for path in draw_filters(chains, arguments.layer, arguments.out):
        print(path)
