"""NumPy's random numbers, computed on the device."""

import cupy
import numpy as np

from convcp.kernels.cuda.launch import launch_threads


def uniform_pairs(random: np.random.Generator, pairs: int) -> cupy.ndarray:
    """`random.random((2, pairs), np.float32)`, for a `default_rng` that has drawn whole pairs."""
    state, out = random.bit_generator.state["state"], cupy.empty((2, pairs), np.float32)
    words = (np.uint64(word) for name in ("state", "inc") for word in divmod(state[name], 2**64))
    doublings = max(8, pairs.bit_length() - 5)  # the first leap is worth about 30 steps
    launch_threads("draws.draw_uniform", 2**doublings, (*words, doublings, np.int64(pairs), out))
    random.bit_generator.advance(pairs)  # type: ignore[attr-defined]
    return out
