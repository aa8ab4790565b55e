"""What the poster claims."""

from functools import partial
from statistics import fmean

from experiments.framework.claims.criteria import (
    ALLOWED_RISE,
    KEPT_GAIN,
    clear_falls,
    kept_gain,
    survives_pruning,
)
from experiments.framework.claims.evidence import Claim, Evidence, NotRun
from experiments.framework.results import ERROR, Row
from experiments.published import CORRECTED

TABLE = "poster_table1"
IMAGENET_ERRORS = ("top-1 error (%)", "top-5 error (%)")
RIVALS = ("DTP, parallel, LC", "SDTP, parallel, LC", "FA, LC")
METHODS = ("Baseline", "Ours", *RIVALS)
LAYERS = ("conv1", "conv2")
OWN, FOREIGN, UNTRAINED = "The task's own filters", "The other task's filters", "Untrained filters"
WIDE_ERROR = "test error at full width (%)"
TASK_ERRORS = ("test error on classes 0–4 (%)", "test error on classes 5–9 (%)")

POINTS, SHARE = 1.5, 0.25  # of a published error; the smaller is its tolerance
CLEAR = 1.0  # two standard errors of an error near 40 % on 10,000 pictures, in points
CLEAR_SHARE = 10.0  # of the filters or the wins, in points
NEAR = f"Within {POINTS:g} points and {SHARE:.0%} of the published error, on its schedule"
SHORTENED = " (narrower network, shorter schedule)"

# What the long runs take, from timed steps.
COSTS = {
    **{(method, "MNIST"): "at most 2 hours on two cores" for method in RIVALS},
    ("DTP, parallel, LC", "CIFAR-10"): "16 hours on two cores",
    ("SDTP, parallel, LC", "CIFAR-10"): "16 hours on two cores",
    ("FA, LC", "CIFAR-10"): "6 hours on two cores",
}
# On one core, as benchmarks/imagenet_steps.py extrapolates them. In the order of running: a machine
# too small for the last two still gives the others.
IMAGENET_DAYS = {
    "Ours": 0.5,
    "Baseline": 78,
    "FA, LC": 88,
    "DTP, parallel, LC": 180,
    "SDTP, parallel, LC": 180,
}


def _imagenet_cost(methods: tuple[str, ...]) -> str:
    return f"ImageNet, and {sum(map(IMAGENET_DAYS.__getitem__, methods)):.0f} days on one core"


def _on_schedule(evidence: Evidence, method: str, dataset: str, metric: str) -> Row:
    row = evidence.row(TABLE, method, dataset, metric)
    if not row.comparable:
        raise NotRun(f"A shortened run has {row.measured:.2f}, against {row.published:.2f}")
    return row


def _cells(method: str, dataset: str, metrics: tuple[str, ...], e: Evidence) -> tuple[bool, str]:
    holds, texts = True, []
    for row in (_on_schedule(e, method, dataset, metric) for metric in metrics):
        assert row.measured is not None and row.published is not None
        target = CORRECTED.get(row.cell, row.published)
        holds &= abs(row.measured - target) <= min(POINTS, SHARE * target)
        source = "its source's " * (row.cell in CORRECTED)
        texts.append(f"{row.measured:.2f} against {source}{target:.2f}")
    return holds, "; ".join(texts)


def _imagenet(e: Evidence) -> tuple[bool, str]:
    judged = {method: _cells(method, "ImageNet", IMAGENET_ERRORS, e) for method in METHODS}
    texts = (f"{method}: {text}" for method, (_, text) in judged.items())
    return all(holds for holds, _ in judged.values()), ". ".join(texts)


def _state_of_the_art(e: Evidence) -> tuple[bool, str]:
    rows = [_on_schedule(e, method, "ImageNet", IMAGENET_ERRORS[0]) for method in METHODS[1:]]
    ours, *rivals = (e.value(TABLE, *row.cell) for row in rows)
    return ours + CLEAR < min(rivals), f"{ours:.2f} against {min(rivals):.2f}"


def _scope(e: Evidence, experiment: str, *cell: str) -> str:
    return "" if e.row(experiment, *cell).comparable else SHORTENED


def _starts_faster(e: Evidence) -> tuple[bool, str]:
    holds, texts = True, []
    for done in ("100", "1,000"):
        metric = f"test error after {done} iterations (%)"
        baseline, ours = (
            e.value("poster_learning_curves", method, "CIFAR-10", metric) for method in METHODS[:2]
        )
        holds &= ours + CLEAR < baseline
        texts.append(f"{ours:.2f} against {baseline:.2f} after {done}")
    return holds, "; ".join(texts)


def _learns_bases(e: Evidence) -> tuple[bool, str]:
    learned = [
        e.value("poster_filters", "With conscience", layer, "leave their random start (%)")
        for layer in LAYERS
    ]
    ours, untrained = (e.value(TABLE, m, "CIFAR-10", ERROR) for m in ("Ours", UNTRAINED))
    return (
        min(learned) > 50 and ours + CLEAR < untrained,
        f"{learned[0]:.0f} % of conv1 and {learned[1]:.0f} % of conv2; "
        f"error {ours:.2f} against {untrained:.2f}",
    )


