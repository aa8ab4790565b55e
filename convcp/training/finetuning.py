"""Supervised training of the read-out, and scoring on the test set."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import chainer
import numpy as np

from convcp.devices import require_memory
from convcp.errors import InputError
from convcp.models.chains import Readout
from convcp.training import converged
from convcp.training.backends import KernelBackend, announce, build_stack, make_backend, try_out
from convcp.training.batches import TrainingBatches, WithSkipped, skipped_pictures
from convcp.training.classifiers import Classifier, EndToEnd, GraphReadout, KernelReadout, Scored
from convcp.training.losses import cross_entropy, error_rates, squared_error
from convcp.training.runs import Output, Record, Run
from convcp.training.sampling import Stream, seeded
from convcp.training.settings import Job, Optimizer, Schedule
from convcp.training.snapshots import READOUT, STACK, Snapshots, write_chains
from convcp.training.storage import Arrays, arrays_of, fingerprint, load_weights

RESULT_FILE = "result.json"
READOUT_FILE = "model_fin_bp_ft.h5"
TUNED_STACK_FILE = "model_fin_cp_ft.h5"
CHECK_EVERY = 100
BYTES_PER_WEIGHT = 32  # with its gradient, an optimizer's state, and the copies that are saved


class _Network:
    """A job's two chains, from files or else from the seed."""

    def __init__(self, job: Job, stack_file: Path | None, readout_file: Path | None) -> None:
        if job.model.is_layerwise:
            raise InputError(f"{job.model.name} has its own read-out; use layerwise_runs")
        self.job = job
        self.stack, self.shape = build_stack(job, stack_file)
        self.has_stack = bool(arrays_of(self.stack))
        name, classes = job.model.name, job.data.n_classes
        require_memory(
            BYTES_PER_WEIGHT * job.model.readout_weights(self.shape, classes),
            f"the read-out of {name}",
            "use smaller pictures, a smaller network or fewer hidden units (-f)",
        )
        with seeded(job.seed, Stream.READOUT):
            self.readout = job.model.new_readout(self.shape, classes)
            outputs = try_out(job, lambda: self.readout(np.zeros((1, *self.shape), np.float32)))
        if len(outputs) != 1 or outputs[0] < classes:
            raise InputError(
                f"the read-out of {name} gives outputs of shape {outputs}, but {job.data.name} "
                f"has {classes} classes; widen its last layer"
            )
        self.outputs, self.readout_notes = outputs[0], {}
        if readout_file is not None:
            self.readout_notes = load_weights(self.readout, readout_file, f"the read-out of {name}")
        self._sources = {
            "stack": stack_file and fingerprint(arrays_of(self.stack)),
            "readout": readout_file and fingerprint(arrays_of(self.readout)),
        }

    def classifier(self, frozen: bool, optimizer: Optimizer, mse: bool) -> Classifier:
        job = self.job
        if not (frozen and self.has_stack):
            job.uses_kernels("backpropagation into the stack, which -n turns off")
            return EndToEnd(job, self.stack, self.readout, optimizer, mse)
        backend = make_backend(job, self.stack)
        if isinstance(backend, KernelBackend) and optimizer.is_plain_sgd:
            if job.gpu >= 0:
                from convcp.training.gpu_readout import GpuReadout  # needs CuPy

                return GpuReadout(job, backend, self.readout, optimizer.rate, mse)
            return KernelReadout(job, backend, self.readout, optimizer.rate, mse)
        return GraphReadout(job, backend, self.readout, self.shape, optimizer, mse)

    def settings(self, command: str, classifier: Classifier, **more: Any) -> dict[str, Any]:
        shared = {**self.job.settings(), "backend": classifier.name, **self._sources}
        return {"command": command, **shared, **more}

    def errors(self, classifier: Classifier, output: Output | None = None) -> Record:
        labels = self.job.data.t_test
        return error_rates((scores, labels[at]) for scores, at in classifier.test_scores(output))

    def finish(
        self,
        run: Run,
        classifier: Classifier,
        files: dict[str, str],
        errors: Record | None = None,
        **more: Any,
    ) -> Record:
        """Score the test set unless its `errors` are known. Write the chains that `files` names."""
        job = self.job
        chains = classifier.chains() if files else {}
        results = {
            **(errors or self.errors(classifier, run.output)),
            **skipped_pictures(job.data),
            "model": job.model.name,
            "dataset": job.data.name,
            "backend": classifier.name,
        }
        return run.finish(
            lambda: write_chains(run.output.folder, files, chains, job.notes()), results | more
        )


