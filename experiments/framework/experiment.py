"""How an experiment describes itself, and how experiments are found."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import experiments

if TYPE_CHECKING:
    from experiments.framework.context import Context

SCALES = ("quick", "laptop", "paper")
LEADING = ("networks", "table", "panels", "curves")  # Experiments named so come first, in turn.


@dataclass(frozen=True)
class Experiment:
    """An experiment's module holds one of these, as EXPERIMENT."""

    title: str
    description: str
    # The time that it takes on two cores: one text, or one for each scale.
    cost: str | Mapping[str, str]
    run: Callable[["Context"], None]
    # What --method and --dataset choose from, in the order of the table.
    methods: Sequence[str] = ()
    datasets: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.cost, str) and set(self.cost) != set(SCALES):
            raise ValueError(f"cost must be one text, or have a text for each of {SCALES}")

    def cost_at(self, scale: str) -> str:
        return self.cost if isinstance(self.cost, str) else self.cost[scale]


class Section(NamedTuple):
    """A part of the report. It holds the modules whose names start with its prefix."""

    prefix: str
    title: str
    subtitle: str
    on_request: bool = False
    full_size_when_quick: bool = False
    uses_gpu: bool = True


SECTIONS = (
    Section(
        "poster_",
        "Competitive learning in convolutional layers",
        "Shinozaki 2019, arXiv 2001.01121",
    ),
    Section(
        "core_",
        "Competitive repetition-suppression (CoRe) learning",
        "Bacciu and Starita 2006",
        full_size_when_quick=True,
        uses_gpu=False,
    ),
    Section(
        "study_",
        "Studies beyond the papers",
        "Questions that the papers leave open. These are not reproductions.",
        on_request=True,
    ),
)


def section_of(name: str) -> Section:
    return next(section for section in SECTIONS if name.startswith(section.prefix))


def experiment_names() -> list[str]:
    """All experiments in the report's order: by section, overviews first. Nothing is imported."""
    modules = [module.name for module in pkgutil.iter_modules(experiments.__path__)]
    modules.sort(key=lambda name: ([word not in name for word in LEADING], name))
    return [name for section in SECTIONS for name in modules if name.startswith(section.prefix)]


def load_experiment(name: str) -> Experiment:
    return importlib.import_module(f"experiments.{name}").EXPERIMENT
