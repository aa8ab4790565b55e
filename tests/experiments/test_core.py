"""The CoRe paper's experiments, at full size."""

import json

import pytest

from experiments.__main__ import main


def reproduce(name, folder):
    main([name, "--out", str(folder)])
    results = json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))
    assert not results["failures"]
    return {(row["method"], row["metric"]): row for row in results["rows"]}


def test_figure_1_is_drawn(tmp_path):
    reproduce("core_figure1", tmp_path)
    assert {path.suffix for path in tmp_path.glob("core_figure1_*")} == {".png", ".pdf"}


def test_table_1_is_reproduced(tmp_path):
    rows = reproduce("core_table1", tmp_path)
    assert all(row["runs"] == 30 for row in rows.values())
    for method, tolerance in ("CoRe-RBF", 1), ("RBF-DDA", 1.5), ("CGA-RBF", 1.5):
        row = rows[method, "test accuracy (%)"]
        assert row["measured"] == pytest.approx(row["published"], abs=tolerance)
    assert 5.5 <= rows["CoRe-RBF", "units"]["measured"] <= 8
    assert rows["Control: no suppression", "units"]["measured"] > 12
    assert rows["CoRe-RBF, gradient descent", "test accuracy (%)"]["measured"] > 94.9


def test_figure_2_is_reproduced(tmp_path):
    rows = reproduce("core_figure2", tmp_path)
    assert sum(4 <= units <= 6 for units in rows["CoRe", "units"]["values"]) >= 18
    assert all(30 <= units <= 45 for units in rows["RPCL", "units"]["values"])
    assert rows["Refined CoRe", "units"]["values"] == [4] * 20
    assert len(list(tmp_path.glob("core_figure2_*.png"))) == 2
