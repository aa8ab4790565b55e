"""`convcp fit`: an estimator from a user's files, in one run."""

import hashlib
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from convcp.cli import jobs
from convcp.cli.predict import part_in
from convcp.datasets.layout import Layout
from convcp.datasets.loading import as_parts, find_data, name_of
from convcp.datasets.own import Division, conformed, layout_of
from convcp.datasets.parts import NO_LABELS, TRAIN, Part, class_names, numbered_classes, scored_part
from convcp.datasets.sources import Source
from convcp.errors import InputError
from convcp.estimators import CompetitiveClassifier, CompetitiveFeatures
from convcp.training.finetuning import RESULT_FILE
from convcp.training.runs import Run
from convcp.training.weight_files import MODEL_FILE

_PARAMETERS = ("network", "n_filters", "iterations", "start", "frames", "random_state")


def _digest(sources: Sequence[Source | None], labels: Sequence[np.ndarray | None]) -> str:
    digest = hashlib.sha256()
    for source in filter(None, sources):
        digest.update(repr(source.shape).encode())
        for chunk in source.chunks():
            digest.update(chunk.tobytes())
    digest.update(repr([y if y is None else y.tolist() for y in labels]).encode())
    return digest.hexdigest()[:16]


def _unlabelled(arguments: Namespace, train: Part, layout: Layout) -> Source | None:
    if arguments.unlabelled is None:
        return None
    more = part_in([arguments.unlabelled], layout, TRAIN)
    if more.files and train.files and train.y is not None:
        folder = Path(more.source).expanduser().resolve()
        if folder.parent == Path(train.source).resolve() and folder.is_dir():
            raise InputError(
                f"{more.source} lies in {train.source}, where it is a class; move it out"
            )
    return conformed(more, layout, replace(jobs.reading_of(arguments), channel_axis="auto"))


def fit(arguments: Namespace) -> None:
    """Without labels, only the features are learned. Rows of a mapped array are not copied."""
    name, output = name_of(arguments.data), jobs.output_of(arguments)
    reading = jobs.reading_of(arguments)
    parts = as_parts(find_data(arguments.data, reading, arguments.targets))
    train, test = parts[TRAIN], scored_part(parts)
    jobs.refuse_size_of_arrays(arguments, train.files)
    layout = layout_of(train, reading)
    if train.unlabelled_because != NO_LABELS:
        raise InputError(f"{train.source} {train.unlabelled_because}")

    everything = X = Source(train.x, train.source)
    y, X_test, y_test, whole = train.y, None, None, None
    if y is None:
        output.say(f"{train.source} has no labels, so only the filters are learned.")
    elif test is not None:
        numbered_classes(test, class_names(y))  # refuses classes that can't be learned
        X_test, y_test = conformed(test, layout, replace(reading, channel_axis="auto")), test.y
    elif len(y[(division := Division.of(name, parts)).scored]):
        output.say(str(division.remark))
        (trained, scored, _), whole = division, everything.digest()
        X, y, X_test, y_test = everything[trained], y[trained], everything[scored], y[scored]
    more = _unlabelled(arguments, train, layout)

    given = {flag: value for flag in _PARAMETERS if (value := getattr(arguments, flag)) is not None}
    kind: Any = CompetitiveFeatures if y is None else CompetitiveClassifier
    model = kind(channel_axis=layout.channel_axis, verbose=not arguments.quiet, **given)
    data = _digest([X, X_test, more], [y, y_test])
    settings = {"command": "fit", "data": data, **model.get_params(), "verbose": None}

    with Run(output, RESULT_FILE, settings, [MODEL_FILE]) as run:
        if not (record := run.finished):
            output.say(f"Fitting {model.network} on {len(X):,} samples of {name} ({layout.kind}).")
            if y is not None:  # a folder that was not meant as a class shows here
                names = class_names(y)
                listed = ", ".join(map(repr, names[:20])) + ", …" * (len(names) > 20)
                output.say(f"There are {len(names):,} classes: {listed}")
            model.fit_in(run, X, y, X_unlabeled=more)
            results: dict[str, Any] = {"model": model.network, "dataset": name}
            if X_test is not None and y_test is not None:
                wrong = model.predict(X_test).astype(str) != y_test.astype(str)
                results |= {"test_error": 100 * wrong.mean(), "test_samples": len(wrong)}
            model.set_params(verbose=False).stack_ = replace(model.stack_, whole=whole)
            record = run.finish(results, lambda: model.save(output.folder / MODEL_FILE))
    if "test_error" in record:
        print(f"Test error {record['test_error']:.2f} % on {record['test_samples']:,} samples")
    print(f"The {'stack' if y is None else 'classifier'} is in {output.folder / MODEL_FILE}")
