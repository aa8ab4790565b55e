"""Patches drawn at random, and filters that start as such patches."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from convcp.kernels.cpu.stack import CpuStack
from convcp.links.patch_convolution import cut_patches
from convcp.models.chains import Stack
from convcp.models.description import Branch, Shape
from convcp.training.sampling import Stream

Scale = Callable[[np.ndarray], np.ndarray]  # from stored pictures to the network's float32 input

START_PICTURES = 400
CANDIDATES = 8  # patches drawn for each filter, since many are blank or alike


def random_batches(
    pictures: np.ndarray, scale: Scale, count: int, batch: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Up to `count` different pictures. Only those are read, should they lie on a disk."""
    chosen = np.sort(rng.choice(len(pictures), min(count, len(pictures)), replace=False))
    for start in range(0, len(chosen), batch):
        yield scale(pictures[chosen[start : start + batch]])


def draw_patches(x: Any, branch: Branch, count: int, rng: np.random.Generator) -> Any:
    """`count` of the patches that the branch sees in x, with replacement, as (patch, tap)."""
    patches = cut_patches(x, branch)
    return patches[tuple(rng.integers(n, size=count) for n in patches.shape[:3])].reshape(count, -1)


def choose_distinct(patches: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices of up to `count` patches that differ in direction and are not zero.

    Filters that started alike would tie at every position, and stay alike for ever.
    """
    lengths = np.linalg.norm(patches, axis=1)
    usable = np.flatnonzero(lengths > 1e-4 * lengths.max())
    directions = patches[usable] / lengths[usable, None]
    projections = np.einsum("pt,tk->pk", directions, rng.normal(size=(patches.shape[1], 3)))
    _, distinct = np.unique(projections.round(3), axis=0, return_index=True)
    return rng.permutation(usable[distinct])[:count]


def start_from_data(
    stack: Stack,
    pictures: np.ndarray,
    scale: Scale,
    seed: int,
    winner_ratio: float = 0.0,
    picture: Shape | None = None,
) -> None:
    """Set the filters of a poster's network to patches of each layer's input, first stage first.

    Where there are too few distinct patches, the other filters stay as they are. `picture` is the
    shape that `scale` gives, if it crops.
    """
    network, picture = stack.network, picture or pictures.shape[1:]
    rng = np.random.default_rng([seed, Stream.START])
    shapes, count = network.shapes(picture), min(START_PICTURES, len(pictures))
    for depth, stage in enumerate(network.stages):
        weights = {link.name: (link.W.array, link.b.array) for link in stack.children()}
        earlier = replace(network, stages=network.stages[:depth])
        below = CpuStack(earlier, picture, weights, winner_ratio) if depth else None
        drawn: dict[Branch, list[np.ndarray]] = {branch: [] for branch in stage.branches}
        for x in random_batches(pictures, scale, count, 8, rng):
            if below is not None:
                x = below.features(x).toarray().reshape(-1, *shapes[depth])
            for branch, patches in drawn.items():
                share = -(-CANDIDATES * branch.filters * len(x) // count)
                patches.append(draw_patches(x, branch, share, rng))
        for branch, patches in drawn.items():
            link, candidates = stack[branch.name], np.concatenate(patches)
            chosen = candidates[choose_distinct(candidates, branch.filters, rng)]
            link.W.array[: len(chosen)] = chosen.reshape(-1, *link.W.shape[1:])
            link.norm()
