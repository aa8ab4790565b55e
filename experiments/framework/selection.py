"""Matching what is typed after --method and --dataset to the names in a table."""

import re
from collections.abc import Sequence


def choose(names: Sequence[str], typed: Sequence[str]) -> list[str]:
    """The names that any typed one means, or all if none was typed.

    Case and punctuation don't count, so "cifar10" means "CIFAR-10". Where no whole name fits,
    its first words do, so "dtp" means "DTP, parallel, LC".
    """
    chosen = set() if typed else set(names)
    for text in typed:
        wanted = "".join(_words(text))
        whole = {name for name in names if "".join(_words(name)) == wanted}
        chosen |= whole or {name for name in names if wanted in _beginnings(name)}
    return [name for name in names if name in chosen]


def _words(text: str) -> list[str]:
    return re.findall(r"\d+\.\d+|[^\W_]+", text.casefold())


def _beginnings(name: str) -> list[str]:
    words = _words(name)
    return ["".join(words[:count]) for count in range(1, len(words))]