class _WithCurve:
    """A classifier's state together with its test errors so far."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self.curve: list[tuple[int, float]] = []

    def state(self) -> Arrays:
        return self._classifier.state() | {"curve": np.array(self.curve)}

    def restore(self, state: Arrays) -> None:
        self.curve = [(int(done), error) for done, error in state.pop("curve").tolist()]
        self._classifier.restore(state)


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
) -> Record:
    """Train the read-out by mini-batches, and the stack too unless it is `frozen`.

    Without a `stack_file` the stack has the seed's untrained filters. `start` is a read-out's file.
    Streamed pictures are tested as each rate ends, unless `check_every` says otherwise.
    """
    if schedule.later_rates and schedule.optimizer.kind not in ("sgd", "momentum"):
        raise InputError(f"{schedule.optimizer.kind} takes one rate; use SGD for several")
    if check_every is None:
        check_every = schedule.iterations_per_rate if job.data.is_streamed else CHECK_EVERY
    network = _Network(job, stack_file, start)
    classifier = network.classifier(frozen, schedule.optimizer, mse)
    snapshots.check(classifier.chains())
    files = {READOUT: READOUT_FILE}
    if network.has_stack and not frozen:
        files[STACK] = TUNED_STACK_FILE
    settings = network.settings(
        "finetune",
        classifier,
        iterations=schedule.iterations,
        optimizer=asdict(schedule.optimizer),
        frozen=frozen,
        mse=mse,
        check_every=check_every,
        **({"later_rates": schedule.later_rates} if schedule.later_rates else {}),
    )
    samples, tracked, notes = len(job.data.t_train), _WithCurve(classifier), job.notes()
    batches = TrainingBatches(job.data, job.batch, job.seed, Stream.FINETUNING)

    def step(done: int) -> str | None:
        if schedule.later_rates:
            classifier.set_rate(schedule.rate_at(done))
        classifier.step(batches, done)
        snapshots.take(schedule, done + 1, classifier.chains, output.folder, files, notes)
        if (done + 1) % check_every or done + 1 == schedule.iterations:  # the last follows the loop
            return None
        error = network.errors(classifier, output if job.data.is_streamed else None)["test_error"]
        tracked.curve.append((done + 1, error))
        return f"test error {error:.2f} %"

    with Run(output, RESULT_FILE, settings, list(files.values())) as run:
        if run.finished:
            return run.finished
        output.say(announce(job, "Fine-tuning", classifier.name))
        if not isinstance(classifier, EndToEnd):
            if schedule.iterations * job.batch > samples:
                classifier.train.keep_if_room(output)
            classifier.test.keep_if_room(output)
        with np.errstate(over="ignore", invalid="ignore"):  # divergence gets one clear line
            run.loop("fine-tuning", schedule.iterations, WithSkipped(tracked, job.data), step)
            errors, curve = network.errors(classifier, output), dict(tracked.curve)
            if schedule.iterations and not schedule.iterations % check_every:
                curve[schedule.iterations] = errors["test_error"]
            return network.finish(run, classifier, files, errors, curve=[*map(list, curve.items())])


def converge(job: Job, output: Output, stack_file: Path | None, mse: bool = False) -> Record:
    """Train a frozen stack's linear read-out to convergence."""
    if job.data.is_streamed:
        raise InputError(
            "--converge needs all features in memory, and streamed pictures keep none; use -n"
        )
    network = _Network(job, stack_file, None)
    layer = _only_linear_layer(network.readout)
    if layer is None or not network.has_stack:
        raise InputError(
            f"--converge needs a stack and one linear layer as its read-out, which "
            f"{job.model.name} does not have; leave out --converge"
        )
    classifier = network.classifier(True, Optimizer(), mse)
    assert not isinstance(classifier, EndToEnd)
    classes, n_features = layer.W.shape
    settings = network.settings("finetune --converge", classifier, mse=mse)

    with Run(output, RESULT_FILE, settings, [READOUT_FILE]) as run:
        if run.finished:
            return run.finished
        require_memory(
            converged.working_memory(classifier.train.size(), n_features, classes),
            "a converged read-out",
            "use fewer samples (-R) or a lower -w, or leave out --converge",
        )
        output.say(announce(job, "Converging the read-out of", classifier.name))
        loss = squared_error if mse else cross_entropy
        features = classifier.train.keep(output)
        search = converged.PenaltySearch(features, job.data.t_train, classes, loss, job.seed)
        run.loop("penalties", search.steps, search, search.step)
        layer.W.array, layer.b.array = layer.device.send(search.solution())
        if isinstance(classifier, KernelReadout):
            classifier.restore(arrays_of(network.readout))
        return network.finish(run, classifier, {READOUT: READOUT_FILE}, None, **search.summary())


