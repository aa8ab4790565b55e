"""Competitive learning in convolutional layers (Shinozaki 2019), on Chainer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from convcp.estimators import CompetitiveClassifier, CompetitiveFeatures

__all__ = ["CompetitiveClassifier", "CompetitiveFeatures"]


def __getattr__(name: str) -> Any:
    """The estimators bring Chainer and Numba, which `--help` and the data readers are spared."""
    if name in __all__:
        return getattr(import_module("convcp.estimators"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
