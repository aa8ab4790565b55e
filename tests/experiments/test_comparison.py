import json
from dataclasses import replace

import pytest

from convcp.baselines import NETWORKS
from experiments.table1 import comparison


@pytest.fixture
def table(reproduce, monkeypatch):
    """Runs the chosen cells on a narrow network, and returns all rows and the last figure."""
    narrow = replace(NETWORKS["mnist"], local=((5, 8, 4),), hidden=(512,))
    monkeypatch.setitem(NETWORKS, "mnist", narrow)  # `train` takes a network by its name

    def run(scale, methods, column):
        chosen = {"scale": scale, "methods": methods, "columns": {"MNIST": column}}
        results, figures = reproduce("poster_table1", part=comparison.run, **chosen)
        (figure,) = figures.values()
        return {(row["method"], row["dataset"]): row for row in results["rows"]}, figure

    return run


def test_rules_learn_and_those_of_separate_commands_share_a_figure(table, few_digits):
    column = replace(
        comparison.COLUMNS["quick"]["MNIST"],
        data=few_digits(1280, 128),
        epochs={"dtp": 2, "sdtp": 4, "fa": 4},
        checks_per_epoch=1,
    )
    rows, _ = table("quick", ["dtp"], column)
    assert rows["FA, LC", "MNIST"]["measured"] is None
    rows, figure = table("quick", ["sdtp", "fa"], column)

    (ax,) = figure.axes
    assert "MNIST sample" in ax.get_title()
    *curves, chance = ax.lines
    assert chance.get_ydata()[0] == 90
    # Over five seeds: 26.6 ± 2.3, 72.2 ± 5.1 and 62.0 ± 5.6. SDTP is slow to start.
    most = {"dtp": 40, "sdtp": 88, "fa": 85}
    for (method, rule), curve in zip(comparison.METHODS.items(), curves, strict=True):
        row, epochs = rows[method, "MNIST"], column.epochs[rule]
        assert row["measured"] < most[rule] and row["published"] and not row["comparable"]
        assert f"{epochs} of the published 500 epochs" in row["protocol"]
        assert (curve.get_xdata()[-1], curve.get_ydata().min()) == (epochs, row["measured"])
        assert "--scale laptop" in rows[method, "CIFAR-10"]["reason"]


@pytest.mark.parametrize("last", [40.0, 38.5])  # a tie is no new best
@pytest.mark.parametrize(("scale", "flat"), [("laptop", 30), ("paper", None)])
def test_the_published_schedule_reports_the_best_error_and_names_the_last(
    scale, flat, last, table, few_digits, monkeypatch
):
    def train(rule, network, data, output, *, iterations, check_every, patience, **options):
        assert (rule, network, iterations, check_every, patience) == ("fa", "mnist", 5000, 10, flat)
        record = {"test_error": last, "curve": [[10, 60.0], [20, 38.5], [5000, last]]}
        (output.folder / "result.json").write_text(json.dumps(record))
        return record

    monkeypatch.setattr(comparison, "train", train)  # 500 epochs take too long at any size
    column = replace(comparison.COLUMNS[scale]["MNIST"], data=few_digits(1280, 128))
    row = table(scale, ["fa"], column)[0]["FA, LC", "MNIST"]
    assert row["measured"] == 38.5 and row["comparable"]
    assert f"in epoch 2, and {last:.2f} % at the end of epoch 500" in row["protocol"]
