"""The networks of Bartunov et al. 2018 (arXiv 1807.04587), with each rule's published settings."""

from collections.abc import Mapping
from dataclasses import dataclass

from convcp.baselines.adam import Adam
from convcp.baselines.wiring import Wiring


@dataclass(frozen=True)
class Settings:
    """All but `forward` are for target propagation, and `alpha` for DTP alone."""

    forward: Adam
    inverse: Adam | None = None
    sigma: float = 0.0  # of the noise that the inverses train on
    alpha: float = 0.0  # the step along the gradient that gives the first target


@dataclass(frozen=True)
class Architecture:
    local: tuple[tuple[int, int, int], ...]  # kernel, channels, stride
    hidden: tuple[int, ...]  # fully connected units
    settings: Mapping[str, Settings]  # by rule
    augmented: bool = False  # with flips and crops

    def wirings(
        self, picture: tuple[int, int, int], classes: int, shared: bool = False
    ) -> list[Wiring]:
        """For pictures of (channels, height, width). `shared` gives the convolutional twin."""
        shape, wirings = (picture[1], picture[2], picture[0]), []
        for kernel, channels, stride in self.local:
            wirings.append(Wiring(shape, channels, (kernel, kernel), stride, kernel // 2, shared))
            shape = wirings[-1].outputs
        for units in (*self.hidden, classes):
            wirings.append(Wiring.full(shape, units))
            shape = wirings[-1].outputs
        return wirings


# The paper's Tables 3 and 5. Its α and σ are rounded to three decimals.
NETWORKS = {
    "mnist": Architecture(
        local=((3, 32, 2), (3, 64, 2)),
        hidden=(1024,),
        settings={
            "dtp": Settings(Adam(9.05e-4, 0.99, 1e-4), Adam(1.239e-3, 0.999, 1e-4), 0.099, 0.116),
            "sdtp": Settings(Adam(1.45e-4, 0.99, 1e-6), Adam(1.652e-3, 0.999, 1e-4), 0.062),
            "fa": Settings(Adam(2.19e-4, 0.999, 1e-6)),
            "bp": Settings(Adam(1.33e-4, 0.99, 1e-8)),
            "bp-conv": Settings(Adam(2.97e-4, 0.99, 1e-8)),
        },
    ),
    "cifar10": Architecture(
        local=((5, 64, 2), (5, 128, 2), (3, 256, 1)),
        hidden=(1024,),
        settings={
            "dtp": Settings(Adam(3.2e-5, 0.99, 1e-6), Adam(8.52e-4, 0.999, 1e-4), 0.147, 0.190),
            "sdtp": Settings(Adam(2.0e-5, 0.99, 1e-4), Adam(2.61e-4, 0.999, 1e-6), 0.300),
            "fa": Settings(Adam(2.2e-5, 0.999, 1e-8)),
            "bp": Settings(Adam(4.4e-5, 0.999, 1e-6)),
            "bp-conv": Settings(Adam(1.33e-4, 0.99, 1e-4)),
        },
        augmented=True,
    ),
    "imagenet": Architecture(
        local=(
            (9, 48, 4),
            (3, 48, 2),
            (5, 96, 1),
            (3, 96, 2),
            (3, 192, 1),
            (3, 192, 2),
            (3, 384, 1),
        ),
        hidden=(),
        settings={
            "dtp": Settings(Adam(2.17e-4, 0.99, 1e-6), Adam(2.34e-4, 0.999, 1e-6), 0.193, 0.163),
            "sdtp": Settings(Adam(1.1e-5, 0.999, 1e-6), Adam(1.70e-4, 0.999, 1e-8), 0.169),
            "fa": Settings(Adam(4.3e-5, 0.99, 1e-4)),
            "bp": Settings(Adam(2.4e-5, 0.999, 1e-8)),
            "bp-conv": Settings(Adam(4.9e-5, 0.99, 1e-8)),
        },
    ),
}
