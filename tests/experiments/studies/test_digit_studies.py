"""Each study on MNIST from end to end, at a size that takes a few seconds.

Comments give the mean and standard deviation over six first seeds. Guessing errs by 90 %.
"""

from dataclasses import replace

import numpy as np
import pytest

from convcp.datasets import load_dataset
from convcp.models.model import load_model
from convcp.models.networks import NETWORKS
from convcp.training import converged
from convcp.training.settings import Job
from convcp.training.trained import Trained
from experiments import study_few_labels, study_pruning, study_robustness
from experiments.framework import ERROR, Context
from experiments.studies import digits
from experiments.studies.comparing import BACKPROPAGATION, LEARNED, UNTRAINED


@pytest.fixture(scope="module")
def size(few_digits):
    # One competitive iteration: five can leave the filters at chance, and many take too long.
    return digits.Size(few_digits(120, 100), "tiny", None, 1, (6, 6))


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")  # shared, as the studies share their stacks


@pytest.fixture
def run_study(reproduce, out, size, seed, monkeypatch):
    # The converged read-out has no argument that shortens it.
    monkeypatch.setattr(converged, "MOST_ITERATIONS", 5)
    monkeypatch.setattr(converged, "PATIENCE", 0)

    def run(name, **plan):
        results, figures = reproduce(name, out=out, size=size, **plan)
        (finding,) = results["findings"]
        assert finding["text"].split(":")[0] in ("Yes", "Partly", "No")
        figures[""].draw_without_rendering()
        assert all(row["seeds"] == [seed, seed + 1, seed + 2] for row in results["rows"])
        assert UNTRAINED in {row["method"] for row in results["rows"]}
        return {(r["method"], r["dataset"], r["metric"]): r["measured"] for r in results["rows"]}

    return run


def test_filter_count(run_study):
    rows = run_study("study_filter_count")
    narrow, wide = (
        np.mean([rows[method, width, ERROR] for method in (LEARNED, UNTRAINED)])
        for width in ("36 filters", "144 filters")
    )
    assert wide < narrow  # by 13.2 ± 4.0
    assert rows[LEARNED, "144 filters", ERROR] < 70  # 47.2 ± 5.3


def test_few_labels(run_study):
    rows = run_study("study_few_labels", plan=study_few_labels.Plan((20, 120), tuning=1))
    for method in (LEARNED, study_few_labels.TUNED):
        assert rows[method, "120 labels", ERROR] < rows[method, "20 labels", ERROR]  # by 18 ± 6
    assert rows[BACKPROPAGATION, "120 labels", ERROR] < 80  # 62.9 ± 3.7


def test_pruning(run_study, out):
    rows = run_study("study_pruning", plan=replace(study_pruning.PLANS["quick"], timed_digits=100))
    assert 25 < rows[LEARNED, "32 kept", study_pruning.SIZE] < 40  # 31.3 for every seed
    assert rows[LEARNED, "32 kept", ERROR] < 70  # 47.4 ± 5.1
    kept = {file.name for file in (out / "study_pruning_quick").iterdir()}
    assert kept == {"model_fin.h5", "model_fin_bp_ft.h5"}


def test_robustness_and_that_a_second_run_attacks_nothing(run_study, out):
    def written():
        return {file: file.stat().st_mtime_ns for file in out.glob("work/study_robustness-*.json")}

    plan = study_robustness.Plan((0, 0.1), {"Noise": 100, "Transfer": 10, "Search": 10}, 5)
    rows = run_study("study_robustness", plan=plan)
    # By 28.3 ± 8.6.
    assert rows[LEARNED, "Search, ε = 0.1", ERROR] > rows[LEARNED, "Search, ε = 0", ERROR]

    before = written()
    assert run_study("study_robustness", plan=plan) == rows
    assert before and written() == before


def test_a_readouts_file_is_the_classifier_that_training_scored(run_study, out, size, seed):
    trainer = digits.Trainer(Context("study_robustness", out), size)
    job = trainer.competitive_job(NETWORKS["mnist_cp"], seed)
    baseline = trainer.baseline(trainer.baseline_job(seed))
    for each in (trainer.competitive(job, True), trainer.competitive(job, False), baseline):
        guesses = Trained.load(each.readout).scores(job.data.x_test).argmax(axis=1)
        assert 100 * np.mean(guesses != job.data.t_test) == pytest.approx(each.error)


def test_topography(run_study):
    rows = run_study("study_topography")
    untrained = rows[UNTRAINED, "MNIST", "neighbour distance"]
    # By 0.0039 ± 0.0004, over five first seeds.
    assert rows["Learned on a grid", "MNIST", "neighbour distance"] < untrained
    assert untrained == pytest.approx(1, abs=0.05)  # 0.999 ± 0.005


def test_few_labels_are_balanced_follow_the_seed_and_keep_their_pictures(size):
    sample = load_dataset(size.data)
    jobs = [Job(load_model("mnist_cp"), sample, seed=seed) for seed in (0, 1)]
    first, second = (digits.with_labels(job, 30).data for job in jobs)
    assert np.bincount(first.t_train).tolist() == [3] * 10
    assert not np.array_equal(first.x_train, second.x_train)
    label_of = dict(zip(map(bytes, sample.x_train), sample.t_train, strict=True))
    assert [label_of[bytes(picture)] for picture in first.x_train] == first.t_train.tolist()
