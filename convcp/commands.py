"""What each subcommand of `convcp` does with its parsed flags."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from convcp.datasets import load_dataset, read_labels
from convcp.errors import InputError
from convcp.models.description import network_from_dict
from convcp.models.model import described_model, load_model
from convcp.models.modern import MODERN
from convcp.training import finetuning, layerwise, layerwise_runs, pretraining
from convcp.training.backends import build_stack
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


def _refuse_unused(arguments: Namespace, names: Sequence[str], reason: str) -> None:
    for name in names:
        value = getattr(arguments, name)
        if value is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} has no effect {reason}; leave it out")


def _job(arguments: Namespace) -> Job:
    is_modern = arguments.model == MODERN and arguments.model_folder is None
    if not is_modern:  # a wrong name is reported before any data is read
        model = load_model(arguments.model, arguments.model_folder, arguments.hidden)
    winner_ratio = arguments.wr
    if winner_ratio is None:
        files = (getattr(arguments, "readout", None), arguments.weights)
        notes = [read_arrays(path)[1] for path in files if path is not None]
        winner_ratio = next((n["winner_ratio"] for n in notes if "winner_ratio" in n), 0.0)
    labels = None if arguments.labels is None else read_labels(arguments.labels)
    data = load_dataset(arguments.data).subset(arguments.samples, labels)
    if is_modern:  # trained weights keep their network, whatever the recipe is today
        stored = arguments.weights and read_arrays(arguments.weights)[1].get("network")
        if stored:
            model = described_model(network_from_dict(stored))
        else:
            model = load_model(MODERN, picture=data.picture_shape)
    return Job(
        model, data, arguments.batch, winner_ratio, arguments.seed, arguments.backend, arguments.gpu
    )


def _job_on_trained_stack(arguments: Namespace) -> Job:
    """Random filters are used only when asked for."""
    if launched_processes() > 1:
        raise InputError(
            f"only pretrain takes several processes; run {arguments.command} without mpiexec"
        )
    if arguments.untrained:
        _refuse_unused(arguments, ["weights"], "with --untrained")
    job = _job(arguments)
    unnamed = arguments.weights is None and not arguments.untrained
    if unnamed and build_stack(job, None)[0].count_params() > 0:
        raise InputError(
            f"{job.model.name} needs its stack's weights; give -W the {pretraining.STACK_FILE} "
            "that pretrain wrote, or add --untrained for random filters"
        )
    return job


def _schedule(arguments: Namespace) -> Schedule:
    rate = RATE if arguments.rate is None else arguments.rate
    decay = arguments.weight_decay or 0.0
    if arguments.adam is not None:
        _refuse_unused(arguments, ["rate"], "with Adam, whose rate follows -a")
        optimizer = Optimizer("adam", arguments.adam, weight_decay=decay)
    elif arguments.adadelta:
        _refuse_unused(arguments, ["rate"], "with AdaDelta")
        optimizer = Optimizer("adadelta", weight_decay=decay)
    elif arguments.momentum:
        optimizer = Optimizer("momentum", rate, arguments.momentum, decay)
    else:
        optimizer = Optimizer("sgd", rate, weight_decay=decay)
    length = _given(iterations_per_epoch=arguments.iterations, epochs=arguments.epochs)
    return Schedule(**length, optimizer=optimizer)


def _output(arguments: Namespace) -> Output:
    return Output(arguments.out, arguments.overwrite, arguments.quiet)


def _snapshots(arguments: Namespace) -> Snapshots:
    return Snapshots(arguments.save_every, arguments.picture_every, arguments.layer)


def _print_error(record: Record, arguments: Namespace) -> None:
    print(
        f"Test error {record['test_error']:.2f} % on {record['test_samples']:,} pictures "
        f"({record['backend']}); see {arguments.out / finetuning.RESULT_FILE}"
    )


def pretrain(arguments: Namespace) -> None:
    with launched_ranks() as ranks:
        if ranks and arguments.gpu >= 0:
            arguments.gpu = gpu_of_rank(arguments.gpu, ranks.rank_on_machine)
        record = _pretrain(arguments, ranks)
    if record:
        print(f"The stack ({record['backend']}) is in {arguments.out / pretraining.STACK_FILE}")


def _pretrain(arguments: Namespace, ranks: Ranks | None) -> Record:
    schedule = _schedule(arguments)
    if arguments.weights is not None:
        _refuse_unused(arguments, ["start"], "with -W")
    job = _job(arguments)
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
        _refuse_unused(arguments, _SCHEDULE_FLAGS, "with --converge")
    schedule, output = _schedule(arguments), _output(arguments)
    job = _job_on_trained_stack(arguments)
    if job.model.is_layerwise:
        _refuse_unused(arguments, _SCHEDULE_FLAGS, f"on {job.model.name}, whose read-out converges")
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
            **_given(check_every=arguments.check_every),
        )
    _print_error(record, arguments)


def evaluate(arguments: Namespace) -> None:
    job = _job_on_trained_stack(arguments)
    score = (layerwise_runs if job.model.is_layerwise else finetuning).evaluate
    record = score(job, _output(arguments), arguments.weights, arguments.readout)
    _print_error(record, arguments)


def features(arguments: Namespace) -> None:
    job = _job_on_trained_stack(arguments)
    export = layerwise_runs.export_features if job.model.is_layerwise else export_features
    record = export(job, arguments.weights, _output(arguments))
    print(f"The features ({record['backend']}) and labels are in {arguments.out}")


def filters(arguments: Namespace) -> None:
    files = _given(**{STACK: arguments.weights, READOUT: arguments.readout})
    if not files:
        raise InputError("there is nothing to draw; give a stack with -W or a baseline with -F")
    chains = {chain: read_arrays(path)[0] for chain, path in files.items()}
    for path in draw_filters(chains, arguments.layer, arguments.out):
        print(path)
