"""Other libraries on the same jobs. They are imported as they run, since they may be missing."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from convcp.datasets.samples import Samples
from convcp.training.batches import TrainingBatches
from convcp.training.features import Features, dense
from convcp.training.learner import Course
from convcp.training.sampling import Stream
from convcp.training.trained import Trained
from surveyed.cases import Yardstick

PICTURES = 32  # in PyTorch's batch of features; its maps then stay in the cache


def torch_features(model: Trained, X: np.ndarray, count: float) -> Yardstick:
    """Those of `count` samples, extrapolated from a batch of X."""
    samples = Samples.of(model.scaling, X)
    ours = Features(model.learner(), samples, PICTURES)
    rows = np.arange(min(len(X), ours.samples_at_once))

    @cache
    def rival() -> Features:
        from surveyed.torch_features import TorchFeatures

        features, x = Features(TorchFeatures(model), samples, PICTURES), samples.batch(rows)
        # A rival that computed something else would make the ratio meaningless. Ties may differ.
        expected = dense(ours.of(x))
        assert np.isclose(features.of(x), expected, rtol=0.01, atol=0.01).mean() > 0.99
        return features

    return Yardstick("PyTorch", lambda: rival().of(samples.batch(rows)), count / len(rows), rival)


def torch_steps(model: Trained, X: np.ndarray, batch: int, count: int) -> Yardstick:
    """So many competitive steps of a poster's network, extrapolated from one."""
    batches = TrainingBatches(Samples.of(model.scaling, X), batch, 0, Stream.PRETRAINING)
    course, x = Course(batches, 1, model.model.recipe.rho, None), batches.at(0)[0]

    @cache
    def rival() -> Any:
        from torch_step import TorchStack

        return TorchStack(model)

    return Yardstick("PyTorch", lambda: rival().step(x, course), count, rival)


def minirocket(X: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Its `predict`, once fitted with the ridge classifier that its authors use."""
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sktime.transformations.rocket import MiniRocket

    rocket = MiniRocket(n_jobs=numba.get_num_threads(), random_state=0)
    ridge = make_pipeline(
        StandardScaler(with_mean=False), RidgeClassifierCV(np.logspace(-3, 3, 10))
    )
    ridge.fit(rocket.fit_transform(X).to_numpy(), y)
    return lambda new: ridge.predict(rocket.transform(new).to_numpy())
