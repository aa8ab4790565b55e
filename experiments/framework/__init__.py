"""What an experiment is written with. The rest of this package runs them and reports on them."""

from experiments.framework.catalogue import SCALES
from experiments.framework.cli import run_as_script
from experiments.framework.context import Context
from experiments.framework.experiment import Experiment
from experiments.framework.results import ERROR

__all__ = ["ERROR", "SCALES", "Context", "Experiment", "run_as_script"]
