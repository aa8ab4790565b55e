"""`convcp fit` and `convcp predict`: the short way from a user's data to predictions."""

import csv
import hashlib
import io
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from convcp import jobs
from convcp.datasets import Dataset, load_dataset, load_streamed
from convcp.datasets.decoding import Decoder, PictureFiles
from convcp.datasets.folders import picture_files, picture_names
from convcp.datasets.layout import Layout
from convcp.datasets.loading import DATASET_NAMES, as_parts, find_data, name_of
from convcp.datasets.own import Reading, conformed, held_out_remark, layout_of, on_byte_scale
from convcp.datasets.paths import Paths
from convcp.datasets.pictures import read_pictures
from convcp.datasets.samples import (
    NO_LABELS,
    TEST,
    TRAIN,
    Parts,
    Samples,
    class_names,
    hold_out,
    numbered_classes,
    scored_part,
)
from convcp.datasets.streamed import StreamedDataset
from convcp.errors import InputError
from convcp.estimators import CompetitiveClassifier, CompetitiveFeatures
from convcp.estimators.samples import Source
from convcp.files import write_atomically
from convcp.training import finetuning, layerwise_runs
from convcp.training.backends import require_stack
from convcp.training.runs import Output, Run
from convcp.training.storage import ATTACHED, Notes, read_arrays

MODEL_FILE = "model.h5"
PREDICTIONS_FILE = "predictions.csv"

Labelled = tuple[Source, np.ndarray | None]
NamedScores = Iterable[tuple[object, np.ndarray]]  # each sample's name, and its classes' scores


def _reading_for(layout: Layout) -> Reading:
    channels, _, height, width = layout.clip
    return Reading((height, width), channels)


def _digest(sources: Sequence[Source], labels: Sequence[np.ndarray | None]) -> str:
    digest = hashlib.sha256()
    for source in sources:
        digest.update(repr(source.shape).encode())
        for chunk in source.chunks():
            digest.update(chunk.tobytes())
    digest.update(repr([y if y is None else y.tolist() for y in labels]).encode())
    return digest.hexdigest()[:16]


def _divided(
    parts: Parts, layout: Layout, name: str, output: Output
) -> tuple[Labelled, Labelled | None]:
    """What to train on, and what to score. Rows of a mapped array are not copied."""
    train, test = parts[TRAIN], scored_part(parts)
    whole, y = Source(train.x, train.source), train.y
    if train.unlabelled_because != NO_LABELS:
        raise InputError(f"{train.source} {train.unlabelled_because}")
    if y is None:
        output.say(f"{train.source} has no labels, so only the filters are learned.")
    elif test is not None:
        numbered_classes(test, class_names(y))  # refuses classes that can't be learned
        return (whole, y), (Source(conformed(test, layout), test.source), test.labels())
    elif (held := hold_out(y)).any():
        output.say(held_out_remark(name, held))
        X, X_test = (Source(train.x, train.source, np.flatnonzero(rows)) for rows in (~held, held))
        return (X, y[~held]), (X_test, y[held])
    return (whole, y), None


def _refuse_class_folder(unlabelled: Samples, train: Samples) -> None:
    if unlabelled.files and train.files and train.y is not None:
        folder = Path(unlabelled.source).expanduser().resolve()
        if folder.parent == Path(train.source).resolve() and folder.is_dir():
            raise InputError(
                f"{unlabelled.source} lies in {train.source}, where it is a class; move it out"
            )


