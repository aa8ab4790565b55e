import numpy as np
import pytest

from convcp.datasets import load_dataset


@pytest.fixture(autouse=True)
def few_patches(shrink_modern):
    shrink_modern()


@pytest.fixture(scope="session")
def small():
    return {"n_filters": 32, "iterations": 2}


@pytest.fixture(scope="session")
def digits():
    """900 digits of 14×14 bytes."""
    data = load_dataset("mnist-sample")
    return data.x_train[:900, 0, ::2, ::2].copy(), data.t_train[:900]


@pytest.fixture(scope="session")
def waves():
    """Slow (-1) and fast (+1) waves of any phase, which no linear map tells apart."""
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 80)
    phase = np.arange(40) * (0.6 + 0.3 * y[:, None]) + rng.uniform(0, 7, (80, 1))
    return np.sin(phase) + 0.1 * rng.normal(size=phase.shape), y


@pytest.fixture(scope="session")
def clips():
    """Noise that drifts left or right, and wraps around: no single frame gives the direction."""
    rng = np.random.default_rng(0)
    y, stills = rng.choice([-1, 1], 60), rng.integers(0, 256, (60, 8, 10), np.uint8)
    frames = [[np.roll(x, k * t, 1) for t in range(7)] for x, k in zip(stills, y, strict=True)]
    return np.array(frames), y
