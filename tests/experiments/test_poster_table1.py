import json

from convcp.training import converged
from experiments.__main__ import main
from experiments.table1.convolutional import CONTROLS


def test_quick_rows_are_measured_marked_and_share_their_stack(
    tmp_path, monkeypatch, small_quick_scale
):
    monkeypatch.setattr(converged, "MOST_ITERATIONS", 10)
    methods = ["Baseline", "Ours", *CONTROLS]
    chosen = [word for method in methods for word in ("--method", method)]

    assert not main(["poster_table1", "--out", str(tmp_path), "--dataset", "mnist", *chosen])

    rows = json.loads((tmp_path / "poster_table1.json").read_text())["rows"]
    measured = {row["method"]: row for row in rows if row["measured"] is not None}
    assert list(measured) == methods
    assert all(0 < row["measured"] < 85 and not row["comparable"] for row in measured.values())
    assert measured["Ours"]["published"] == 1.79
    assert len(list(tmp_path.glob("work/*/model_fin.h5"))) == 2  # mnist_cp and mnist_cp_l
    assert "data:image" in (tmp_path / "index.html").read_text()
