"""The methods that the paper compares with, in their commonly known forms."""

from corerbf.baselines.cga import CGARBFClassifier
from corerbf.baselines.dda import RBFDDAClassifier
from corerbf.baselines.fixed import FixedCentersRBFClassifier
from corerbf.baselines.rpcl import RPCL

__all__ = ["RPCL", "CGARBFClassifier", "FixedCentersRBFClassifier", "RBFDDAClassifier"]
