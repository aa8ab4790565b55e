"""Training a comparison network by one of the rules, with its curve of test errors."""

import gc
from dataclasses import asdict
from typing import Any

import numpy as np

from convcp.baselines.networks import NETWORKS
from convcp.baselines.rules import RULES, Backpropagation, RuleStream
from convcp.datasets import Dataset
from convcp.devices import describe_gpu, require_memory
from convcp.errors import InputError
from convcp.training.batches import TrainingBatches, scoring_batches
from convcp.training.finetuning import RESULT_FILE
from convcp.training.gpus import gpu_device, require_gpu_memory
from convcp.training.losses import error_rates
from convcp.training.runs import Output, Record, Run
from convcp.training.sampling import Stream
from convcp.training.storage import Arrays

BATCH = 128  # the paper names none
CROP_MARGIN = 4
SAVED_BYTES = 12  # a weight and its two moments
ACTIVITY_BYTES = 64  # a unit's activity for one sample, with its targets, gradients and patches


def flip_and_crop(pictures: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Mirror half of the pictures, and crop each at random from itself with a margin of zeros."""
    count, _, height, width = pictures.shape
    padded = np.pad(pictures, [(0, 0), (0, 0), (CROP_MARGIN,) * 2, (CROP_MARGIN,) * 2])
    mirrored = random.random(count) < 0.5
    padded[mirrored] = padded[mirrored, :, :, ::-1]
    tops, lefts = random.integers(2 * CROP_MARGIN + 1, size=(2, count))
    crops = np.lib.stride_tricks.sliding_window_view(padded, (height, width), axis=(2, 3))
    return crops[np.arange(count), :, tops, lefts]


def _check(rule: str, network: str, **counts: int | None) -> None:
    for kind, name, known in (("rule", rule, RULES), ("network", network, NETWORKS)):
        if name not in known:
            raise InputError(f"there is no {kind} {name!r}; choose among {', '.join(known)}")
    for name, count in counts.items():
        least = 0 if name == "seed" else 1
        if count is not None and not (isinstance(count, int) and count >= least):
            raise InputError(f"{name} is {count!r}; give a whole number of at least {least}")


def new_learner(
    rule: str,
    network: str,
    data: Dataset,
    *,
    batch: int = BATCH,
    seed: int = 0,
    gpu: int = -1,
    checkpoints: bool = False,
) -> Backpropagation:
    """An untrained network with its rule. Refuses one that can't be trained in the free memory."""
    _check(rule, network, batch=batch, seed=seed)
    architecture, kind = NETWORKS[network], RULES[rule]
    wirings = architecture.wirings(data.picture_shape, data.n_classes, shared=rule == "bp-conv")
    trained, fixed = kind.count_weights(wirings)
    units = sum(int(np.prod(wiring.inputs)) for wiring in wirings)
    working = (SAVED_BYTES + 4) * trained + 4 * fixed + ACTIVITY_BYTES * units * batch
    saving = SAVED_BYTES * trained * checkpoints
    purpose = f"{rule} on the {network} network, with {trained + fixed:,} weights,"
    remedy = "use smaller pictures, a smaller batch or a larger machine"
    gc.collect()  # an earlier network refers to itself, and holds its gigabytes until then
    if gpu < 0:
        require_memory(working + saving, purpose, remedy)
        return kind(wirings, architecture.settings[rule], seed)
    describe_gpu(gpu)
    require_gpu_memory(gpu, working, purpose, remedy)
    require_memory(max(2 * saving, 4 * trained), purpose, remedy)
    return kind(wirings, architecture.settings[rule], seed, gpu_device(gpu))


class _Training:
    """A learner with its batches and its test errors so far."""

    def __init__(
        self, learner: Backpropagation, batches: TrainingBatches, augmented: bool, checks: set[int]
    ) -> None:
        self._learner, self._batches = learner, batches
        self._augmented, self._checks = augmented, checks
        self.curve: list[list[float]] = []

    def step(self, done: int) -> str | None:
        pictures, labels = self._batches.at(done)
        if self._augmented:
            random = np.random.default_rng([self._batches.seed, RuleStream.AUGMENTATION, done])
            pictures = flip_and_crop(pictures, random)
        self._learner.step(pictures, labels, done)
        if done + 1 not in self._checks:
            return None
        self.curve.append([done + 1, error := self.test()["test_error"]])
        return f"test error {error:.2f} %"

    def test(self) -> dict[str, Any]:
        batches = scoring_batches(self._batches.data, self._batches.size)
        return error_rates((self._learner.scores(x), labels) for x, labels in batches)

    def state(self) -> Arrays:
        return self._learner.state() | {"curve": np.array(self.curve)}

    def restore(self, state: Arrays) -> None:
        self.curve = [[int(done), error] for done, error in state["curve"].tolist()]
        self._learner.restore(state)
        state.clear()  # the caller holds on to it, and it is as large as the network


def train(
    rule: str,
    network: str,
    data: Dataset,
    output: Output,
    *,
    iterations: int,
    batch: int = BATCH,
    seed: int = 0,
    gpu: int = -1,
    check_every: int | None = None,
    checkpoints: bool = True,
) -> Record:
    """Train with the published Adam settings, and write the errors, but no weights, to result.json.

    The record's `curve` has [iteration, test error] for every `check_every` and for the last.
    """
    _check(rule, network, iterations=iterations, batch=batch, seed=seed, check_every=check_every)
    data.require_labels()
    data, architecture = data.at_unit_scale(), NETWORKS[network]
    augmented = architecture.augmented and not data.is_streamed
    settings = {
        "command": "baseline",
        "rule": rule,
        "network": network,
        "learning": asdict(architecture.settings[rule]),
        "data": data.fingerprint(),
        "iterations": iterations,
        "batch": batch,
        "seed": seed,
        "check_every": check_every,
    }
    with Run(output, RESULT_FILE, settings, []) as run:
        if run.finished:
            return run.finished
        learner = new_learner(
            rule, network, data, batch=batch, seed=seed, gpu=gpu, checkpoints=checkpoints
        )
        batches = TrainingBatches(data, batch, seed, Stream.FINETUNING)
        checks = set(range(0, iterations, check_every or iterations))
        training = _Training(learner, batches, augmented, checks)
        output.say(f"Training the {network} network by {rule} on {data.name}.")
        if checkpoints:
            run.loop(rule, iterations, training, training.step)
        else:
            with output.progress(rule, iterations) as bar:
                for done in range(iterations):
                    training.step(done)
                    bar.update()
        errors = training.test()
        curve = [*training.curve, [iterations, errors["test_error"]]]
        return run.finish(lambda: None, errors | {"dataset": data.name, "curve": curve})
