import json

import numpy as np
import pytest

from convcp.datasets import load_dataset
from convcp.training import layerwise
from experiments import study_other_data as study
from experiments.__main__ import main
from experiments.framework import context
from experiments.studies import motion
from experiments.studies.comparing import LEARNED, UNTRAINED


@pytest.fixture
def run_study(tmp_path, monkeypatch):
    """At the laptop scale, but tiny, and with none of the optional packages."""
    monkeypatch.setenv("CONVCP_DATA", str(tmp_path))
    monkeypatch.setattr(study, "find_spec", lambda name: None)
    monkeypatch.setattr(study, "RUNS", 2)
    monkeypatch.setattr(layerwise, "SAMPLE_PATCHES", 2000)
    for count in ("LABELLED_CLIPS", "TEST_CLIPS", "REAL_CLIPS"):
        monkeypatch.setattr(study, count, 24)
    for method, options in study.OPTIONS.items():
        monkeypatch.setitem(study.OPTIONS, method, {"iterations": 2, "n_filters": 16} | options)
    monkeypatch.setattr(context, "FIGURE_DPI", 30)

    def run():
        assert not main(["study_other_data", "--scale", "laptop", "--out", str(tmp_path)])
        results = json.loads((tmp_path / "study_other_data.json").read_text())
        rows = {(row["method"], row["dataset"]): row for row in results["rows"]}
        return rows, results["findings"][0]["text"]

    return run


def test_what_is_missing_is_named_with_its_remedy_and_the_rest_runs(run_study, tmp_path):
    rows, verdict = run_study()
    assert ".[studies]" in rows[LEARNED, "GunPoint"]["reason"]
    assert ".[studies]" in rows[study.FROM_CLIP, study.MOTION]["reason"]
    assert str(tmp_path) in rows[LEARNED, study.BREAST]["reason"]
    assert rows[LEARNED, study.MOTION]["measured"] < rows[study.NEAREST, study.MOTION]["measured"]
    assert "of 1 data sets" in verdict and "MiniRocket" not in verdict


def test_a_medmnist_file_is_scored_on_its_test_part(run_study, tmp_path):
    digits = load_dataset("mnist-sample").subset(20, labels=[0, 1])
    pictures, labels = digits.x_train[:, 0], digits.t_train[:, None].astype(np.uint8)
    parts = {"train": labels, "val": labels, "test": 1 - labels}
    arrays = {f"{part}_labels": each for part, each in parts.items()}
    np.savez(tmp_path / study.BREAST_FILE, **arrays, **{f"{p}_images": pictures for p in parts})
    errors = study._breast([0])
    assert errors[study.NEAREST] == [100] and errors[LEARNED][0] > 80


def test_the_verdict_counts_the_data_sets_on_which_both_rivals_are_beaten():
    won = {LEARNED: [1, 1.1, 1.2], UNTRAINED: [5, 5, 5], study.NEAREST: [9]}
    half = won | {UNTRAINED: [1, 1, 1], study.MINIROCKET: [0, 0, 0]}
    assert study.verdict({"a": won}).startswith("Yes")
    assert study.verdict({"b": half}).startswith("No")
    assert study.verdict({"a": won, "b": half}) == (
        "Partly: learned filters clearly beat both nearest neighbour and untrained filters on 1 of "
        "2 data sets (the former on 2, the latter on 1), and MiniRocket on 0 of 1."
    )


def test_a_digit_drifts_as_its_label_says(monkeypatch):
    monkeypatch.setattr(motion, "NOISE", 0)
    dot = np.zeros((1, 9, 7), np.uint8)
    dot[0, 0, 0] = 255
    clips, labels = motion.moving_digits(dot, 16, np.random.default_rng(0))
    places = np.argwhere(clips)[:, 2:].reshape(16, motion.FRAMES, 2)
    steps = (np.diff(places, axis=1) + 1) % (9, 7) - 1
    assert (steps == np.array(motion.DIRECTIONS)[labels, None]).all()
    assert np.bincount(labels).tolist() == [2] * 8


def test_clips_are_unbroken_pieces_of_the_video():
    video = np.arange(10 * 20 * 30).reshape(10, 20, 30)
    clips = motion.cut_clips(video, (3, 4, 5), 50, np.random.default_rng(0))
    assert (clips - clips[:, :1, :1, :1] == video[:3, :4, :5]).all()
    assert len(np.unique(clips[:, 0, 0, 0])) > 40
