from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from convcp.models.networks import NETWORKS
from convcp.training.batches import TrainingBatches
from convcp.training.learner import Course, compete
from convcp.training.runs import Loop
from convcp.training.sampling import Stream
from convcp.training.trained import Trained
from experiments import poster_networks, poster_winner_ratio, setups
from experiments.framework import Context
from experiments.panels.filters import Filters


def test_the_panels_share_their_runs_and_name_their_data(reproduce, tmp_path, small_panels):
    titles = []

    def run(name):
        results, figures = reproduce(name, panels=small_panels)
        for figure in figures.values():
            titles.append(" ".join([figure.get_suptitle(), *(a.get_title() for a in figure.axes)]))
        return results | {"figures": set(figures)}

    singly = ["poster_learning_curves", "poster_filters", "poster_winner_ratio"]
    curves, filters, ratios = map(run, singly)
    runs = {path: path.stat().st_mtime_ns for path in tmp_path.glob("work/*/*.json")}
    run("poster_panels")

    assert runs == {path: path.stat().st_mtime_ns for path in tmp_path.glob("work/*/*.json")}
    assert all("MNIST sample" in title for title in titles)
    assert all(f"({letter})" in titles[-1] for letter in "abcdef")
    assert {row["method"] for row in curves["rows"]} == {"Ours", "Baseline", "Untrained filters"}
    assert {*"bcef", "pixels"} <= filters["figures"]
    assert len({row["method"] for row in ratios["rows"]}) == 5
    assert len({row["measured"] for row in ratios["rows"]}) > 4
    assert not any(row["comparable"] for each in (curves, filters, ratios) for row in each["rows"])


def test_a_shortened_run_on_cifar10_says_what_it_lacks():
    narrower, briefer = (
        "lenet_cp_256 in place of lenet_cp",
        "25,000 of 100,000 competitive iterations",
    )
    laptop = setups.PANELS["laptop"]
    assert laptop.sweep.shortening == f"Shortened: {narrower}, and {briefer}."
    assert laptop.sweep.untrained().shortening == f"Shortened: {narrower}."
    assert laptop.wide.shortening == f"Shortened: {briefer}."
    assert not any(each.shortening for each in (laptop.full, laptop.full.untrained(), setups.MNIST))


@pytest.mark.parametrize("zero", [1, 9])
def test_ratio_0_is_set_beside_the_best_of_the_others(zero):
    text = poster_winner_ratio.ranking({0.0: [zero], 0.05: [2, 8], 0.1: [3, 5]})
    assert text.endswith(f"error of {zero}.00 %, and the best of the others, 0.1, has 4.00 %.")


@pytest.mark.parametrize("backend", ["kernels", "graph"])
def test_filters_that_ever_won_are_those_that_the_rule_counted(tmp_path, backend, seed):
    setup = replace(setups.SAMPLE, network=NETWORKS["mnist_cp"].without_conscience())
    job = replace(setup.job(Context("poster_filters", tmp_path), seed), backend=backend)
    counts = []
    # A process that is alone, and listens to what it would share with others.
    listener = SimpleNamespace(
        share=lambda rows: rows,
        join=lambda sums, wins: counts.append((sums.size, np.ravel(wins) > 0)),
    )
    batches = TrainingBatches(job.samples(), 1, seed, Stream.PRETRAINING, listener)
    course = Course(batches, 6, 0.01, "random")
    compete(
        learner := Trained.start(job, None).learner(job.compute, course.optimizer), course, Loop()
    )

    largest = max(size for size, _ in counts)  # conv2's
    won = np.any([won for size, won in counts if size == largest], axis=0)
    filters = Filters(setup, job, learner.weights(), pictures=10)
    assert 0 < won.mean() < 1
    assert filters.ever_won("conv2") == 100 * won.mean()
    assert filters.left_start("conv2") == 0
    assert not any(learner.weights()[f"{layer}/b"].any() for layer in setup.network.dampings())


def test_the_diagram_follows_the_descriptions():
    texts = [text.get_text() for text in poster_networks.diagram().axes[0].texts]
    assert sum("filters" in text for text in texts) == 3 + 3 + 9
    assert "conv3: 1,024 filters\n5×5" in texts  # the last stage has no activation
    assert sum("2048×5×5" in text for text in texts) == 2
