from dataclasses import replace
from itertools import pairwise

import numpy as np

from convcp.models.modern import modern_network
from convcp.models.networks import NETWORKS
from experiments import study_modern_recipe as study


def test_the_changes_lead_from_the_posters_network_to_the_modern_one():
    poster, picture = NETWORKS["lenet_cp_256"], (3, 32, 32)
    networks = list(study.changed_networks(poster, picture).values())
    assert networks[0].stages == poster.stages
    assert networks[-1] == modern_network(picture, filters=512)
    assert all(before.stages != after.stages for before, after in pairwise(networks))


def test_only_the_final_row_sees_the_test_set(reproduce, few_digits, few_patches):
    spoiled = few_digits(140, 60, test_labels=lambda labels: (labels + 1) % 10)
    schedule = {"poster_iterations": 5, "iterations": 1, "final_iterations": 1}
    short = replace(study.QUICK, data=spoiled, trained=80, held=60, filters=32, **schedule)

    results, figures = reproduce("study_modern_recipe", quick=short)

    errors = {r["method"]: r["measured"] for r in results["rows"] if r["dataset"] == "MNIST"}
    assert list(errors) == [*study.HELD_ROWS, study.FINAL]
    assert errors[study.FINAL] > 90  # 99.0 ± 0.9 over five seeds
    assert errors[study.WIDE] < 30  # 20.0 ± 1.2
    assert np.median(list(errors.values())) < 50  # 25.7 ± 3.6
    assert len(results["findings"]) == 1
    figures["steps"].draw_without_rendering()
