"""From a command's flags, and what its weight files say of themselves, to a Job."""

import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from convcp.datasets import Dataset, read_labels
from convcp.datasets.loading import (
    DATASET_NAMES,
    as_dataset,
    as_parts,
    find_data,
    holds_arrays,
    name_of,
)
from convcp.datasets.mean_image import read_mean
from convcp.datasets.own import Reading, layout_of
from convcp.datasets.parts import TRAIN
from convcp.datasets.scaling import Scaling
from convcp.datasets.streamed import Streaming, find_pictures, streamed_dataset
from convcp.errors import InputError
from convcp.models.description import Shape
from convcp.models.model import HIDDEN_UNITS, Model, described_model, load_model, model_in
from convcp.models.networks import RECIPES
from convcp.models.recipe import PLENTY, Recipe
from convcp.training.runs import Output
from convcp.training.settings import BATCH, Compute, Job, batch_for
from convcp.training.storage import Notes
from convcp.training.trained import Trained
from convcp.training.weight_files import STACK_FILE, WeightFile, file_in

STREAMED_NETWORK = "alex_cp"
_ASKING_TO_STREAM = ("stream", "train_list", "test_list", "mean")
STREAMING_FLAGS = (*_ASKING_TO_STREAM, "workers", "skip_unreadable")

Loader = Callable[[bool], Dataset]  # whether to hold samples out of data without a test part


def refuse_unused(arguments: Namespace, names: Sequence[str], reason: str) -> None:
    for name in names:
        value = getattr(arguments, name)
        if value is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} has no effect {reason}; leave it out")


def refuse_size_of_arrays(arguments: Namespace, files: list[Path] | None) -> None:
    if not files:
        refuse_unused(arguments, ["size"], "on arrays, only on picture files")


def output_of(arguments: Namespace) -> Output:
    return Output(arguments.out, arguments.overwrite, arguments.quiet, redo=arguments.overwrite)


def reading_of(arguments: Namespace, scaling: Scaling | None = None) -> Reading:
    reading = Reading(arguments.size, None, arguments.channel_axis, "--channel-axis")
    return reading.for_model(scaling) if scaling else reading


def compute_of(arguments: Namespace, scaling: Scaling) -> Compute:
    usual = batch_for(scaling.layout.picture) if scaling.is_standardised else BATCH
    return Compute(arguments.batch or usual, arguments.backend, arguments.gpu)


def find_weights(arguments: Namespace) -> None:
    """A run's folder, as -W or -F, stands for the file in it."""
    if arguments.weights:
        arguments.weights = file_in(arguments.weights, as_stack=True)
    if getattr(arguments, "readout", None):
        arguments.readout = file_in(arguments.readout)


def _stack_in_output_folder(arguments: Namespace) -> Path | None:
    """What pretrain left there for the same model."""
    path, name = arguments.out / STACK_FILE, arguments.model and Path(arguments.model).stem
    if not path.exists() or name not in (None, WeightFile.read(path).notes.get("model")):
        return None
    if not arguments.quiet:
        print(f"Using the stack {path}.")
    return path


