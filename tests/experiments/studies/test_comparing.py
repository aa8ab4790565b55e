import re

import numpy as np
from scipy.stats import ttest_rel

from experiments import (
    study_few_labels,
    study_filter_count,
    study_pruning,
    study_robustness,
    study_topography,
)
from experiments.framework.claims.criteria import clearly_lower
from experiments.studies.comparing import BACKPROPAGATION, LEARNED, UNTRAINED


def runs(*means):
    """Three seeds for each setting, whose spread is far below a point."""
    noise = np.random.default_rng(int(100 * sum(means))).normal(0, 0.01, (3, len(means)))
    return means + noise - noise.mean(axis=0)


def test_the_rule_is_a_one_sided_paired_t_test():
    rng = np.random.default_rng(0)
    pairs = rng.normal([[0], [1.5]], size=(200, 2, 3))
    expected = ttest_rel(pairs[:, 0], pairs[:, 1], axis=1, alternative="less").pvalue < 0.05
    assert [clearly_lower(*pair) for pair in pairs] == expected.tolist()
    assert 20 < expected.sum() < 180  # 70 ± 6 over 30 seeds


def test_runs_without_spread_are_compared_too():
    assert clearly_lower([1, 1, 1], [2, 2, 2])
    assert not clearly_lower([1, 1, 1], [1, 1, 1])


def test_verdict_on_width():
    for learned, answer in (((3, 2, 1), "Yes"), ((3, 2, 2), "Partly"), ((1, 2, 3), "No")):
        errors = {LEARNED: runs(*learned), UNTRAINED: runs(9, 9, 0.5)}
        sentence = study_filter_count.verdict([10, 20, 40], errors)
        assert sentence.startswith(answer) and "at 2 of 3 widths" in sentence


def test_verdict_on_few_labels_needs_both_rivals_beaten_and_ignores_many_labels():
    for untrained, answer in (((30, 9, 0), "Yes"), ((30, 4, 9), "Partly"), ((10, 4, 9), "No")):
        errors = {
            LEARNED: runs(20, 5, 2),
            study_few_labels.TUNED: runs(21, 4, 2),
            UNTRAINED: runs(*untrained),
            BACKPROPAGATION: runs(25, 7, 1),
        }
        sentence = study_few_labels.verdict((100, 1000, 60000), errors)
        assert sentence.startswith(answer) and "helps at 1 of all 3" in sentence


def test_verdict_on_pruning_looks_at_a_quarter():
    for quarter, answer in ((2.2, "Yes"), (2.3, "No")):
        errors = {LEARNED: runs(2, 9, quarter), study_pruning.AT_RANDOM: runs(2, 9, 3)}
        sentence = study_pruning.verdict((1, 0.5, 0.25), errors, runs(1, 2, 3))
        assert sentence.startswith(answer) and "3.0 times" in sentence and "is clearly" in sentence


def test_verdict_on_robustness_needs_both_attacks_withstood():
    for searched, answer in ((10, "Yes"), (90, "No")):
        errors = {
            study_robustness.TRANSFER: {LEARNED: runs(2, 5), BACKPROPAGATION: runs(1, 20)},
            study_robustness.SEARCH: {LEARNED: runs(2, searched), BACKPROPAGATION: runs(1, 30)},
        }
        assert study_robustness.verdict((0, 0.1), errors).startswith(answer)


def test_verdict_on_topography():
    shared = study_topography.SHARED
    disorder = {shared: [0.5, 0.51, 0.52], LEARNED: [1, 1, 1]}
    for error, words in ((1, "Yes.*lowers"), (2, "No.*no clear"), (3, "No.*raises")):
        errors = {shared: [error] * 3, LEARNED: [1.9, 2, 2.1]}
        assert re.match(words, study_topography.verdict(errors, disorder))
