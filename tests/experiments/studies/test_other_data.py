import sys

import numpy as np
import pytest

from convcp.datasets import load_dataset
from experiments import study_other_data as study
from experiments.studies import motion
from experiments.studies.comparing import LEARNED, UNTRAINED

TINY = study.Plan(2, 24, 24, 24, options={"iterations": 2, "n_filters": 16})


@pytest.fixture
def data_folder(tmp_path, monkeypatch, few_patches):
    monkeypatch.setenv("CONVCP_DATA", str(tmp_path))
    return tmp_path


def test_what_is_missing_is_named_with_its_remedy_and_the_rest_runs(
    reproduce, data_folder, monkeypatch
):
    for package in ("av", "sktime", "skvideo"):
        monkeypatch.setitem(sys.modules, package, None)  # as if it weren't installed
    results, figures = reproduce("study_other_data", scale="laptop", plan=TINY)
    for figure in figures.values():
        figure.draw_without_rendering()
    rows = {(row["method"], row["dataset"]): row for row in results["rows"]}
    verdict = results["findings"][0]["text"]
    assert ".[studies]" in rows[LEARNED, "GunPoint"]["reason"]
    assert ".[studies]" in rows[study.FROM_CLIP, study.MOTION]["reason"]
    assert str(data_folder) in rows[LEARNED, study.BREAST]["reason"]
    # 58.3 ± 7.8 against 82.5 ± 6.2, over five first seeds, where the least lead was 16.7.
    assert rows[LEARNED, study.MOTION]["measured"] < rows[study.NEAREST, study.MOTION]["measured"]
    assert "of 1 data sets" in verdict and "MiniRocket" not in verdict


def test_a_medmnist_file_is_scored_on_its_test_part(data_folder, seed):
    digits = load_dataset("mnist-sample").subset(20, labels=[0, 1])
    pictures, labels = digits.x_train[:, 0], digits.t_train[:, None].astype(np.uint8)
    parts = {"train": labels, "val": labels, "test": 1 - labels}
    arrays = {f"{part}_labels": each for part, each in parts.items()}
    np.savez(data_folder / study.BREAST_FILE, **arrays, **{f"{p}_images": pictures for p in parts})
    errors = study.breast_errors([seed], TINY)
    assert errors[study.NEAREST] == [100] and errors[LEARNED][0] > 80  # 100 for six seeds


def test_the_verdict_counts_the_data_sets_on_which_both_rivals_are_beaten():
    won = {LEARNED: [1, 1.1, 1.2], UNTRAINED: [5, 5, 5], study.NEAREST: [9]}
    half = won | {UNTRAINED: [1, 1, 1], study.MINIROCKET: [0, 0, 0]}
    assert study.verdict({"a": won}).startswith("Yes")
    assert study.verdict({"b": half}).startswith("No")
    assert study.verdict({"a": won, "b": half}) == (
        "Partly: learned filters clearly beat both nearest neighbour and untrained filters on 1 of "
        "2 data sets (the former on 2, the latter on 1), and MiniRocket on 0 of 1."
    )


def test_a_digit_drifts_as_its_label_says():
    dot = np.zeros((1, 9, 7), np.uint8)
    dot[0, 0, 0] = 255
    clips, labels = motion.moving_digits(dot, 16, np.random.default_rng(0), noise=0)
    places = np.argwhere(clips)[:, 2:].reshape(16, motion.FRAMES, 2)
    steps = (np.diff(places, axis=1) + 1) % (9, 7) - 1
    assert (steps == np.array(motion.DIRECTIONS)[labels, None]).all()
    assert np.bincount(labels).tolist() == [2] * 8


def test_clips_are_unbroken_pieces_of_the_video():
    video = np.arange(10 * 20 * 30).reshape(10, 20, 30)
    clips = motion.cut_clips(video, (3, 4, 5), 50, np.random.default_rng(0))
    assert (clips - clips[:, :1, :1, :1] == video[:3, :4, :5]).all()
    assert len(np.unique(clips[:, 0, 0, 0])) > 40  # 49.7 ± 0.6 over 30 seeds
