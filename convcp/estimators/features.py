"""Competitive learning as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from convcp.devices import require_memory
from convcp.estimators import stacks
from convcp.estimators.base import CompetitiveEstimator
from convcp.estimators.samples import Source


class CompetitiveFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CompetitiveEstimator):
    """Convolutional features of series, pictures or video, learned by competition without labels.

    X may be memory-mapped, and is then read a batch at a time.

    Parameters
    ----------
    network : "modern", a poster's network such as "mnist_cp", or a Network
        The modern one follows from the data's shape and size.
    channel_axis : "auto", int or None
        The axis of X that holds the channels, or None if it has none. One, two or three further
        axes make series, pictures or video (frames, height, width). "auto" takes (samples, length),
        (samples, height, width), and up to four channels first; it refuses what is ambiguous.
    n_filters : "auto" or int
        In each layer of the last stage.
    iterations : "auto" or int
        Competitive steps; for the modern network, of each stage. 0 leaves the filters untrained.
    start : "auto", "data" or "random"
        Filters start as patches of the data, which "auto" means for the modern network, or at
        random, which it means for the poster's.
    frames : int
        How many frames of a video the first filters span.
    batch_size : "auto" or int
        "auto" is 100, or less for large samples.
    random_state : int, RandomState or None
    verbose : bool
        Whether to show progress bars.

    Attributes
    ----------
    network_ : Network
    stack_ : the network with its `weights`; `stack_.chain()` is the Chainer chain
    preprocessing_ : the samples' `layout`, and each channel's `mean` and `gain`
    n_iter_ : int
        Competitive steps so far.
    """

    _saved_as = "CompetitiveFeatures"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.stack_.width(self.preprocessing_.layout)

    def fit(self, X: Any, y: Any = None, X_unlabeled: Any = None) -> Self:
        """Learn the filters from X and `X_unlabeled`, which is there for pipelines. y is unused."""
        self._validate_params()
        self._learn_filters(self._sources(X, X_unlabeled))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Go on learning, for one pass over X.

        The first call is a `fit` at full width. It settles the scaling and the whitening for good.
        """
        self._validate_params()
        if not self.__sklearn_is_fitted__():
            self._learn_filters([Source(X)], more_to_come=True)
            return self
        samples, stack = self._samples(X), self.stack_
        pictures = len(samples) * len(samples.layout.starts)
        count = stacks.steps_in_a_pass(stack.network, stack.picture, pictures, self._batch)
        steps = range(self.n_iter_, self.n_iter_ + count)
        self.stack_, self.n_iter_ = self._compete(stack, samples, steps, self.seed_), steps.stop
        return self

    def transform(self, X: Any) -> np.ndarray:
        """A dense float32 row for each sample, which doesn't depend on the other samples."""
        samples = self._samples(X)
        shape = len(samples), self._n_features_out
        purpose = f"holding {shape[1]:,} features of {shape[0]:,} samples"
        require_memory(4 * shape[0] * shape[1], purpose, "transform a slice of X at a time")
        rows, done = np.empty(shape, np.float32), 0
        for batch in self._in_batches(self._feature_map(), samples):
            rows[done : done + len(batch)] = batch
            done += len(batch)
        return rows
