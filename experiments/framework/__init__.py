"""What an experiment is written with. The rest of this package runs them and reports on them."""

from experiments.framework.cli import run_as_script
from experiments.framework.context import Context
from experiments.framework.experiment import SCALES, Experiment

__all__ = ["SCALES", "Context", "Experiment", "run_as_script"]
