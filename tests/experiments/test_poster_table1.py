import json
from dataclasses import replace

from convcp.training import converged
from experiments import poster_table1, trained
from experiments.__main__ import main


def test_quick_rows_are_measured_marked_and_share_their_stack(tmp_path, monkeypatch):
    short = replace(poster_table1.QUICK, competitive=30, readout=1000)
    monkeypatch.setattr(poster_table1, "QUICK", short)
    monkeypatch.setattr(converged, "MOST_ITERATIONS", 10)
    load = trained._dataset
    monkeypatch.setattr(trained, "_dataset", lambda name: load(name).subset(500))

    assert not main(["poster_table1", "--out", str(tmp_path), "--dataset", "mnist"])

    rows = json.loads((tmp_path / "poster_table1.json").read_text())["rows"]
    measured = {row["method"]: row for row in rows if row["measured"] is not None}
    assert set(poster_table1.ROWS) <= set(measured)
    assert all(0 < row["measured"] < 80 and not row["comparable"] for row in measured.values())
    assert measured["Ours"]["published"] == 1.79
    assert len(list(tmp_path.glob("work/*/model_fin.h5"))) == 2  # mnist_cp and mnist_cp_l
    assert "data:image" in (tmp_path / "index.html").read_text()