def fit(arguments: Namespace) -> None:
    """Without labels, only the features are learned."""
    name = name_of(arguments.data)
    output = Output(arguments.out, arguments.overwrite, arguments.quiet, redo=arguments.overwrite)
    parts = as_parts(find_data(arguments.data, Reading(arguments.size), arguments.targets))
    jobs.refuse_size_of_arrays(arguments, parts[TRAIN].files)
    layout = layout_of(parts[TRAIN], arguments.channel_axis)
    (X, y), scored = _divided(parts, layout, name, output)
    X_test, y_test = scored or (None, None)
    more = None
    if arguments.unlabelled is not None:
        samples = _samples_in([arguments.unlabelled], layout, TRAIN)
        _refuse_class_folder(samples, parts[TRAIN])
        more = Source(conformed(samples, layout), samples.source)

    flags = ("network", "n_filters", "iterations", "start", "frames", "random_state")
    given = {flag: value for flag in flags if (value := getattr(arguments, flag)) is not None}
    kind: Any = CompetitiveFeatures if y is None else CompetitiveClassifier
    model = kind(channel_axis=layout.channel_axis, verbose=not arguments.quiet, **given)
    data = _digest([source for source in (X, X_test, more) if source is not None], [y, y_test])
    settings = {"command": "fit", "data": data, **model.get_params(), "verbose": None}

    with Run(output, finetuning.RESULT_FILE, settings, [MODEL_FILE]) as run:
        if not (record := run.finished):
            output.say(f"Fitting {model.network} on {len(X):,} samples of {name} ({layout.kind}).")
            if y is not None:  # a folder that was not meant as a class shows here
                names = class_names(y)
                listed = ", ".join(map(repr, names[:20])) + ", …" * (len(names) > 20)
                output.say(f"There are {len(names):,} classes: {listed}")
            model.fit(X, y, X_unlabeled=more)
            results: dict[str, Any] = {"model": model.network, "dataset": name}
            if X_test is not None and y_test is not None:
                wrong = model.predict(X_test).astype(str) != y_test.astype(str)
                results |= {"test_error": 100 * wrong.mean(), "test_samples": len(wrong)}
            model.set_params(verbose=False)
            record = run.finish(lambda: model.save(output.folder / MODEL_FILE), results)
    if "test_error" in record:
        print(f"Test error {record['test_error']:.2f} % on {record['test_samples']:,} samples")
    print(f"The {'stack' if y is None else 'classifier'} is in {output.folder / MODEL_FILE}")


def _samples_in(specs: Sequence[str], layout: Layout, part: str) -> Samples:
    """Every picture in and below the paths; or of arrays, `part` if they have it."""
    reading, paths = _reading_for(layout), [Path(spec).expanduser() for spec in specs]
    found = [
        [] if spec in DATASET_NAMES or not spec else picture_files(path)
        for spec, path in zip(specs, paths, strict=True)
    ]
    if all(found):
        if layout.kind != "pictures":
            raise InputError(f"the model takes {layout.kind}, not picture files; give an .npy")
        assert reading.size is not None
        files = [file for some in found for file in some]
        x = read_pictures(files, reading.size, reading.channels)
        return Samples(x, None, specs[0], True, files)
    if len(specs) > 1:
        raise InputError(
            f"{specs[found.index([])]} holds no pictures; give -D several pictures or folders of "
            "them, or one file of arrays"
        )
    parts = as_parts(find_data(specs[0], reading))
    return parts.get(part, parts[TRAIN])


def _model_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    found = [path / n for n in (MODEL_FILE, finetuning.READOUT_FILE) if (path / n).exists()]
    if len(found) != 1:
        raise InputError(
            f"{path} holds {'both' if found else 'neither'} {MODEL_FILE} "
            f"{'and' if found else 'nor'} {finetuning.READOUT_FILE}; give -F one that fit or "
            "finetune wrote"
        )
    return found[0]


def _estimator_scores(arguments: Namespace) -> tuple[Sequence[Any], NamedScores]:
    flags = ("model", "model_folder", "weights", "trained_on", "wr", "hidden", "backend")
    jobs.refuse_unused(arguments, (*flags, *jobs.STREAMING_FLAGS), "on a saved estimator")
    if arguments.gpu >= 0:
        raise InputError("a saved estimator runs on the CPU; leave out -g")
    model = CompetitiveClassifier.load(arguments.readout).set_params(verbose=not arguments.quiet)
    layout, (low, high, _) = model.preprocessing_.layout, model.preprocessing_.values
    samples = _samples_in(arguments.data, layout, TEST)
    if samples.files and (low < 0 or high > 255) and 0 <= samples.x.min() <= samples.x.max() <= 255:
        raise InputError(
            f"{arguments.readout} was fitted on values from {low:g} to {high:g}, and picture files "
            "are read as 0 to 255; give an .npy that is scaled as the training data was"
        )
    X = Source(conformed(samples, layout, arguments.channel_axis), samples.source)
    scores = model.class_scores(X)
    return model.classes_.tolist(), zip(samples.files or range(len(scores)), scores, strict=True)


def _notes_of_original(arguments: Namespace, notes: Notes) -> Notes:
    """What the original's read-out doesn't say follows from its training data."""
    if "picture" in read_arrays(arguments.readout)[1]:
        raise InputError(f"{arguments.readout} is a stack alone; give -F what finetune wrote")
    if arguments.trained_on is None:
        raise InputError(
            f"{arguments.readout} doesn't say how its pictures were prepared; "
            "name its training data with --trained-on"
        )
    old: Dataset
    if jobs.is_streamed(
        arguments, notes, jobs.choose_model(arguments, notes), arguments.trained_on
    ):
        old = load_streamed(arguments.trained_on, jobs.streaming_of(arguments, notes))
    else:
        old = load_dataset(arguments.trained_on)
    shape = {"picture": old.picture_shape, "value_range": old.value_range}
    return shape | {
        "streamed": old.is_streamed,
        "classes": old.classes,
        ATTACHED: {"mean": old.mean},
    }


