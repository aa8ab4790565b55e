"""Patches drawn at random, and filters that start as such patches."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from convcp.datasets.samples import Samples
from convcp.kernels.cpu.drawn import gather
from convcp.kernels.cpu.stack import CpuStack, Weights
from convcp.models.description import Branch, Network
from convcp.training.sampling import Stream
from convcp.training.storage import Arrays

START_PICTURES = 400
CANDIDATES = 8  # patches drawn for each filter, since many are blank or alike


def by_layer(network: Network, weights: Arrays) -> Weights:
    """As the kernels of the poster's networks take them."""
    return {b.name: (weights[f"{b.name}/W"], weights[f"{b.name}/b"]) for b in network.branches}


def random_batches(
    samples: Samples, count: int, batch: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """`count` different pictures. Only those are read, should they lie on a disk."""
    chosen = np.sort(rng.choice(len(samples), count, replace=False))
    return (samples.batch(chosen[start : start + batch]) for start in range(0, count, batch))


def draw_patches(x: Any, branch: Branch, count: int, rng: np.random.Generator) -> Any:
    """`count` of the patches that the branch sees in x, with replacement, as (patch, tap)."""
    from convcp.links.patch_convolution import cut_patches  # brings Chainer

    view = cut_patches(x, branch)
    places = np.array([rng.integers(n, size=count) for n in view.shape[:3]])
    gather(view, places, patches := np.empty((count, *view.shape[3:]), view.dtype))
    return patches.reshape(count, -1)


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
    network: Network, weights: Arrays, samples: Samples, seed: int, winner_ratio: float = 0.0
) -> None:
    """Set the filters of a poster's network to patches of each layer's input, first stage first.

    Where there are too few distinct patches, the other filters stay as they are.
    """
    rng, picture = np.random.default_rng([seed, Stream.START]), samples.picture
    shapes, count = network.shapes(picture), min(START_PICTURES, len(samples))
    for depth, stage in enumerate(network.stages):
        earlier, layers = (
            replace(network, stages=network.stages[:depth]),
            by_layer(network, weights),
        )
        below = CpuStack(earlier, picture, layers, winner_ratio) if depth else None
        drawn: list[list[np.ndarray]] = [[] for _ in stage.branches]
        for x in random_batches(samples, count, 8, rng):
            if below is not None:
                x = below.features(x).toarray().reshape(-1, *shapes[depth])
            for branch, patches in zip(stage.branches, drawn, strict=True):
                share = -(-CANDIDATES * branch.filters * len(x) // count)
                patches.append(draw_patches(x, branch, share, rng))
        for branch, patches in zip(stage.branches, drawn, strict=True):
            W, candidates = layers[branch.name][0], np.concatenate(patches)
            chosen = candidates[choose_distinct(candidates, branch.filters, rng)]
            W[: len(chosen)] = chosen.reshape(-1, *W.shape[1:])
            W /= np.sqrt((W * W).sum(axis=(1, 2, 3), keepdims=True))
