"""Weights and filter pictures saved along the way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from convcp.errors import InputError
from convcp.plots import save_filters
from convcp.training.runs import Every
from convcp.training.storage import Arrays
from convcp.training.trained import Trained

# The original's names for the two chains, as in `-K model.conv2` and `-K fc.conv1`.
STACK, READOUT = "model", "fc"
Chains = Mapping[str, Arrays]


def find_filters(chains: Chains, layer: str | None) -> Arrays:
    """The filters of one convolutional layer, or of all, by full name."""
    found = {
        f"{chain}.{path.removesuffix('/W').replace('/', '.')}": array
        for chain, arrays in chains.items()
        for path, array in arrays.items()
        if path.endswith("/W") and array.ndim == 4
    }
    chosen = {k: W for k, W in found.items() if layer in (None, k, k.partition(".")[2])}
    if not chosen:
        missing = "convolutional layer" if layer is None else f"layer {layer!r}"
        remedy = f"choose one of {', '.join(found)}" if found else "give the stack's weights"
        raise InputError(f"there is no {missing} to picture; {remedy}")
    return chosen


def draw_filters(chains: Chains, layer: str | None, folder: Path, suffix: str = "") -> list[Path]:
    paths = []
    for name, W in find_filters(chains, layer).items():
        paths.append(folder / f"filters_{name}{suffix}.png")
        save_filters(W, paths[-1])
    return paths


def _chains(trained: Trained) -> Chains:
    return {STACK: trained.weights, READOUT: trained.readout}


def write_chains(trained: Trained, folder: Path, names: Mapping[str, str]) -> None:
    """Write the chains that `names` has a file's name for."""
    for chain, name in names.items():
        (trained if chain == READOUT else trained.without_readout()).save(folder / name)


@dataclass(frozen=True)
class Snapshots:
    save_every: int | None = None  # epochs
    picture_every: int | None = None
    layer: str | None = None  # to picture; by default all

    def every(
        self, epoch: int, now: Callable[[], Trained], folder: Path, final_names: Mapping[str, str]
    ) -> list[Every]:
        """An `epoch` is so many steps. Its number takes the place of "fin" in the names."""
        if self.picture_every is not None or self.layer is not None:
            find_filters(_chains(now()), self.layer)  # a wrong name is refused before the run

        def save(done: int) -> None:
            number = f"{done // epoch:04d}"
            names = {chain: name.replace("fin", number) for chain, name in final_names.items()}
            write_chains(now(), folder, names)

        def draw(done: int) -> None:
            draw_filters(_chains(now()), self.layer, folder, f"_{done // epoch:04d}")

        wanted = (self.save_every, save), (self.picture_every, draw)
        return [Every(epochs * epoch, action) for epochs, action in wanted if epochs]
