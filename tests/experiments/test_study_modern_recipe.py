import json
from dataclasses import replace
from itertools import pairwise

import numpy as np

from convcp.models.modern import modern_network
from convcp.models.networks import NETWORKS
from experiments import study_modern_recipe as study
from experiments.__main__ import main


def test_the_changes_lead_from_the_posters_network_to_the_modern_one():
    poster, picture = NETWORKS["lenet_cp_256"], (3, 32, 32)
    networks = list(study.changed_networks(poster, picture).values())
    assert networks[0].stages == poster.stages
    assert networks[-1] == modern_network(picture, filters=512)
    assert all(before.stages != after.stages for before, after in pairwise(networks))


def test_only_the_final_row_sees_the_test_set(tmp_path, monkeypatch):
    short = replace(study.QUICK, trained=80, held=60, poster_iterations=5, iterations=1, filters=32)
    monkeypatch.setattr(study, "QUICK", short)
    monkeypatch.setattr("convcp.training.layerwise.SAMPLE_PATCHES", 1000)
    monkeypatch.setattr("convcp.training.layerwise.PATCHES", 256)
    monkeypatch.setattr("convcp.training.layerwise.ITERATIONS", 1)
    data = study._dataset("mnist-sample").subset(140)
    wrong = (data.t_test[:60] + 1) % 10
    spoiled = replace(data, x_test=data.x_test[:60], t_test=wrong)
    monkeypatch.setattr(study, "_dataset", lambda name: spoiled)

    assert not main(["study_modern_recipe", "--out", str(tmp_path)])

    results = json.loads((tmp_path / "study_modern_recipe.json").read_text())
    errors = {r["method"]: r["measured"] for r in results["rows"] if r["dataset"] == "MNIST"}
    assert list(errors) == [*study.HELD_ROWS, study.FINAL]
    assert errors[study.FINAL] > 90
    assert errors[study.WIDE] < 30
    assert np.median(list(errors.values())) < 50
    assert len(results["findings"]) == 1
    assert (tmp_path / "study_modern_recipe_steps_quick.png").exists()
