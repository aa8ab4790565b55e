"""The runs that train a read-out on labels, and that score the test set."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import chainer
import numpy as np

from convcp.datasets.identity import Role
from convcp.datasets.parts import TEST, TRAIN
from convcp.errors import InputError
from convcp.training.batches import Skipped
from convcp.training.features import Features
from convcp.training.graph import only_forward
from convcp.training.mirroring import random_flips
from convcp.training.readouts import Curve, Lesson, errors_of
from convcp.training.runs import Every, Loop, Output, Record, Run
from convcp.training.settings import Job, Schedule
from convcp.training.snapshots import READOUT, STACK, Snapshots, write_chains
from convcp.training.storage import fingerprint
from convcp.training.trained import Trained
from convcp.training.verdicts import Verdicts
from convcp.training.weight_files import READOUT_FILE, TUNED_STACK_FILE, WeightFile

RESULT_FILE = "result.json"
CHECK_EVERY = 100


class _Classifying:
    """A job's features and their read-out. `files` names those of the chains that learn."""

    def __init__(self, job: Job, output: Output, trained: Trained, lesson: Lesson | None) -> None:
        if lesson:
            trained = trained.seeing(job.samples(), Role.READOUT if lesson.frozen else Role.TUNING)
        job = replace(job, data=job.data.unseen(trained.seen))
        self.job, self.output, self.trained = job, output, trained
        self.learner, self.readout = trained.classifier(job.compute, lesson)
        self.test = self.features(TEST, "test features")
        self.verdicts = [] if lesson else [Verdicts(len(self.test.samples), trained.calibration)]
        self.files = {READOUT: READOUT_FILE} if lesson else {}
        if lesson and trained.weights and not lesson.frozen:
            self.files[STACK] = TUNED_STACK_FILE

    def features(self, part: str = TRAIN, label: str = "training features") -> Features:
        batch = self.trained.at_once(self.job.batch)
        return Features(self.learner, self.job.samples(part), batch, label)

    def now(self) -> Trained:
        return self.trained.taught(self.readout)

    def run(self, command: str, stack_file: Path | None, **more: Any) -> Run:
        is_known = stack_file or self.job.model.is_layerwise  # else the seed tells it
        stack = fingerprint(self.trained.weights) if is_known else None
        shared = {**self.job.settings(), "backend": self.readout.name, "stack": stack}
        settings = {"command": command, **shared, **more}
        return Run(
            self.output, RESULT_FILE, settings, [*self.files.values()], [Skipped(self.job.data)]
        )

    def complete(
        self, run: Run, task: str, train: Features | None, every: Sequence[Every] = ()
    ) -> Record:
        """Fit the read-out, if there are features to `train` on, and score the test set."""
        job, readout = self.job, self.readout
        self.output.say(job.announcement(task, readout.name))
        with np.errstate(over="ignore", invalid="ignore"):  # divergence gets one clear line
            results = {} if train is None else readout.fit(train, run, every)
            self.test.mirrored = bool(readout.mirrored)
            results |= errors_of(readout, self.test, run, *self.verdicts) | job.results(
                readout.name
            )
        if readout.mirrored is not None:
            results["mirrored"] = readout.mirrored
        for curve in (each for each in every if isinstance(each, Curve)):
            results["curve"] = curve.ending_at(results["test_error"])
        return run.finish(results, lambda: write_chains(self.now(), self.output.folder, self.files))


def _with_readout(job: Job, stack_file: Path | None, file: WeightFile | None = None) -> Trained:
    return Trained.frozen(job, stack_file).with_readout(job.data.classes, file, job.seed)


