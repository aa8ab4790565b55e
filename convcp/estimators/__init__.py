"""scikit-learn estimators for series, pictures and video. docs/estimators.md is their manual."""

from convcp.estimators.classifier import CompetitiveClassifier
from convcp.estimators.features import CompetitiveFeatures

__all__ = ["CompetitiveClassifier", "CompetitiveFeatures"]