@dataclass(frozen=True)
class Given:
    """What -F says, or else -W."""

    notes: Notes
    scaling: Scaling | None

    @classmethod
    def by(cls, arguments: Namespace) -> "Given":
        """A read-out that holds its stack becomes the default of -W."""
        find_weights(arguments)
        readout = getattr(arguments, "readout", None)
        is_unnamed = not (arguments.weights or getattr(arguments, "untrained", False))
        if arguments.command == "finetune" and is_unnamed and not readout:
            arguments.weights = _stack_in_output_folder(arguments)
        given = cls({}, None)
        for path in dict.fromkeys(filter(None, (arguments.weights, readout))):
            file = WeightFile.read(path)
            if path == readout and file.is_stack:
                raise InputError(
                    f"{path} is a stack alone, learned without labels; give it to -W, "
                    "and to -F what finetune or fit wrote with them"
                )
            if path == readout and is_unnamed and file.attached("stack"):
                arguments.weights = readout
            given = cls(given.notes | file.notes, file.scaling() or given.scaling)
        return given

    def winner_ratio(self, arguments: Namespace) -> float:
        return self.notes.get("winner_ratio", 0.0) if arguments.wr is None else arguments.wr

    def model(self, arguments: Namespace) -> Model | Recipe:
        """A recipe, if the network is still to follow from the data."""
        name, folder, notes = arguments.model, arguments.model_folder, self.notes
        hidden = arguments.hidden or notes.get("hidden") or HIDDEN_UNITS
        if name is None:
            return model_in({} if folder else notes | {"hidden": hidden})
        if folder is None and "network" in notes:
            stored = model_in(notes)
            if name in (stored.name, re.split("_pruned|/", stored.name)[0]):
                return stored
        return (
            RECIPES[name]
            if folder is None and name in RECIPES
            else load_model(name, folder, hidden)
        )


def model_for(model: Model | Recipe, picture: Shape, count: int = PLENTY) -> Model:
    return (
        described_model(model.network_for(picture, count)) if isinstance(model, Recipe) else model
    )


def _name_of_class(label: object) -> str:
    """An estimator keeps its labels as they came, and data has its classes as text."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _with_model_classes(data: Dataset, notes: Notes, readout: Path) -> Dataset:
    data.require_labels()
    if data.picture_shape != tuple(notes["picture"]):
        raise InputError(
            f"{data.name} has samples of shape {data.picture_shape}, but {readout} was trained on "
            f"{tuple(notes['picture'])}; give samples of that shape"
        )
    classes, is_selection = (
        tuple(map(_name_of_class, notes["classes"])),
        notes.get("selected", False),
    )
    unknown = [name for name in data.classes if name not in classes]
    if unknown and not is_selection:
        raise InputError(
            f"{data.name} has the class {unknown[0]!r}, which {readout} was not trained on; "
            f"its classes are {', '.join(classes[:20])}"
        )
    if data.classes != classes:
        data = data.with_classes(classes)
    return replace(data, is_selection=is_selection)


def _is_picture_folder(spec: str) -> bool:
    path = Path(spec).expanduser()
    return bool(spec) and spec not in DATASET_NAMES and path.is_dir() and not holds_arrays(path)


def is_streamed(arguments: Namespace, scaling: Scaling | None, spec: str) -> bool:
    """Weights keep the way that their pictures were prepared. `spec` is the training data."""
    if scaling and scaling.layout.is_cropped:
        refuse_unused(arguments, ["size"], "on weights that were trained on streamed pictures")
        return True
    if scaling:
        reason = "on weights that were not trained on streamed pictures"
    elif any(getattr(arguments, flag) for flag in _ASKING_TO_STREAM):
        refuse_unused(arguments, ["size"], "on streamed pictures")
        return True
    elif arguments.model == STREAMED_NETWORK and not (arguments.model_folder or arguments.size):
        if _is_picture_folder(spec):
            return True
        if spec not in DATASET_NAMES and not Path(spec).expanduser().exists():
            return False  # loading names the wrong path
        reason = "on arrays, only on picture files"
    else:
        reason = "without --stream"
    refuse_unused(arguments, STREAMING_FLAGS, reason)
    return False


def streaming_of(arguments: Namespace, scaling: Scaling | None) -> Streaming:
    mean = None if scaling is None or scaling.mean is None else scaling.mean[:, 0]
    if arguments.mean is not None:
        given = read_mean(arguments.mean)
        if mean is not None and not np.array_equal(given, mean):
            raise InputError(f"the weights have another mean than {arguments.mean}; leave out -m")
        mean = given
    lists = arguments.train_list or (), arguments.test_list or ()
    return Streaming(
        *lists, mean, arguments.out, arguments.workers, arguments.skip_unreadable, arguments.quiet
    )


def _streamed(arguments: Namespace, scaling: Scaling | None) -> Loader:
    refuse_unused(arguments, ["targets"], "on streamed pictures")
    streaming = streaming_of(arguments, scaling)
    if not (streaming.train_list or streaming.test_list or _is_picture_folder(arguments.data)):
        raise InputError(
            f"pictures are streamed from their files, and {arguments.data} is no folder of those; "
            "give -D one"
        )
    to_train = arguments.command != "evaluate" or streaming.mean is None
    parts = find_pictures(Path(arguments.data).expanduser(), streaming, to_train)
    return lambda hold: streamed_dataset(name_of(arguments.data), parts, streaming, hold)


def _in_memory(arguments: Namespace, scaling: Scaling | None, by_recipe: bool) -> Loader:
    """The poster's scaling is for pictures. A recipe standardises other data, as `fit` does."""
    reading = reading_of(arguments, scaling)
    found = find_data(arguments.data, reading, arguments.targets)
    train = as_parts(found)[TRAIN]
    refuse_size_of_arrays(arguments, train.files)
    standardise = False
    if by_recipe and scaling is None:
        _, frames, height, _ = layout_of(train, reading).clip
        standardise = frames > 1 or height == 1
    return lambda hold: as_dataset(name_of(arguments.data), found, reading, hold, standardise)


