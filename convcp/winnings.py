"""What each filter of a poster's network wins: how often, and what the picture looks like there."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array

from convcp.errors import InputError
from convcp.kernels.cpu.stack import CpuStack
from convcp.models.description import Branch, Network, Pooling, Stage
from convcp.training.patches import by_layer
from convcp.training.storage import Arrays

NO_POOLING = Pooling((1, 1), (1, 1))


@dataclass(frozen=True)
class Winnings:
    wins: np.ndarray  # (filter,): the positions at which its output was the largest
    patches: np.ndarray  # (filter, channel, row, column): the mean input there, or 0 without a win


def _field(stages: tuple[Stage, ...], branch: Branch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first pixel, the step and the size of a branch's receptive fields after `stages`."""
    first, size = np.subtract(branch.crop, branch.pad), np.array(branch.kernel)
    step = np.array(branch.stride)
    for stage in reversed(stages):
        widest = max(stage.branches, key=lambda each: each.kernel)
        for window, stride, corner in (
            (stage.pooling.size, stage.pooling.stride, (0, 0)),
            (widest.kernel, widest.stride, np.subtract(widest.crop, widest.pad)),
        ):
            first, step, size = first * stride + corner, step * stride, (size - 1) * stride + window
    return first, step, size


def _up_to(network: Network, layer: str) -> Network:
    """The network whose output is the layer's winners."""
    for number, stage in enumerate(network.stages):
        for branch in stage.branches:
            if branch.name == layer:
                last = Stage((branch,), NO_POOLING)
                return replace(network, stages=(*network.stages[:number], last))
    raise InputError(
        f"{network.name} has no layer {layer!r}; choose from {', '.join(network.dampings())}"
    )


def winnings(
    network: Network, weights: Arrays, layer: str, batches: Iterable[np.ndarray]
) -> Winnings:
    """Over batches of the network's inputs. Where a field leaves the picture, it counts zeros."""
    if network.layerwise:
        raise InputError(f"{network.name} learns a stage at a time; use one of the poster's")
    network = _up_to(network, layer)
    (branch,) = network.stages[-1].branches
    first, step, size = _field(network.stages[:-1], branch)
    stack, wins, sums = None, np.zeros(branch.filters), np.zeros((branch.filters, 1))
    for x in batches:
        picture = (x.shape[1], x.shape[2], x.shape[3])
        stack = stack or CpuStack(network, picture, by_layer(network, weights))
        _, height, width = network.shapes(picture)[-1]
        margin = size + step
        frame = np.pad(x, ((0, 0), (0, 0), *((each, each) for each in margin)))
        top, left = margin + first
        fields = sliding_window_view(frame, tuple(size), axis=(2, 3))
        fields = fields[:, :, top :: step[0], left :: step[1]][:, :, :height, :width]
        patches = fields.transpose(0, 2, 3, 1, 4, 5).reshape(len(x) * height * width, -1)

        pictures, features = stack.features(x).nonzero()
        filters, positions = np.divmod(features, height * width)
        won = (np.ones(len(filters)), (filters, pictures * height * width + positions))
        sums = sums + csr_array(won, (branch.filters, len(patches))) @ patches
        wins += np.bincount(filters, minlength=branch.filters)
    means = sums / np.maximum(wins, 1)[:, None]
    return Winnings(wins, means.reshape(branch.filters, -1, *size))
