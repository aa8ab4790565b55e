"""Weights and filter pictures saved along the way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from convcp.errors import InputError
from convcp.plots import save_filters
from convcp.training.settings import Schedule
from convcp.training.storage import ATTACHED, Arrays, Notes, fingerprint, prefixed, write_arrays

# The original's names for the two chains, as in `-K model.conv2` and `-K fc.conv1`.
STACK, READOUT = "model", "fc"
Chains = Mapping[str, Arrays]
_OF_LABELS = ("classes", "selected", "whole")  # notes that mean nothing to a stack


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


def write_chains(folder: Path, names: Mapping[str, str], chains: Chains, notes: Notes) -> None:
    """Write the chains that `names` has a file's name for, with a job's `notes`."""
    for chain, name in names.items():
        if chain == READOUT:
            attached = notes[ATTACHED] | prefixed("stack", chains[STACK])
            own = notes | {"stack": fingerprint(chains[STACK]), ATTACHED: attached}
        else:
            own = {key: note for key, note in notes.items() if key not in _OF_LABELS}
        write_arrays(folder / name, chains[chain], own)


@dataclass(frozen=True)
class Snapshots:
    save_every: int | None = None  # epochs
    picture_every: int | None = None
    layer: str | None = None  # to picture; by default all

    def check(self, chains: Chains) -> None:
        if self.picture_every is not None or self.layer is not None:
            find_filters(chains, self.layer)

    def take(
        self,
        schedule: Schedule,
        done: int,
        chains: Callable[[], Chains],
        folder: Path,
        final_names: Mapping[str, str],
        notes: Notes,
    ) -> None:
        """Files are named as the final ones, with the epoch in place of "fin"."""
        epoch = f"{done // schedule.iterations_per_epoch:04d}"
        if schedule.ends_epoch(done, self.save_every):
            names = {chain: name.replace("fin", epoch) for chain, name in final_names.items()}
            write_chains(folder, names, chains(), notes)
        if schedule.ends_epoch(done, self.picture_every):
            draw_filters(chains(), self.layer, folder, f"_{epoch}")