def _takes_all_is_best(e: Evidence) -> tuple[bool, str]:
    experiment, holds, texts = "poster_winner_ratio", True, []
    for metric, fewest in ((ERROR, 5), (WIDE_ERROR, 2)):
        rows = [row for row in e.rows(experiment) if row.metric == metric]
        errors = {row.method.lower(): e.value(experiment, *row.cell) for row in rows}
        if len(errors) >= fewest:
            zero, best = errors.pop("winner ratio 0"), min(errors, key=errors.__getitem__)
            holds &= zero < errors[best] + CLEAR
            setup = str(rows[0].protocol).partition(", then")[0]
            texts.append(f"{zero:.2f} against {errors[best]:.2f} at {best} ({setup})")
        elif metric == ERROR:
            raise NotRun("")
    return holds, "; ".join(texts)


def _conscience(e: Evidence, metric: str) -> tuple[list[float], str]:
    """What switching it off changes in each layer."""
    methods = ("Without conscience", "With conscience")
    pairs = [[e.value("poster_filters", m, layer, metric) for m in methods] for layer in LAYERS]
    texts = (
        f"{layer} {without:.0f} % against {with_it:.0f} %"
        for layer, (without, with_it) in zip(LAYERS, pairs, strict=True)
    )
    scope = _scope(e, "poster_filters", methods[0], LAYERS[0], metric)
    return [without - with_it for without, with_it in pairs], "; ".join(texts) + scope


def _strong_filters_dominate(e: Evidence) -> tuple[bool, str]:
    changes, text = _conscience(e, "wins of the busiest tenth (%)")
    return max(changes) > CLEAR_SHARE, text


def _weak_filters_stay_noise(e: Evidence) -> tuple[bool, str]:
    (first, second), text = _conscience(e, "leave their random start (%)")
    return second < min(first, -CLEAR_SHARE), text


def _more_filters_help(e: Evidence) -> tuple[bool, str]:
    widths = ("36 filters", "144 filters", "544 filters")
    rows = [e.row("study_filter_count", "Learned filters", width, ERROR) for width in widths]
    texts = (f"{row.measured:.2f} with {row.dataset}" for row in rows)
    return all(clear_falls(row.values for row in rows)), ", ".join(texts)


def _most_filters_are_redundant(e: Evidence) -> tuple[bool, str]:
    whole, quarter = (
        e.row("study_pruning", "Learned filters", f"{count} kept", ERROR) for count in (512, 128)
    )
    text = f"{quarter.measured:.2f} against {whole.measured:.2f}"
    return survives_pruning(whole.values, quarter.values), text


def _filters_serve_other_tasks(e: Evidence) -> tuple[bool, str]:
    def error(method: str, dataset: str) -> float:
        return fmean(e.value("poster_transfer", method, dataset, task) for task in TASK_ERRORS)

    kept = {
        dataset: kept_gain(*(error(method, dataset) for method in (OWN, FOREIGN, UNTRAINED)))
        for dataset in ("MNIST", "CIFAR-10")
    }
    texts = (f"{100 * share:.0f} % on {dataset}" for dataset, share in kept.items())
    scope = SHORTENED if e.row("poster_transfer", OWN, "CIFAR-10", TASK_ERRORS[0]).footnote else ""
    return min(kept.values()) >= KEPT_GAIN, ", ".join(texts) + scope


CLAIMS = (
    *(
        Claim(
            f"Table 1: {method} on {dataset}",
            NEAR,
            partial(_cells, method, dataset, (ERROR,)),
            COSTS.get((method, dataset)),
        )
        for dataset in ("MNIST", "CIFAR-10")
        for method in METHODS
    ),
    Claim("Table 1: the ImageNet columns", NEAR, _imagenet, _imagenet_cost(METHODS)),
    Claim(
        "It is the best biologically motivated network",
        f"{CLEAR:g} point under DTP, SDTP and FA in ImageNet's top-1 error. On the other data the "
        "poster's own table has a rival ahead",
        _state_of_the_art,
        _imagenet_cost(METHODS[1:]),
    ),
    Claim(
        "(a) Competition speeds up the start of fine-tuning",
        f"{CLEAR:g} point under the baseline after 100 and after 1,000 iterations",
        _starts_faster,
    ),
    Claim(
        "(b, c) Both layers learn bases of the pictures",
        f"Most filters of each leave their random start, and the error is {CLEAR:g} point under "
        "that of untrained filters",
        _learns_bases,
    ),
    Claim(
        "(d) A winner ratio of 0 is best",
        f"None of four other ratios is {CLEAR:g} point better, nor is 0.05 at full width",
        _takes_all_is_best,
    ),
    Claim(
        "(e, f) Without conscience, strong filters dominate",
        f"The busiest tenth of some layer takes {CLEAR_SHARE:g} points more of the wins",
        _strong_filters_dominate,
    ),
    Claim(
        "(e, f) Without conscience, some filters get no pattern, above all in conv2",
        f"The share that leave their random start falls by {CLEAR_SHARE:g} points in conv2, and "
        "by less in conv1",
        _weak_filters_stay_noise,
    ),
    Claim(
        "More filters work better",
        "The error on MNIST falls at both widenings, by a one-sided paired t-test over the seeds",
        _more_filters_help,
    ),
    Claim(
        "Most filters are redundant for one task",
        f"A quarter of the last stage comes within {ALLOWED_RISE} points of the whole, on MNIST",
        _most_filters_are_redundant,
    ),
    Claim(
        "The filters are independent of the task",
        f"On both data sets, filters from five other classes keep {KEPT_GAIN:.0%} of what a task's "
        "own gain over untrained ones, averaged over both tasks",
        _filters_serve_other_tasks,
    ),
)
