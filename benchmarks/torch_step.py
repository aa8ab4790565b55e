"""The competitive step and the baseline's in PyTorch, written to be as fast as that allows."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from convcp.models.description import Branch, Shape
from convcp.training.learner import Course
from convcp.training.patches import by_layer
from convcp.training.trained import Trained


class TorchStack:
    """Channels-last convolutions, and `index_add_` of each patch to its one winner."""

    def __init__(self, start: Trained, device: str = "cpu") -> None:
        self.network, self.device = start.network, device
        self.W, self.b = {}, {}
        for name, (W, b) in by_layer(start.network, start.weights).items():
            self.W[name] = torch.tensor(W).to(device, memory_format=torch.channels_last)
            self.b[name] = torch.tensor(b).to(device)

    @torch.no_grad()
    def step(self, batch: np.ndarray, course: Course) -> None:
        x = torch.as_tensor(batch)
        if self.device != "cpu":  # so that the host need not wait
            x = x.pin_memory().to(self.device, non_blocking=True)
        x = x.contiguous(memory_format=torch.channels_last)
        dampings = self.network.dampings()
        for stage in self.network.stages:
            is_last = stage is self.network.stages[-1]
            winners = []
            for branch in stage.branches:
                u = F.conv2d(x, self.W[branch.name], stride=branch.stride, padding=branch.pad)
                u = u.permute(0, 2, 3, 1)
                if not is_last:  # nothing reads the last stage's output
                    winners.append(self._activation(branch, u))
                self._learn(branch, x, u, course.optimizer.rate * dampings[branch.name], course.rho)
            if not is_last:
                joined = winners[0] if len(winners) == 1 else torch.cat(winners, 3)
                size, stride = stage.pooling.size, stage.pooling.stride
                x = F.max_pool2d(joined.permute(0, 3, 1, 2), size, stride, ceil_mode=True)

    def _activation(self, branch: Branch, u: torch.Tensor) -> torch.Tensor:
        return torch.eq(u, u.amax(3, keepdim=True), out=torch.empty_like(u))

    def _learn(
        self, branch: Branch, x: torch.Tensor, u: torch.Tensor, rate: float, rho: float
    ) -> None:
        W, b = self.W[branch.name], self.b[branch.name]
        learners = u.add_(b).max(3).indices.flatten()
        (pad_y, pad_x), (height, width) = branch.pad, branch.kernel
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, pad_x, pad_x, pad_y, pad_y))
        patches = padded.unfold(1, height, branch.stride[0]).unfold(2, width, branch.stride[1])
        patches = patches.permute(0, 1, 2, 4, 5, 3)

        # Ten pictures at a time, so that the unfolded patches stay in the cache.
        filters = W.permute(0, 2, 3, 1).view(len(W), -1)
        chunks = max(1, len(x) // 10) if x.is_cpu and filters.shape[1] > 1000 else 1
        indices = learners.view(len(x), -1).tensor_split(chunks)
        for part, index in zip(patches.tensor_split(chunks), indices, strict=True):
            rows = part.reshape(-1, filters.shape[1])
            filters.index_add_(0, index.flatten(), rows, alpha=rate * rho)
        filters /= filters.norm(dim=1, keepdim=True)
        wins = torch.zeros_like(b).index_add_(0, learners, b.new_ones(1).expand(len(learners)))
        b += rate * branch.conscience * (1 / len(b) - wins / len(learners))


def baseline_step(
    widths: tuple[int, ...], hidden: int, picture: Shape
) -> Callable[[np.ndarray, np.ndarray], None]:
    """With channels last, and with pooling before ReLU."""
    layers: list[nn.Module] = []
    for number, width in enumerate(widths):
        layers += [nn.LazyConv2d(width, 5), *[nn.MaxPool2d(2)] * (number < 2), nn.ReLU()]
    dense = nn.Flatten(), nn.LazyLinear(hidden), nn.ReLU(), nn.Dropout(), nn.Linear(hidden, 10)
    network = nn.Sequential(*layers, *dense)
    network(torch.zeros(1, *picture))
    optimizer = torch.optim.SGD(network.to(memory_format=torch.channels_last).parameters(), 0.01)

    def step(x: np.ndarray, labels: np.ndarray) -> None:
        scores = network(torch.as_tensor(x).to(memory_format=torch.channels_last))
        optimizer.zero_grad()
        F.cross_entropy(scores, torch.as_tensor(labels).long()).backward()
        optimizer.step()

    return step