def finetune(
    job: Job,
    schedule: Schedule,
    output: Output,
    stack_file: Path | None,
    *,
    frozen: bool = True,
    mse: bool = False,
    start: Path | None = None,
    check_every: int | None = None,
    snapshots: Snapshots = Snapshots(),
    mirror: bool | None = None,
) -> Record:
    """Train the read-out by mini-batches, and the stack too unless it is `frozen`.

    Without a `stack_file` the stack has the seed's untrained filters. `start` is a read-out's file.
    Streamed pictures are tested as each rate ends, unless `check_every` says otherwise. They are
    mirrored at random if that is known to be safe, unless `mirror` says otherwise.
    """
    if job.model.is_layerwise:
        raise InputError(f"the read-out of {job.model.name} takes no schedule; call converge")
    if schedule.later_rates and schedule.optimizer.kind not in ("sgd", "momentum"):
        raise InputError(f"{schedule.optimizer.kind} takes one rate; use SGD for several")
    is_streamed = job.data.is_streamed
    check_every = check_every or (schedule.iterations_per_rate if is_streamed else CHECK_EVERY)
    trained = _with_readout(job, stack_file, WeightFile.read(start) if start else None)
    flips, flip_settings = random_flips(job.data, mirror)
    lesson = Lesson("descent", job.seed, mse, schedule, frozen, flips)
    task = _Classifying(job, output, trained, lesson)
    every = snapshots.every(schedule.iterations_per_epoch, task.now, output.folder, task.files)
    checks = Loop(quiet=output.quiet or not is_streamed)
    curve = Curve(
        check_every, schedule.iterations, lambda: errors_of(task.readout, task.test, checks)
    )
    with task.run(
        "finetune",
        stack_file,
        readout=start and fingerprint(trained.readout),
        iterations=schedule.iterations,
        optimizer=asdict(schedule.optimizer),
        frozen=frozen,
        mse=mse,
        check_every=check_every,
        **({"later_rates": schedule.later_rates} if schedule.later_rates else {}),
        **(flip_settings if is_streamed else {}),
    ) as run:
        if run.finished:
            return run.finished
        train = replace(task.features(), batch=job.batch)
        # From a winner ratio of 1, features depend on their batch, and keeping would change them.
        if job.winner_ratio < 1:
            if schedule.iterations * job.batch > len(train.samples):
                task.readout.keep_if_room(train, output.quiet)
            task.readout.keep_if_room(task.test, output.quiet)
        return task.complete(run, "Fine-tuning", train, [*every, curve])


def _is_one_linear_layer(readout: chainer.Chain) -> bool:
    layers = list(readout.children())
    if len(layers) != 1 or not isinstance(layers[0], chainer.links.Linear) or layers[0].b is None:
        return False
    probe = np.random.default_rng(0).normal(size=(4, layers[0].W.shape[1])).astype(np.float32)
    with only_forward():
        return np.allclose(readout(probe).array, layers[0](probe).array)


def converge(
    job: Job,
    output: Output,
    stack_file: Path | None,
    mse: bool = False,
    *,
    margin: bool = False,
    mirror: bool | None = None,
) -> Record:
    """Train a frozen stack's linear read-out to convergence.

    A layerwise network has the `margin` read-out, and so has any other if it is asked for. That
    one finds out whether mirror images help, unless `mirror` says so.
    """
    model = job.model
    if job.data.is_streamed:
        raise InputError(
            "--converge needs all features in memory, and streamed pictures keep none; use -n"
        )
    trained = _with_readout(job, stack_file)
    if not (model.network or (trained.weights and _is_one_linear_layer(trained.readout_chain()))):
        raise InputError(
            f"--converge needs a stack and one linear layer as its read-out, which "
            f"{model.name} does not have; leave out --converge"
        )
    kind: Any = "margin" if margin or model.is_layerwise else "converged"
    task = _Classifying(job, output, trained, Lesson(kind, job.seed, mse, mirror=mirror))
    command = "finetune" if kind == "margin" else "finetune --converge"
    given = {} if mirror is None else {"mirror": mirror}
    with task.run(command, stack_file, mse=mse, **given) as run:
        return run.finished or task.complete(run, "Converging the read-out of", task.features())


def _require_all_classes(job: Job, trained: Trained, file: WeightFile) -> None:
    """A list that lacks some classes numbers the others differently from the read-out."""
    data = job.data
    if not data.is_streamed or "classes" in file.notes or data.is_selection:
        return
    with only_forward():
        blank = np.zeros((1, *trained.feature_shape), np.float32)
        outputs = trained.readout_chain()(blank).shape[1]
    if data.n_classes < outputs:
        raise InputError(
            f"{file.name} has {outputs:,} outputs and doesn't name their classes, but "
            f"{data.name} has only {data.n_classes:,}; give all with --train-list, or name the "
            "first outputs' labels with -L"
        )


def evaluate(
    job: Job,
    output: Output,
    stack_file: Path | None,
    readout_file: Path,
    then: Callable[..., None] = lambda *findings: None,
) -> Record:
    """Score trained weights on the test set. `then` is called while the run holds its folder."""
    file = WeightFile.read(readout_file)
    trained = _with_readout(job, stack_file, file)
    trained.require_own_stack(file, stack_file)
    _require_all_classes(job, trained, file)
    task = _Classifying(job, output, trained, None)
    weights = trained.readout
    if trained.mirrored is not None:  # as its records have always had it
        weights = {path.rpartition("/")[2]: array for path, array in weights.items()}
    with task.run("evaluate", stack_file, readout=fingerprint(weights)) as run:
        record = run.finished or task.complete(run, "Evaluating", None)
        then(task.job.data, run, record, lambda: trained, *task.verdicts)
        return record
