"""Training a comparison network by one of the rules, with its curve of test errors."""

import gc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial

import numpy as np

from convcp.baselines.networks import NETWORKS
from convcp.baselines.rules import RULES, Backpropagation, RuleStream
from convcp.datasets import Dataset
from convcp.datasets.parts import TEST
from convcp.devices import chainer_device, require_memory
from convcp.errors import InputError
from convcp.training.batches import TrainingBatches
from convcp.training.descent import Descent
from convcp.training.features import Features
from convcp.training.finetuning import RESULT_FILE
from convcp.training.mirroring import random_flips
from convcp.training.readouts import Curve, Lesson, errors_of
from convcp.training.runs import Loop, Output, Record, Run
from convcp.training.settings import Schedule
from convcp.training.storage import Arrays

BATCH = 128  # the paper names none
CROP_MARGIN = 4
SAVED_BYTES = 12  # a weight and its two moments
ACTIVITY_BYTES = 64  # a unit's activity for one sample, with its targets, gradients and patches


def flip_and_crop(
    pictures: np.ndarray, random: np.random.Generator, mirror: bool = True
) -> np.ndarray:
    """Mirror half of the pictures, and crop each at random from itself with a margin of zeros."""
    count, _, height, width = pictures.shape
    padded = np.pad(pictures, [(0, 0), (0, 0), (CROP_MARGIN,) * 2, (CROP_MARGIN,) * 2])
    mirrored = (random.random(count) < 0.5) & mirror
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
    if gpu >= 0:  # where patches are copies, which a layer and its inverse both keep
        working += 12 * batch * sum(w.fan_in * w.outputs[0] * w.outputs[1] for w in wirings)
    saving = SAVED_BYTES * trained * checkpoints
    purpose = f"{rule} on the {network} network, with {trained + fixed:,} weights,"
    remedy = "use smaller pictures, a smaller batch or a larger machine"
    gc.collect()  # an earlier network refers to itself, and holds its gigabytes until then
    device = chainer_device(gpu)
    if gpu >= 0:
        require_memory(working, purpose, remedy, gpu)
    require_memory(working + saving if gpu < 0 else max(2 * saving, 4 * trained), purpose, remedy)
    return kind(wirings, architecture.settings[rule], seed, device)


class _Comparison(Descent):
    """A comparison network as a read-out of the pictures themselves."""

    def __init__(
        self, learner: Backpropagation, lesson: Lesson, augmented: bool, label: str
    ) -> None:
        self._learner, self.lesson, self._augmented, self.label = learner, lesson, augmented, label

    def step(self, features: Features, batches: TrainingBatches, number: int) -> None:
        pictures, labels = batches.at(number)
        if self._augmented:
            random = np.random.default_rng([batches.seed, RuleStream.AUGMENTATION, number])
            pictures = flip_and_crop(pictures, random, bool(self.lesson.mirror))
        self._learner.step(pictures, labels, number)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return self._learner.scores(features)

    def state(self) -> Arrays:
        return self._learner.state()

    def restore(self, state: Arrays) -> None:
        self._learner.restore(state)


class _Flat(Exception):
    """Ends the loop."""


class _CurveUntilFlat(Curve):
    """Stops the run once its best error is `patience` tests old."""

    def __init__(
        self, steps: int, last: int, errors: Callable[[], Record], patience: int | None
    ) -> None:
        super().__init__(steps, last, errors)
        self._patience, self.done = patience, last

    def _test(self, done: int) -> str | None:
        if (remark := super()._test(done)) and self._patience:
            errors = [error for _, error in self.points]
            if len(errors) - 1 - np.argmin(errors) >= self._patience:
                self.done = int(self.points.pop()[0])  # the run itself tests its end
                raise _Flat
        return remark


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
    patience: int | None = None,
    checkpoints: bool = True,
    mirror: bool | None = None,
) -> Record:
    """Train with the published Adam settings, and write the errors, but no weights, to result.json.

    The record's `curve` has [iteration, test error] for every `check_every` and for the last.
    The run ends early once `patience` tests in a row have not beaten the best. Augmentation
    mirrors only CIFAR-10 and ImageNet, unless `mirror` says otherwise.
    """
    counts = {"iterations": iterations, "batch": batch, "seed": seed, "check_every": check_every}
    _check(rule, network, **counts, patience=patience)
    data.require_labels()
    data = data.without_test_copies()
    data, architecture = data.at_unit_scale(), NETWORKS[network]
    flips, flip_settings = random_flips(data, mirror)
    augmented = architecture.augmented and not data.is_streamed
    settings = {
        "command": "baseline",
        "rule": rule,
        "network": network,
        "learning": asdict(architecture.settings[rule]),
        "data": data.fingerprint(),
        **counts,
        **({"patience": patience} if patience else {}),
        **(flip_settings if architecture.augmented or data.is_streamed else {}),
    }
    with Run(output, RESULT_FILE, settings, []) as run:
        if run.finished:
            return run.finished
        learner = new_learner(
            rule, network, data, batch=batch, seed=seed, gpu=gpu, checkpoints=checkpoints
        )
        lesson = Lesson(seed=seed, schedule=Schedule(iterations), mirror=flips)
        readout = _Comparison(learner, lesson, augmented, rule)
        # The host waits for a GPU after each test batch, and a test needs less memory than a step.
        test = Features(None, data.samples(TEST), batch * (4 if gpu >= 0 else 1))
        tested = partial(errors_of, readout, test, Loop())
        curve = _CurveUntilFlat(check_every or iterations, iterations, tested, patience)
        output.say(f"Training the {network} network by {rule} on {data.name}.")
        loop = run if checkpoints else Loop(output.quiet)
        with suppress(_Flat):
            readout.fit(Features(None, data.samples(), batch), loop, [curve])
        errors = tested()
        points = [*curve.points, [curve.done, errors["test_error"]]]
        return run.finish(errors | data.overlap() | {"dataset": data.name, "curve": points})
