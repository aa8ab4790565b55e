from dataclasses import replace

from convcp.training import converged
from experiments.table1 import convolutional


def test_quick_rows_are_measured_marked_and_share_their_stack(
    reproduce, tmp_path, monkeypatch, small_panels
):
    monkeypatch.setattr(converged, "MOST_ITERATIONS", 10)  # no argument shortens it
    quick = replace(small_panels.full, competitive=1)  # some dozen can leave the filters at chance
    results, figures = reproduce(
        "poster_table1", part=convolutional.run, datasets=["mnist"], quick=quick
    )

    measured = {row["method"]: row for row in results["rows"] if row["measured"] is not None}
    assert list(measured) == ["Baseline", "Ours", *convolutional.CONTROLS]
    assert all(row["measured"] > 0 and not row["comparable"] for row in measured.values())
    # Over five seeds the worst of these, Ours, has 40.2 ± 9.9. The baseline's 69.0 ± 9.1 after its
    # 12 iterations is too near chance for a bound.
    assert all(measured[method]["measured"] < 80 for method in ("Ours", *convolutional.CONTROLS))
    assert measured["Ours"]["published"] == 1.79
    assert len(list(tmp_path.glob("work/*/model_fin.h5"))) == 2  # mnist_cp and mnist_cp_l
    (figure,) = figures.values()
    figure.draw_without_rendering()
