"""The commands for a layerwise network, such as `modern`: its learners with files around them."""

import io
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from convcp.devices import require_memory
from convcp.errors import InputError
from convcp.files import write_atomically
from convcp.models.description import Network
from convcp.training import layerwise, margin
from convcp.training.backends import SMALLER_BATCH, announce, build_stack
from convcp.training.finetuning import READOUT_FILE, RESULT_FILE
from convcp.training.layerwise import GraphLearner, KernelLearner
from convcp.training.losses import error_rate, squared_error, squared_hinge
from convcp.training.pretraining import STACK_FILE
from convcp.training.runs import Output, Record, Run
from convcp.training.settings import Job, Schedule
from convcp.training.snapshots import READOUT, STACK, Chains, Snapshots, write_chains
from convcp.training.storage import fingerprint, load_weights


def _network(job: Job) -> Network:
    assert job.model.network is not None
    return job.model.network


def _learner(job: Job, stack_file: Path | None) -> GraphLearner:
    picture, on_kernels = job.data.picture_shape, job.uses_kernels()
    size = layerwise.working_memory(
        _network(job), picture, job.batch, not on_kernels and job.gpu < 0
    )
    require_memory(size, f"{job.model.name} with a batch of {job.batch:,}", SMALLER_BATCH)
    stack, _ = build_stack(job, stack_file)
    return KernelLearner(stack, picture) if on_kernels else GraphLearner(stack, picture, job.device)


class _Frozen:
    """A trained stack; or without a file, random filters on whitened patches, as a control."""

    def __init__(self, job: Job, stack_file: Path | None) -> None:
        self.job, self.learner = job, _learner(job, stack_file)
        if stack_file is None:
            self.learner.fit(job.data.x_train, job.inputs, job.seed, 0, False, job.batch)
        self.fingerprint = fingerprint(self.learner.state())
        self.shape = _network(job).feature_shape(job.data.picture_shape)
        self.results = {"model": job.model.name, "dataset": job.data.name}
        self.results["backend"] = self.learner.name

    def settings(self, command: str, **more: Any) -> dict[str, Any]:
        stack = {"backend": self.learner.name, "stack": self.fingerprint}
        return {"command": command, **self.job.settings(), **stack, **more}

    def features(self, pictures: np.ndarray) -> np.ndarray:
        return self.learner.features(self.job.inputs(pictures))

    def rows(
        self, features: margin.FeatureMap, pictures: np.ndarray, part: str, output: Output
    ) -> np.ndarray:
        with output.progress(f"{part} features", len(pictures), "pictures") as bar:
            return margin.all_features(features, pictures, self.job.batch, bar.update)

    def test_scores(
        self, W: np.ndarray, b: np.ndarray, mirrors: bool, output: Output
    ) -> np.ndarray:
        features, data = margin.mirrored(self.features) if mirrors else self.features, self.job.data
        return self.rows(lambda x: margin.scores(features(x), W, b), data.x_test, "test", output)

    def score(self, W: np.ndarray, b: np.ndarray, mirrors: bool, output: Output) -> Record:
        scores, data = self.test_scores(W, b, mirrors, output), self.job.data
        return {
            "test_error": error_rate(scores, data.t_test),
            "top5_error": error_rate(scores, data.t_test, top=5),
            "test_samples": len(scores),
            **self.results,
            "mirrored": mirrors,
        }


def pretrain(
    job: Job,
    schedule: Schedule,
    output: Output,
    rho: float = layerwise.RHO,
    start: Path | None = None,
    snapshots: Snapshots = Snapshots(),
    from_data: bool = True,
) -> Record:
    """Run the schedule on each stage in turn, and write `STACK_FILE`.

    From the weights `start`, the filters go on learning and the whitening stays as it is.
    """
    if not schedule.optimizer.is_plain_sgd:
        raise InputError(f"{job.model.name} learns by plain SGD; leave out the optimizer's flags")
    network, learner, pictures = _network(job), _learner(job, start), job.data.x_train

    def chains() -> Chains:
        return {STACK: learner.state()}

    snapshots.check(chains())
    settings = {
        "command": "pretrain",
        **job.settings(),  # without the backend, which changes when a run moves to a GPU
        "iterations": schedule.iterations,
        "rate": (rate := schedule.optimizer.rate),
        "rho": rho,
        "start": fingerprint(learner.state()) if start else "data" if from_data else "random",
    }
    whole = replace(schedule, epochs=schedule.epochs * len(network.stages))
    files, notes = {STACK: STACK_FILE}, job.notes()

    def step(done: int) -> str:
        stage, iteration = divmod(done, schedule.iterations)
        if iteration == 0 and start is None:
            learner.prepare(stage, pictures, job.inputs, job.seed, from_data, job.batch)
        learner.step_on_sample(stage, pictures, job.inputs, job.seed, done, job.batch, rate, rho)
        snapshots.take(whole, done + 1, chains, output.folder, files, notes)
        return f"stage {stage + 1}"

    with Run(output, "pretrain.json", settings, [STACK_FILE]) as run:
        if run.finished:
            return run.finished
        output.say(announce(job, "Pre-training", learner.name))
        run.loop("competing", whole.iterations, learner, step)
        results = {"model": job.model.name, "dataset": job.data.name, "backend": learner.name}
        return run.finish(lambda: write_chains(output.folder, files, chains(), notes), results)


