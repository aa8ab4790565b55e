"""From a command's flags, and what its weight files say of themselves, to a Job."""

import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from convcp.datasets import Dataset, read_labels
from convcp.datasets.loading import DATASET_NAMES, find_data, holds_arrays, name_of
from convcp.datasets.mean_image import read_mean
from convcp.datasets.own import Reading, own_dataset
from convcp.datasets.samples import TRAIN
from convcp.datasets.streamed import Streaming, find_pictures, streamed_dataset
from convcp.errors import InputError
from convcp.models.description import Shape, network_from_dict
from convcp.models.model import HIDDEN_UNITS, Model, described_model, load_model
from convcp.models.modern import MODERN
from convcp.training.pretraining import STACK_FILE
from convcp.training.settings import Job
from convcp.training.storage import ATTACHED, Notes, attached_stack, read_arrays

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


def _stack_in_output_folder(arguments: Namespace) -> Path | None:
    """What pretrain left there for the same model."""
    path = arguments.out / STACK_FILE
    if not path.exists() or arguments.model not in (None, read_arrays(path)[1].get("model")):
        return None
    if not arguments.quiet:
        print(f"Using the stack {path}.")
    return path


def read_notes(arguments: Namespace) -> Notes:
    """What -F says, or else -W. A read-out that holds its stack becomes the default of -W."""
    notes: Notes = {}
    readout = getattr(arguments, "readout", None)
    if arguments.command == "finetune" and not (
        arguments.weights or readout or arguments.untrained
    ):
        arguments.weights = _stack_in_output_folder(arguments)
    for path in filter(None, (arguments.weights, readout)):
        own = read_arrays(path)[1]
        if "estimator" in own:
            raise InputError(f"{path} is a saved estimator; use it with convcp predict, or Python")
        notes |= own
    is_unnamed = arguments.weights is None and not getattr(arguments, "untrained", False)
    if is_unnamed and attached_stack(notes):
        arguments.weights = readout
    return notes


def choose_model(arguments: Namespace, notes: Notes, picture: Shape | None = None) -> Model | None:
    """None if the network is still to follow from the `picture`."""
    name, folder = arguments.model, arguments.model_folder
    hidden = arguments.hidden or notes.get("hidden") or HIDDEN_UNITS
    if "network" in notes and folder is None:  # it holds, whatever today's network of that name is
        network = network_from_dict(notes["network"])
        if name in (None, network.name, re.split("_pruned|/", network.name)[0]):
            return described_model(network)
    if name is None:
        if notes.get("from_model_file"):  # a weight file must not choose what code is run
            raise InputError(
                f"the weights are for the model file {notes['model']}.py; give it to -M"
            )
        if (name := notes.get("model")) is None or name.endswith(".py") or folder is not None:
            raise InputError(f"no weight file says which network to use; give -M, such as {MODERN}")
    if name == MODERN and folder is None and picture is None:
        return None
    return load_model(name, folder, hidden, picture)


def reading_of(arguments: Namespace, notes: Notes) -> Reading:
    reading = Reading(arguments.size, None, arguments.channel_axis)
    if "picture" not in notes:
        return reading
    channels, height, width = notes["picture"]
    low, high = notes["value_range"]
    return Reading(reading.size or (height, width), channels, reading.channel_axis, (low, high))


def _with_model_classes(data: Dataset, notes: Notes, readout: Path) -> Dataset:
    data.require_labels()
    if list(data.picture_shape) != notes["picture"]:
        raise InputError(
            f"{data.name} has samples of shape {data.picture_shape}, but {readout} was trained on "
            f"{tuple(notes['picture'])}; give samples of that shape"
        )
    unknown = [name for name in data.classes if name not in notes["classes"]]
    if unknown and not notes["selected"]:
        raise InputError(
            f"{data.name} has the class {unknown[0]!r}, which {readout} was not trained on; "
            f"its classes are {', '.join(notes['classes'][:20])}"
        )
    if list(data.classes) != notes["classes"]:
        data = data.with_classes(notes["classes"])
    return replace(data, is_selection=notes["selected"])


def _is_picture_folder(spec: str) -> bool:
    path = Path(spec).expanduser()
    return bool(spec) and spec not in DATASET_NAMES and path.is_dir() and not holds_arrays(path)