def _new_in_memory(arguments: Namespace, notes: Notes) -> tuple[Dataset, Callable[[int], object]]:
    """The samples as a test part, and the name of each row."""
    picture, (low, high) = tuple(notes["picture"]), notes["value_range"]
    layout = Layout(picture, 1)
    samples = _samples_in(arguments.data, layout, TEST)
    x = conformed(samples, layout, arguments.channel_axis)
    x = on_byte_scale(x, samples.source, (low, high))[0]
    mean = notes.get(ATTACHED, {}).get("mean", np.zeros(picture, np.float32))
    t = np.zeros(len(x), np.int32)
    data = Dataset(samples.source, x[:1], t[:1], x, t, mean, tuple(notes["classes"]))
    return data, (samples.files or range(len(x))).__getitem__


def _new_streamed(arguments: Namespace, notes: Notes) -> tuple[Dataset, Callable[[int], object]]:
    def names() -> Iterator[str]:
        for spec in arguments.data:
            found = picture_names(Path(spec).expanduser())
            if not spec or (first := next(found, None)) is None:
                raise InputError(
                    f"{spec} holds no pictures, and {arguments.readout} takes picture files; "
                    "give -D pictures or folders of them"
                )
            yield first
            yield from found

    mean = jobs.streaming_of(arguments, notes).mean
    assert mean is not None
    paths = Paths.of(Path(), names())
    x = PictureFiles(paths, Decoder(arguments.workers, arguments.skip_unreadable))
    t = np.zeros(len(x), np.int32)
    data = StreamedDataset(arguments.data[0], x[:1], t[:1], x, t, mean, tuple(notes["classes"]))
    return data, paths.path


def _network_scores(arguments: Namespace) -> tuple[Sequence[Any], NamedScores]:
    notes = jobs.read_notes(arguments)
    if "classes" in notes:
        jobs.refuse_unused(arguments, ["trained_on"], "on a read-out that names its classes")
    else:
        notes |= _notes_of_original(arguments, notes)
    model = jobs.choose_model(arguments, notes, tuple(notes["picture"]))
    streamed = jobs.is_streamed(arguments, notes, model, None)
    data, name_of_row = (_new_streamed if streamed else _new_in_memory)(arguments, notes)
    job = jobs.job_on(data, arguments, notes, model)
    require_stack(job, arguments.weights)
    trained = job, Output(Path(), quiet=arguments.quiet), arguments.weights, arguments.readout

    def named() -> Iterator[tuple[object, np.ndarray]]:
        batches: Iterable[tuple[np.ndarray, Iterable[int]]]
        if job.model.is_layerwise:
            batches = [(layerwise_runs.test_scores(*trained), range(len(data.t_test)))]
        else:
            batches = finetuning.test_scores(*trained)
        for scores, rows in batches:
            yield from zip(map(name_of_row, rows), scores[:, : data.n_classes], strict=True)
        if isinstance(data, StreamedDataset) and (count := len(data.x_test.skipped)):
            print(f"Unreadable pictures were skipped: {count:,}", file=sys.stderr)

    return data.classes, named()


def _cell(value: object) -> str:
    """As text that a spreadsheet doesn't take for a formula."""
    text = str(value).encode(errors="backslashreplace").decode()
    is_formula = re.match(r"\s*[=+\-@]", text) and not re.fullmatch(r"[+-][0-9.]+", text)
    return f"'{text}" if is_formula else text


def predict(arguments: Namespace) -> None:
    arguments.readout = _model_file(arguments.readout)
    path = arguments.out and arguments.out / PREDICTIONS_FILE
    if path and path.exists() and not arguments.overwrite:
        raise InputError(f"{path} exists; choose another -O, or add --overwrite")
    is_estimator = "estimator" in read_arrays(arguments.readout)[1]
    classes, scored = (_estimator_scores if is_estimator else _network_scores)(arguments)

    writer, count = csv.writer(table := io.StringIO(), lineterminator="\n"), 0
    writer.writerow(["sample", "class", "score"])
    for name, row in scored:
        if not np.isfinite(row).all():
            raise InputError(
                f"{arguments.data[0]} gives scores that are not finite; check its units"
            )
        writer.writerow([_cell(name), _cell(classes[int(row.argmax())]), f"{row.max():.4f}"])
        count += 1
    if path is None:
        sys.stdout.write(table.getvalue())
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, table.getvalue().encode())
        print(f"{count:,} predictions are in {path}")
