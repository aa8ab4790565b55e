"""A network as plain data, from which both the Chainer graph and the kernels are built."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Literal

from convcp.errors import InputError

Pair = tuple[int, int]  # (height, width)
Shape = tuple[int, int, int]  # (channels, height, width)

CONSCIENCE = 5.0  # C of equation 2
DECAY = 0.8  # each competitive layer learns this much slower than the one counted before it


def as_pair(value: int | Pair) -> Pair:
    return (value[0], value[1]) if hasattr(value, "__getitem__") else (value, value)


def _without_defaults(part: Any) -> Any:
    if is_dataclass(part):
        values = ((field, getattr(part, field.name)) for field in fields(part))
        return {f.name: _without_defaults(value) for f, value in values if value != f.default}
    return [_without_defaults(each) for each in part] if isinstance(part, tuple) else part


@dataclass(frozen=True)
class Branch:
    """One competitive layer. It sees the stage's input cropped, then padded with zeros."""

    name: str
    filters: int
    kernel: Pair
    stride: Pair = (1, 1)
    pad: Pair = (0, 0)
    crop: Pair = (0, 0)

    def output_size(self, size: Pair) -> Pair:
        height, width = (
            (n + 2 * (pad - crop) - kernel) // stride + 1 if n > 2 * crop else 0
            for n, kernel, stride, pad, crop in zip(
                size, self.kernel, self.stride, self.pad, self.crop, strict=True
            )
        )
        return height, width


@dataclass(frozen=True)
class Pooling:
    """Max-pooling whose last window may hang over the edge, as Chainer's `cover_all` does."""

    size: Pair
    stride: Pair

    def __post_init__(self) -> None:
        if not all(0 < step <= size for step, size in zip(self.stride, self.size, strict=True)):
            raise InputError(f"{self} would skip pixels; use a stride from 1 to the size")

    def output_size(self, size: Pair) -> Pair:
        height, width = (
            (n - window + stride - 1) // stride + 1
            for n, window, stride in zip(size, self.size, self.stride, strict=True)
        )
        return height, width


@dataclass(frozen=True)
class Stage:
    """Parallel branches, each activated by itself, joined on the channel axis and pooled."""

    branches: tuple[Branch, ...]
    pooling: Pooling
    activation: Literal["wsa", "identity"] = "wsa"

    @property
    def filters(self) -> int:
        return sum(branch.filters for branch in self.branches)


@dataclass(frozen=True)
class Network:
    name: str
    stages: tuple[Stage, ...]
    readout: str = "fc3"  # the linear layer's name in weight files

    def shapes(self, picture: Shape) -> list[Shape]:
        """The input of each stage, and last the output. Refuses pictures that don't fit."""
        shapes = [picture]
        pictures = f"pictures of {picture[1]}x{picture[2]}"
        for number, stage in enumerate(self.stages, 1):
            sizes = {branch.output_size(shapes[-1][1:]) for branch in stage.branches}
            pooled = stage.pooling.output_size(min(sizes))
            if min(*min(sizes), *pooled) < 1:
                raise InputError(
                    f"{pictures} are too small for {self.name}: nothing is left after "
                    f"stage {number}; use larger pictures or a smaller network"
                )
            if len(sizes) > 1:
                raise InputError(
                    f"{pictures} don't fit {self.name}: the branches of stage {number} give "
                    f"different sizes, {sorted(sizes)}; resize the pictures"
                )
            shapes.append((stage.filters, *pooled))
        return shapes

    def signature(self) -> str:
        """The description as text. Defaults are left out, so that a new option changes none."""
        return repr(_without_defaults(self))

    def dampings(self) -> dict[str, float]:
        """Each layer's share of the learning rate: last stage first, branches in order."""
        branches = [branch for stage in reversed(self.stages) for branch in stage.branches]
        return {branch.name: DECAY**k for k, branch in enumerate(branches)}

    def narrowed(self, divisor: int) -> "Network":
        """The same network with the number of filters in every layer divided."""

        def narrow(stage: Stage) -> Stage:
            branches = (replace(b, filters=max(1, b.filters // divisor)) for b in stage.branches)
            return replace(stage, branches=tuple(branches))

        return replace(self, name=f"{self.name}/{divisor}", stages=tuple(map(narrow, self.stages)))