def _only_linear_layer(readout: chainer.Chain) -> chainer.links.Linear | None:
    """The layer, if the chain does nothing but apply it."""
    if isinstance(readout, Readout):
        return readout.linear
    layers = list(readout.children())
    if len(layers) != 1 or not isinstance(layers[0], chainer.links.Linear) or layers[0].b is None:
        return None
    probe = np.random.default_rng(0).normal(size=(4, layers[0].W.shape[1])).astype(np.float32)
    with chainer.using_config("train", False):
        return layers[0] if np.allclose(readout(probe).array, layers[0](probe).array) else None


def _trained(job: Job, stack_file: Path | None, readout_file: Path) -> tuple[_Network, Classifier]:
    network = _Network(job, stack_file, readout_file)
    stack = fingerprint(arrays_of(network.stack))
    if network.readout_notes.get("stack", stack) != stack:
        raise InputError(
            f"{readout_file} was trained on another stack than {stack_file or 'this one'}; "
            f"give -W the one it was trained on, which is {TUNED_STACK_FILE} after a run without -n"
        )
    return network, network.classifier(True, Optimizer(), mse=False)


def test_scores(job: Job, output: Output, stack_file: Path | None, readout_file: Path) -> Scored:
    """Each class's score for each test picture, in batches."""
    return _trained(job, stack_file, readout_file)[1].test_scores(output)


def _require_all_classes(network: _Network, readout_file: Path) -> None:
    """A list that lacks some classes numbers the others differently from the read-out."""
    data = network.job.data
    is_known = "classes" in network.readout_notes or data.is_selection
    if data.is_streamed and not is_known and data.n_classes < network.outputs:
        raise InputError(
            f"{readout_file} has {network.outputs:,} outputs and doesn't name their classes, but "
            f"{data.name} has only {data.n_classes:,}; give all with --train-list, or name the "
            "first outputs' labels with -L"
        )


def evaluate(job: Job, output: Output, stack_file: Path | None, readout_file: Path) -> Record:
    """Score trained weights on the test set."""
    network, classifier = _trained(job, stack_file, readout_file)
    _require_all_classes(network, readout_file)
    with Run(output, RESULT_FILE, network.settings("evaluate", classifier), []) as run:
        if run.finished:
            return run.finished
        output.say(announce(job, "Evaluating", classifier.name))
        return network.finish(run, classifier, {})
