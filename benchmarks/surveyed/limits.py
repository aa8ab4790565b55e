"""What this machine can do at best: multiply, and start Python."""

import math
from functools import cache

import numpy as np

from convcp.models.description import Branch, Network, Shape
from surveyed.cases import Yardstick
from surveyed.timing import Timer, python

SIDE = 2048
PRODUCT_OPERATIONS = 2 * SIDE**3


@cache
def _operands() -> np.ndarray:
    return np.ones((3, SIDE, SIDE), np.float32)


def _multiply() -> None:
    left, right, out = _operands()
    np.matmul(left, right, out=out)


def arithmetic(operations: float) -> Yardstick:
    """At the rate of one large float32 product, on all threads."""
    name = f"{operations / 1e9:,.1f} GFLOP"
    return Yardstick(name, _multiply, operations / PRODUCT_OPERATIONS, _operands)


START = Yardstick("bare start", lambda: python("-c", "import numpy, numba"))


def rates(timer: Timer) -> str:
    _operands()
    product, start = timer.cost(_multiply).seconds, timer.cost(START.work).seconds
    return (
        f"A product runs at {PRODUCT_OPERATIONS / product / 1e9:.0f} GFLOP/s, and a bare start "
        f"(importing NumPy and Numba) takes {start:.2f} s."
    )


def patch_operations(branch: Branch, channels: int) -> int:
    """Of the products that whiten a patch, and give each filter's response to it."""
    taps = channels * math.prod(branch.kernel)
    if branch.whitening is None:
        return 2 * taps * branch.filters
    return 2 * min(branch.whitening.components, taps) * (taps + branch.filters)


def stage_operations(network: Network, picture: Shape) -> list[int]:
    """Of each stage's dense products, for one picture."""
    return [
        sum(
            math.prod(branch.output_size(shape[1:])) * patch_operations(branch, shape[0])
            for branch in stage.branches
        )
        for stage, shape in zip(network.stages, network.shapes(picture), strict=False)
    ]
