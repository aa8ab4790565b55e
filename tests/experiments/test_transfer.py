import re
from dataclasses import replace

import numpy as np
import pytest

from convcp.training.storage import fingerprint
from convcp.training.trained import Trained
from experiments import poster_transfer, trained
from experiments.framework.catalogue import SECTIONS
from experiments.framework.claims import poster, verdicts
from experiments.framework.results import Results, Row


def test_each_read_out_gets_the_filters_that_its_row_names(reproduce, small_panels, monkeypatch):
    learned_on, pretrain = {}, trained.pretrain

    def watched(job, schedule, output, *more, **options):
        pretrain(job, schedule, output, *more, **options)
        learned_on[fingerprint(Trained.load(output.folder).weights)] = int(job.data.classes[0])

    def finetune(job, schedule, output, stack, **options):
        source = learned_on[fingerprint(Trained.load(stack).weights)] if stack else 9
        return {"test_error": 10 * int(job.data.classes[0]) + source}

    monkeypatch.setattr(trained, "pretrain", watched)
    monkeypatch.setattr(trained, "finetune", finetune)
    setups = {"MNIST": replace(small_panels.sweep, competitive=2)}
    results, figures = reproduce("poster_transfer", setups=setups)
    found = {(row["method"], row["metric"]): row["measured"] for row in results["rows"]}
    for task, expected in zip(poster.TASK_ERRORS, ([0, 5, 9], [55, 50, 59]), strict=True):
        assert [found[method, task] for method in poster_transfer.COLOURS] == expected
    (finding,) = results["findings"]  # the means over both tasks are 27.5, 27.5 and 34
    assert re.findall(r"(\d+) %", finding["text"]) == ["100", "44", "225"]
    (figure,) = figures.values()
    assert [bar.get_height() for bar in figure.axes[0].patches] == [0, 55, 5, 50, 9, 59]


@pytest.mark.parametrize(
    ("on_cifar", "expected"),
    [
        ([30, 30.9, 40], "reproduced"),
        ([30, 29, 40], "reproduced"),
        ([30, 31.1, 40], "not reproduced"),
        ([41, 41, 40], "not reproduced"),  # filters that help no task
    ],
)
def test_filters_are_independent_if_they_keep_nine_tenths_of_the_gain(on_cifar, expected):
    rows = [
        Row(method=method, dataset=dataset, metric=task, scale="laptop", measured=error + shift)
        for dataset, errors in (("MNIST", [1, 1, 3]), ("CIFAR-10", on_cifar))
        for method, error in zip(poster_transfer.COLOURS, errors, strict=True)
        for task, shift in zip(poster.TASK_ERRORS, np.array([-0.5, 0.5]), strict=True)
    ]
    assert (
        verdicts(SECTIONS[0], [Results("poster_transfer", "", rows=rows)])[-1].outcome == expected
    )
