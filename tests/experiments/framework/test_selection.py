import pytest

from experiments.framework.selection import choose

NAMES = ["Ours", "Ours, converged", "DTP, LC", "SDTP, LC", "CIFAR-10", "ratio 0.05", "ratio 0.5"]


@pytest.mark.parametrize(
    ("typed", "chosen"),
    [
        ([], NAMES),
        (["ours"], ["Ours"]),
        (["ours-converged", "cifar10"], ["Ours, converged", "CIFAR-10"]),
        (["dtp"], ["DTP, LC"]),
        (["ratio"], ["ratio 0.05", "ratio 0.5"]),
        (["ratio 0.5"], ["ratio 0.5"]),
        (["lc", "", "cifar1"], []),
    ],
)
def test_whole_names_go_before_first_words(typed, chosen):
    assert choose(NAMES, typed) == chosen
