"""A frozen stack's features in dense PyTorch, for the poster's networks and the modern one."""

import numpy as np
import torch
import torch.nn.functional as F

from convcp.models.description import Branch, Pooling, Stage
from convcp.training.learner import Learner
from convcp.training.trained import Trained


def _pool(x: torch.Tensor, pooling: Pooling) -> torch.Tensor:
    if pooling.kind != "grid":
        pool = F.max_pool2d if pooling.kind == "max" else F.avg_pool2d
        return pool(x, pooling.size, pooling.stride, ceil_mode=True)
    rows, columns = map(torch.tensor, pooling.weights(x.shape[2:]))
    pooled = torch.kron(rows, columns) @ x.permute(0, 2, 3, 1).flatten(1, 2)
    return pooled.unflatten(1, (len(rows), len(columns))).permute(0, 3, 1, 2)


class TorchFeatures(Learner):
    """Channels last, and with the whitening folded into a convolution."""

    def __init__(self, model: Trained) -> None:
        self._stages = model.network.stages
        self._weights = {path: torch.tensor(array) for path, array in model.weights.items()}

    def _respond(self, x: torch.Tensor, stage: Stage, branch: Branch) -> torch.Tensor:
        def array(name: str) -> torch.Tensor:
            return self._weights[f"{branch.name}/{name}"]

        W, (pad_y, pad_x) = array("W"), branch.pad
        if branch.whitening is None:
            u = F.conv2d(x, W, stride=branch.stride, padding=branch.pad)
            return torch.eq(u, u.amax(1, keepdim=True), out=u)
        x = F.pad(x, (pad_x, pad_x, pad_y, pad_y), "replicate") if pad_y or pad_x else x
        whitening = array("basis") * array("gains")[:, None]
        offset = whitening @ array("mean")
        if branch.contrast is not None:
            whitening = whitening - whitening.mean(1, keepdim=True)
        components = F.conv2d(x, whitening.view(-1, *W.shape[1:]), stride=branch.stride)
        if branch.contrast is not None:
            powers = torch.stack([x.mean(1), x.square().mean(1)], 1)
            mean, square = F.avg_pool2d(powers, branch.kernel, branch.stride).split(1, 1)
            components *= (square - mean**2 + array("contrast_floor")).rsqrt_()
        components = components.permute(0, 2, 3, 1).sub_(offset)
        u = components @ (W.flatten(1) @ array("basis").T).T
        u -= components.norm(dim=3, keepdim=True) * (stage.threshold / len(offset) ** 0.5)
        return u.relu_().permute(0, 3, 1, 2)

    @torch.no_grad()
    def features(self, x: np.ndarray) -> np.ndarray:
        maps, seen = torch.tensor(x).to(memory_format=torch.channels_last), []
        for stage in self._stages:
            parts = [self._respond(maps, stage, branch) for branch in stage.branches]
            maps = _pool(parts[0] if len(parts) == 1 else torch.cat(parts, 1), stage.pooling)
            maps = maps.sqrt_() if stage.root else maps
            if stage.shortcut:
                seen.append(_pool(maps, stage.shortcut))
        return torch.cat([each.flatten(1) for each in (*seen, maps)], 1).numpy()
