"""Each study on MNIST from end to end, at a size that takes a few seconds."""

import json
from dataclasses import replace

import numpy as np
import pytest

from convcp.datasets import load_dataset
from convcp.models.model import load_model
from convcp.models.networks import NETWORKS
from convcp.training import converged
from convcp.training.settings import Job
from experiments import study_few_labels, study_pruning, study_robustness, trained
from experiments.__main__ import main
from experiments.framework import context
from experiments.studies import attacks, digits
from experiments.studies.comparing import BACKPROPAGATION, ERROR, LEARNED, UNTRAINED


@pytest.fixture(scope="module")
def sample():
    data = load_dataset("mnist-sample").subset(120)
    return replace(data, x_test=data.x_test[:100], t_test=data.t_test[:100])


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")  # shared, as the studies share their stacks


@pytest.fixture
def run_study(out, sample, monkeypatch):
    monkeypatch.setattr(trained, "_dataset", lambda name: sample)
    monkeypatch.setitem(digits.SIZES, "quick", digits.Size("tiny", "tiny", None, 5, (6, 6)))
    monkeypatch.setattr(converged, "MOST_ITERATIONS", 5)
    monkeypatch.setattr(converged, "PATIENCE", 0)
    monkeypatch.setattr(context, "FIGURE_DPI", 30)

    def run(name):
        assert not main([name, "--out", str(out)])
        results = json.loads((out / f"{name}.json").read_text())
        (finding,) = results["findings"]
        assert finding["text"].split(":")[0] in ("Yes", "Partly", "No")
        assert (out / f"{name}_quick.png").exists()
        assert all(row["seeds"] == [0, 1, 2] for row in results["rows"])
        assert UNTRAINED in {row["method"] for row in results["rows"]}
        return {(r["method"], r["dataset"], r["metric"]): r["measured"] for r in results["rows"]}

    return run


def test_filter_count(run_study):
    rows = run_study("study_filter_count")
    assert rows[LEARNED, "144 filters", ERROR] < min(60, rows[LEARNED, "36 filters", ERROR])


def test_few_labels(run_study, monkeypatch):
    monkeypatch.setitem(study_few_labels.LABELS, "quick", (20, 120))
    monkeypatch.setitem(study_few_labels.TUNING_ITERATIONS, "quick", 1)
    rows = run_study("study_few_labels")
    for method in (LEARNED, study_few_labels.TUNED):
        assert rows[method, "120 labels", ERROR] < rows[method, "20 labels", ERROR]
    assert rows[BACKPROPAGATION, "120 labels", ERROR] < 80


def test_pruning(run_study, out, monkeypatch):
    monkeypatch.setattr(study_pruning, "TIMED_DIGITS", 100)
    rows = run_study("study_pruning")
    assert 25 < rows[LEARNED, "32 kept", study_pruning.SIZE] < 40
    assert rows[LEARNED, "32 kept", ERROR] < 70
    kept = {file.name for file in (out / "study_pruning_quick").iterdir()}
    assert kept == {"model_fin.h5", "model_fin_bp_ft.h5"}


def test_robustness_and_that_a_second_run_attacks_nothing(run_study, monkeypatch):
    counts = {"Noise": 100, "Transfer": 10, "Search": 10}
    monkeypatch.setitem(study_robustness.PLANS, "quick", study_robustness.Plan((0, 0.1), counts, 5))
    monkeypatch.setattr(attacks, "GRADIENT_STEPS", 2)
    rows = run_study("study_robustness")
    assert rows[LEARNED, "Search, ε = 0.1", ERROR] > rows[LEARNED, "Search, ε = 0", ERROR]

    monkeypatch.delattr(attacks, "search_squares")
    assert run_study("study_robustness") == rows


def test_a_scorer_is_the_classifier_that_training_scored(run_study, out):
    quick = context.Context("study_robustness", study_robustness.EXPERIMENT, out)
    job = digits.competitive_job(quick, NETWORKS["mnist_cp"], 0)
    baseline = digits.baseline(quick, digits.baseline_job(quick, 0))
    for each in (digits.competitive(quick, job, True), baseline):
        guesses = each.scorer()(job.data.x_test).argmax(axis=1)
        assert 100 * np.mean(guesses != job.data.t_test) == pytest.approx(each.error)


def test_topography(run_study):
    rows = run_study("study_topography")
    untrained = rows[UNTRAINED, "MNIST", "neighbour distance"]
    assert rows["Learned on a grid", "MNIST", "neighbour distance"] < untrained
    assert untrained == pytest.approx(1, abs=0.05)


def test_few_labels_are_balanced_follow_the_seed_and_keep_their_pictures(sample):
    jobs = [Job(load_model("mnist_cp"), sample, seed=seed) for seed in (0, 1)]
    first, second = (digits.with_labels(job, 30).data for job in jobs)
    assert np.bincount(first.t_train).tolist() == [3] * 10
    assert not np.array_equal(first.x_train, second.x_train)
    label_of = dict(zip(map(bytes, sample.x_train), sample.t_train, strict=True))
    assert [label_of[bytes(picture)] for picture in first.x_train] == first.t_train.tolist()