def is_streamed(arguments: Namespace, notes: Notes, model: Model | None, spec: str | None) -> bool:
    """Weights keep the way that their pictures were prepared. `spec` is the training data."""
    if notes.get("streamed"):
        refuse_unused(arguments, ["size"], "on weights that were trained on streamed pictures")
        return True
    if "picture" in notes:
        reason = "on weights that were not trained on streamed pictures"
    elif any(getattr(arguments, flag) for flag in _ASKING_TO_STREAM):
        refuse_unused(arguments, ["size"], "on streamed pictures")
        return True
    elif model and model.name == STREAMED_NETWORK and model.network and not arguments.size:
        if spec is not None and _is_picture_folder(spec):
            return True
        if spec is not None and spec not in DATASET_NAMES and not Path(spec).expanduser().exists():
            return False  # loading names the wrong path
        reason = "on arrays, only on picture files"
    else:
        reason = "without --stream"
    refuse_unused(arguments, STREAMING_FLAGS, reason)
    return False


def streaming_of(arguments: Namespace, notes: Notes) -> Streaming:
    mean = notes.get(ATTACHED, {}).get("mean")
    if arguments.mean is not None:
        given = read_mean(arguments.mean)
        if mean is not None and not np.array_equal(given, mean):
            raise InputError(f"the weights have another mean than {arguments.mean}; leave out -m")
        mean = given
    lists = arguments.train_list or (), arguments.test_list or ()
    return Streaming(
        *lists, mean, arguments.out, arguments.workers, arguments.skip_unreadable, arguments.quiet
    )


def _streamed(arguments: Namespace, notes: Notes) -> Loader:
    refuse_unused(arguments, ["targets"], "on streamed pictures")
    streaming = streaming_of(arguments, notes)
    if not (streaming.train_list or streaming.test_list or _is_picture_folder(arguments.data)):
        raise InputError(
            f"pictures are streamed from their files, and {arguments.data} is no folder of those; "
            "give -D one"
        )
    to_train = arguments.command != "evaluate" or streaming.mean is None
    parts = find_pictures(Path(arguments.data).expanduser(), streaming, to_train)
    return lambda hold: streamed_dataset(name_of(arguments.data), parts, streaming, hold)


def _in_memory(arguments: Namespace, notes: Notes) -> Loader:
    reading = reading_of(arguments, notes)
    found = find_data(arguments.data, reading, arguments.targets)
    refuse_size_of_arrays(arguments, None if isinstance(found, Dataset) else found[TRAIN].files)
    if isinstance(found, Dataset):
        return lambda hold: found
    return lambda hold: own_dataset(name_of(arguments.data), found, reading, hold)


def _load_data(arguments: Namespace, notes: Notes, model: Model | None) -> Dataset:
    labels = None if arguments.labels is None else read_labels(arguments.labels)
    streamed = is_streamed(arguments, notes, model, arguments.data)
    loader = (_streamed if streamed else _in_memory)(arguments, notes)

    def load(hold_some_out: bool) -> Dataset:
        data = loader(hold_some_out).subset(labels=labels)
        has_classes = "classes" in notes and getattr(arguments, "readout", None)
        return _with_model_classes(data, notes, arguments.readout) if has_classes else data

    if arguments.command != "evaluate" or "picture" not in notes:
        data = load(hold_some_out=True)
    else:  # new data is scored whole, but the training data only on what was held out of it
        data = load(hold_some_out=False)
        if notes.get("whole") and notes["whole"] == data.whole:
            data = load(hold_some_out=True)

    mean = notes.get(ATTACHED, {}).get("mean")
    if mean is not None and mean.shape == data.picture_shape:
        data = replace(data, mean=mean)
    return data.subset(arguments.samples)


def job_on(data: Dataset, arguments: Namespace, notes: Notes, model: Model | None) -> Job:
    model = model or choose_model(arguments, notes, data.picture_shape)
    assert model is not None
    winner_ratio = notes.get("winner_ratio", 0.0) if arguments.wr is None else arguments.wr
    return Job(
        model, data, arguments.batch, winner_ratio, arguments.seed, arguments.backend, arguments.gpu
    )


def job_of(arguments: Namespace) -> Job:
    notes = read_notes(arguments)
    model = choose_model(arguments, notes)  # a wrong name is reported before any data is read
    return job_on(_load_data(arguments, notes, model), arguments, notes, model)
