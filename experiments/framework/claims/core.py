"""What the CoRe paper claims."""

from functools import partial

from experiments.framework.claims.evidence import Claim, Evidence, NotRun

ACCURACY, UNITS = "test accuracy (%)", "units"
METHODS = ("CGA-RBF", "CoRe-RBF", "RBF-DDA")
IRIS, GAUSSIANS = "Iris", "Four gaussians"

SHARE = 0.25  # the tolerance of a published count or spread
MOST = 0.9  # of the runs, for a claim about every run


def _accuracy(method: str, e: Evidence) -> tuple[bool, str]:
    row = e.row("core_table1", method, IRIS, ACCURACY)
    assert row.measured is not None and row.published and row.published_spread
    text = f"{row.measured:.2f} against {row.published:.2f} ± {row.published_spread:.2f}"
    return abs(row.measured - row.published) <= row.published_spread, text


def _units(experiment: str, method: str, dataset: str, e: Evidence) -> tuple[bool, str]:
    row = e.row(experiment, method, dataset, UNITS)
    assert row.measured is not None and row.published
    holds = abs(row.measured - row.published) <= SHARE * row.published
    return holds, f"{row.measured:.1f} against {row.published:g}"


def _order(e: Evidence) -> tuple[bool, str]:
    cga, core, dda = (e.value("core_table1", method, IRIS, ACCURACY) for method in METHODS)
    small, large = (e.value("core_table1", method, IRIS, UNITS) for method in METHODS[1:])
    text = f"{cga:.2f}, {core:.2f} and {dda:.2f}; {small:.1f} units against {large:.1f}"
    return cga > core > dda and small < large, text


def _varies_little(e: Evidence) -> tuple[bool, str]:
    row = e.row("core_table1", "CoRe-RBF", IRIS, ACCURACY)
    if row.spread is None or row.published_spread is None:
        raise NotRun("")
    holds = row.spread <= (1 + SHARE) * row.published_spread
    return holds, f"± {row.spread:.2f} against ± {row.published_spread:.2f}"


def _in_most_runs(metric: str, low: int, high: int, e: Evidence) -> tuple[bool, str]:
    values = e.row("core_figure2", "CoRe", GAUSSIANS, metric).values
    count = sum(low <= value <= high for value in values)
    return count >= MOST * len(values), f"{count} of {len(values)} runs"


def _is_stable(e: Evidence) -> tuple[bool, str]:
    early, late = (
        e.value("core_figure2", method, GAUSSIANS, UNITS) for method in ("CoRe", "CoRe, 200 epochs")
    )
    return abs(late - early) <= SHARE * early, f"{early:.2f} units, then {late:.2f}"


def _winners_narrow(e: Evidence) -> tuple[bool, str]:
    winner, loser = (
        e.value("core_figure1", unit, "One pattern", "change of width (%)")
        for unit in ("Winner", "Loser")
    )
    return (
        winner < 0 < loser,
        f"The winner's changes by {winner:+.2f} %, the loser's {loser:+.2f} %",
    )


NEAR = f"Within {SHARE:.0%}"
CLAIMS = (
    *(
        claim
        for method in METHODS
        for claim in (
            Claim(
                f"Table 1: {method}'s accuracy",
                "Within the published ±",
                partial(_accuracy, method),
            ),
            Claim(f"Table 1: {method}'s units", NEAR, partial(_units, "core_table1", method, IRIS)),
        )
    ),
    Claim(
        "CoRe-RBF is behind CGA-RBF, and ahead of RBF-DDA with fewer units",
        "The means are in that order",
        _order,
    ),
    Claim(
        "CoRe-RBF varies little between splits",
        f"A standard deviation at most {SHARE:.0%} above the published ±",
        _varies_little,
    ),
    *(
        Claim(
            f"Figure 2: {method}'s units", NEAR, partial(_units, "core_figure2", method, GAUSSIANS)
        )
        for method in ("CoRe", "RPCL")
    ),
    Claim(
        "The count is robust to the start",
        f"4 to 6 units in {MOST:.0%} of the runs",
        partial(_in_most_runs, UNITS, 4, 6),
    ),
    Claim(
        "Four units settle on the clusters' means",
        f"A unit within two deviations of each mean in {MOST:.0%} of the runs",
        partial(_in_most_runs, "means with a unit", 4, 4),
    ),
    Claim(
        "CoRe is stable after 30 epochs",
        f"The count after 200 epochs is within {SHARE:.0%} of that after 30",
        _is_stable,
    ),
    Claim("Winners narrow and losers widen", "So in one step of the rule", _winners_narrow),
)