def _load_data(arguments: Namespace, given: Given, by_recipe: bool) -> Dataset:
    labels = None if arguments.labels is None else read_labels(arguments.labels)
    notes, scaling = given.notes, given.scaling
    if is_streamed(arguments, scaling, arguments.data):
        loader = _streamed(arguments, scaling)
    else:
        loader = _in_memory(arguments, scaling, by_recipe)

    def load(hold_some_out: bool) -> Dataset:
        data = loader(hold_some_out).subset(labels=labels)
        has_classes = "classes" in notes and getattr(arguments, "readout", None)
        return _with_model_classes(data, notes, arguments.readout) if has_classes else data

    if arguments.command != "evaluate" or scaling is None:
        return load(hold_some_out=True).subset(arguments.samples)
    # Undivided data is scored whole if it is new, but else only on what was held out of it.
    data = load(hold_some_out=False)
    is_seen = data.whole and data.whole == notes.get("whole")
    if data.whole and "estimator" in notes and not notes.get("whole"):
        # Without a hash, its scaling tells; but not on series that were each normalised alike.
        on_all, on_some = map(scaling.was_fitted_to, (data.x_train, loader(True).x_train))
        if on_all and not on_some:
            raise InputError(
                f"{arguments.readout} was trained on all of {data.name}; give -D samples that it "
                "has not seen"
            )
        is_seen = on_some and not on_all
        data = replace(data, remark=f"{data.name} has no test part, so all of it is scored.")
    return (load(hold_some_out=True) if is_seen else data).subset(arguments.samples)


def count_of(data: Dataset) -> int:
    """The pictures that a recipe is fitted to. Under the poster's scaling it is taken whole."""
    is_fitted = data.scaling.is_standardised
    return len(data.t_train) * len(data.scaling.layout.starts) if is_fitted else PLENTY


def job_of(arguments: Namespace, model: Model | Recipe | None = None) -> Job:
    given = Given.by(arguments)
    model = model or given.model(arguments)  # a wrong name is reported before any data is read
    data = _load_data(arguments, given, isinstance(model, Recipe))
    model = model_for(model, data.picture_shape, count_of(data))
    compute, ratio = compute_of(arguments, data.scaling), given.winner_ratio(arguments)
    return Job(model, data, compute.batch, ratio, arguments.seed, compute.backend, compute.gpu)


def require_stack(arguments: Namespace, model: Model, scaling: Scaling) -> None:
    """Random filters are used only when asked for. A baseline has no stack."""
    is_settled = arguments.weights or getattr(arguments, "untrained", False)
    if not is_settled and (model.network or Trained.new(model, scaling).weights):
        raise InputError(
            f"{model.name} needs its stack's weights; give -W the model_fin.h5 that pretrain "
            "wrote, or add --untrained for random filters"
        )
