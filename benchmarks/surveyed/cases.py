"""A case gives, for an input, our work and the yardsticks that it stands beside."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from surveyed.inputs import Data
from surveyed.timing import Work


@dataclass(frozen=True)
class Yardstick:
    name: str
    work: Work
    times: float = 1.0  # the whole job, in runs of `work`
    prepare: Work = lambda: None  # not timed


@dataclass(frozen=True)
class Trial:
    """The yardsticks of a peer add up, and so do those of a limit. They are read after `ours`."""

    ours: Work
    peer: Iterable[Yardstick] = ()
    limit: Iterable[Yardstick] = ()
    detail: str = ""  # what the case's name and the input leave unsaid
    label: str = ""  # of the input, if it is not the one that the case was given
    warm_up: Work | None = None  # for work in another process, whose compiling can't be seen


Case = Callable[[Data], Trial]
CASES: dict[str, tuple[str, Case]] = {}  # by name, with the kind of its input


def case(name: str, *kinds: str) -> Callable[[Case], Case]:
    """Register the function for each of these kinds of `Inputs`. Only the trial is timed."""

    def register(function: Case) -> Case:
        CASES.update({f"{name}.{kind}": (kind, function) for kind in kinds})
        return function

    return register
