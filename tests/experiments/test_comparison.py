import json
from dataclasses import replace

import pytest

from convcp.baselines import NETWORKS
from experiments.framework import Context, Experiment
from experiments.table1 import comparison

EXPERIMENT = Experiment(
    title="The comparison rows",
    description="Table 1 without its other parts.",
    cost="1 s",
    run=comparison.run,
    methods=tuple(comparison.METHODS),
    datasets=("MNIST", "CIFAR-10"),
)


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    """Runs the chosen cells on a narrow network, and returns all rows and the figures drawn."""
    narrow = replace(NETWORKS["mnist"], local=((5, 8, 4),), hidden=(512,))
    monkeypatch.setitem(NETWORKS, "mnist", narrow)
    data = comparison.load_dataset("mnist-sample").subset(1280)
    data = replace(data, x_test=data.x_test[:128], t_test=data.t_test[:128])
    monkeypatch.setattr(comparison, "load_dataset", lambda name: data)
    figures = []
    monkeypatch.setattr(Context, "figure", lambda self, figure, *_, **__: figures.append(figure))

    def run(scale, methods=(), datasets=()):
        chosen = {"typed_methods": methods, "typed_datasets": datasets}
        Context("poster_table1", EXPERIMENT, tmp_path, scale, **chosen).run()
        rows = json.loads((tmp_path / "poster_table1.json").read_text())["rows"]
        return {(row["method"], row["dataset"]): row for row in rows}, figures

    return run


def test_rules_learn_and_those_of_separate_commands_share_a_figure(reproduce, monkeypatch):
    column = comparison.COLUMNS["quick"]["MNIST"]
    column = replace(column, epochs={"dtp": 2, "sdtp": 4, "fa": 4}, checks_per_epoch=1)
    monkeypatch.setitem(comparison.COLUMNS["quick"], "MNIST", column)

    rows, _ = reproduce("quick", ["dtp"])
    assert rows["FA, LC", "MNIST"]["measured"] is None
    rows, figures = reproduce("quick", ["sdtp", "fa"])

    (ax,) = figures[-1].axes
    assert "MNIST sample" in ax.get_title()
    *curves, chance = ax.lines
    assert chance.get_ydata()[0] == 90
    for (method, rule), curve in zip(comparison.METHODS.items(), curves, strict=True):
        row, epochs = rows[method, "MNIST"], column.epochs[rule]
        assert row["measured"] < 70 and row["published"] and not row["comparable"]
        assert f"of {epochs} epochs" in row["protocol"] and "500" in row["protocol"]
        assert curve.get_xydata()[-1].tolist() == [epochs, row["measured"]]
        assert "--scale laptop" in rows[method, "CIFAR-10"]["reason"]


def test_the_published_schedule_reports_the_last_error_and_names_the_best(reproduce, monkeypatch):
    def train(rule, network, data, output, *, iterations, check_every, **options):
        assert (rule, network, iterations, check_every) == ("fa", "cifar10", 5000, 10)
        record = {"test_error": 40.0, "curve": [[10, 60.0], [20, 38.5], [5000, 40.0]]}
        (output.folder / "result.json").write_text(json.dumps(record))
        return record

    monkeypatch.setattr(comparison, "train", train)
    row = reproduce("paper", ["fa"], ["cifar10"])[0]["FA, LC", "CIFAR-10"]
    assert row["measured"] == 40 and row["comparable"] and "38.50 %" in row["protocol"]
