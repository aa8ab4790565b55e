from dataclasses import replace

from experiments.poster_schedules import OURS, Column, meeting


def test_a_figure_is_met_by_the_mean_over_the_seeds():
    records = [{"curve": [[10, 1], [20, 2], [30, 3]]}, {"curve": [[10, 9], [20, 2], [30, 3]]}]
    assert meeting(records, 3).endswith("3.00 after 20 iterations")
    assert meeting(records, 1.5) == "never meets its published 1.50, and comes no lower than 2.00"


def test_the_longer_run_passes_through_the_tables_cell(reproduce, small_panels):
    setup = replace(small_panels.full, competitive=2, readout=30)

    def errors(times):
        columns = {"MNIST": Column(setup, times, (OURS,))}
        results, figures = reproduce("poster_schedules", scale="laptop", columns=columns)
        (finding,), (figure,) = results["findings"], figures.values()
        assert "never meets its published 1.79" in finding["text"]
        assert figure.axes[0].lines[0].get_xdata()[-1] == 30 * times
        return [(row["measured"], row["protocol"]) for row in results["rows"]]

    (short,), (same, longer) = errors(1), errors(3)
    assert short == same and same[0] != longer[0]
    assert "then 30 iterations" in same[1] and "then 90 iterations" in longer[1]
