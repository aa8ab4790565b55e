"""What each parameter of an estimator takes, checked when it is fitted."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator


@dataclass(frozen=True)
class Values:
    """Those that pass `test`. An error describes them by `words`."""

    words: str
    test: Callable[[Any], bool]

    def __or__(self, other: "Values") -> "Values":
        return Values(f"{self.words}, or {other.words}", lambda v: self.test(v) or other.test(v))


def one_of(*names: str) -> Values:
    return Values(" or ".join(map(repr, names)), lambda v: isinstance(v, str) and v in names)


def number(words: str, test: Callable[[Any], bool], kind: type = Real) -> Values:
    return Values(words, lambda v: isinstance(v, kind) and test(v))


NONE = Values("None", lambda v: v is None)
BOOLEAN = Values("True or False", lambda v: isinstance(v, bool | np.bool_))
COUNT = number("an integer of at least 1", lambda v: v >= 1, Integral)
POSITIVE = number("a finite number above 0", lambda v: 0 < v < math.inf)
NOT_NEGATIVE = number("a finite number of at least 0", lambda v: 0 <= v < math.inf)
FRACTION = number("a number in (0, 1]", lambda v: 0 < v <= 1)
RANDOM_STATE = (
    number("an integer from 0 to 2**32 - 1", lambda v: 0 <= v < 2**32, Integral)
    | Values("a numpy.random.RandomState", lambda v: isinstance(v, np.random.RandomState))
    | NONE
)


def check_parameters(estimator: BaseEstimator, allowed: dict[str, Values]) -> None:
    for name, values in allowed.items():
        if not values.test(given := getattr(estimator, name)):
            raise ValueError(
                f"The '{name}' parameter of {type(estimator).__name__} must be {values.words}. "
                f"Got {given!r} instead."
            )