def finetune(job: Job, output: Output, stack_file: Path | None, mse: bool = False) -> Record:
    """Decide on mirror images, train the read-out to convergence, and score the test set."""
    data, stack = job.data, _Frozen(job, stack_file)
    with Run(output, RESULT_FILE, stack.settings("finetune", mse=mse), [READOUT_FILE]) as run:
        if run.finished:
            return run.finished
        size = margin.working_memory(len(data.t_train), math.prod(stack.shape), data.n_classes)
        require_memory(size, f"the read-out of {job.model.name}", "use fewer samples (-R)")
        output.say(announce(job, "Converging the read-out of", stack.learner.name))

        losses = margin.compare_mirroring(
            stack.features, data.x_train, data.t_train, job.seed, job.batch
        )
        mirrors = margin.mirroring_helps(losses)
        output.say(
            f"On held-out training pictures, mirror images {'' if mirrors else 'do not '}help."
        )
        features = margin.mirrored(stack.features) if mirrors else stack.features
        rows = stack.rows(features, data.x_train, "training", output)
        loss = squared_error if mse else squared_hinge
        with output.progress("read-out", 0) as bar:
            W, b = margin.fit_readout(
                rows, data.t_train, data.n_classes, job.seed, loss, on_step=bar.update
            )

        layer = _network(job).readout
        chains = {STACK: stack.learner.state(), READOUT: {f"{layer}/W": W, f"{layer}/b": b}}
        files, notes = {READOUT: READOUT_FILE}, job.notes() | {"mirrored": mirrors}
        results = stack.score(W, b, mirrors, output) | {"leave_one_out_losses": losses}
        return run.finish(lambda: write_chains(output.folder, files, chains, notes), results)


def _trained_readout(
    stack: _Frozen, stack_file: Path | None, readout_file: Path
) -> tuple[np.ndarray, np.ndarray, bool]:
    """W, b, and whether they take mirrored features."""
    job = stack.job
    readout = job.model.new_readout(stack.shape, job.data.n_classes)
    notes = load_weights(readout, readout_file, f"the read-out of {job.model.name}")
    if notes.get("stack") != stack.fingerprint:
        raise InputError(
            f"{readout_file} was trained on another stack than {stack_file or 'this one'}; "
            "give -W the one it was trained on"
        )
    return readout.linear.W.array, readout.linear.b.array, bool(notes.get("mirrored"))


def test_scores(
    job: Job, output: Output, stack_file: Path | None, readout_file: Path
) -> np.ndarray:
    """Each class's score for each test picture."""
    stack = _Frozen(job, stack_file)
    return stack.test_scores(*_trained_readout(stack, stack_file, readout_file), output)


def evaluate(job: Job, output: Output, stack_file: Path | None, readout_file: Path) -> Record:
    stack = _Frozen(job, stack_file)
    W, b, mirrors = _trained_readout(stack, stack_file, readout_file)
    settings = stack.settings("evaluate", readout=fingerprint({"W": W, "b": b}))
    with Run(output, RESULT_FILE, settings, []) as run:
        if run.finished:
            return run.finished
        output.say(announce(job, "Evaluating", stack.learner.name))
        return run.finish(lambda: None, stack.score(W, b, mirrors, output))


def export_features(job: Job, stack_file: Path | None, output: Output) -> Record:
    """Write `features_PART.npy`, which is dense, and `labels_PART.npy`."""
    data, stack = job.data, _Frozen(job, stack_file)
    parts, kinds = data.parts(), ("features",) if data.unlabelled else ("features", "labels")
    names = [f"{kind}_{part}.npy" for part in parts for kind in kinds]
    with Run(output, "features.json", stack.settings("features"), names) as run:
        if run.finished:
            return run.finished
        size = 8 * (len(data.t_train) + len(data.t_test)) * math.prod(stack.shape)
        require_memory(size, "keeping the features", "use fewer samples (-R)")
        output.say(announce(job, "Computing the features of", stack.learner.name))
        arrays = []
        for part, (pictures, labels) in parts.items():
            arrays.append(stack.rows(stack.features, pictures, part, output))
            if labels is not None:
                arrays.append(labels)

        def write() -> None:
            for name, array in zip(names, arrays, strict=True):
                np.save(content := io.BytesIO(), array)
                write_atomically(output.folder / name, content.getvalue())

        return run.finish(write, {**stack.results, "feature_shape": list(stack.shape)})
