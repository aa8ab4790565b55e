"""The rules that the poster compares itself with, after Bartunov et al. 2018."""

from convcp.baselines.networks import NETWORKS
from convcp.baselines.rules import RULES
from convcp.baselines.training import BATCH, new_learner, train

__all__ = ["BATCH", "NETWORKS", "RULES", "new_learner", "train"]
