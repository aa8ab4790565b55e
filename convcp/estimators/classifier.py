"""Competitive features with a linear read-out, as a scikit-learn classifier."""

from dataclasses import asdict
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d

from convcp.datasets.layout import ChannelAxis
from convcp.errors import InputError
from convcp.estimators.base import CompetitiveEstimator
from convcp.estimators.readout import Readout
from convcp.estimators.samples import Samples, Source
from convcp.models.description import Network
from convcp.models.modern import MODERN
from convcp.training import margin
from convcp.training.storage import Arrays, Notes, prefixed, under


class CompetitiveClassifier(ClassifierMixin, CompetitiveEstimator):
    """`CompetitiveFeatures`, learned without the labels, under a linear support vector machine.

    Parameters
    ----------
    network, channel_axis, n_filters, iterations, start, frames, batch_size, random_state, verbose
        As for `CompetitiveFeatures`.
    penalty : float
        On the read-out's squared weights. It doesn't depend on the data's scale.
    mirror : "auto" or bool
        Whether to average each sample's features with its mirror image's. "auto" does so for
        pictures, if that lowers the leave-one-out loss of the training samples.

    Attributes
    ----------
    classes_ : array
    coef_, intercept_ : arrays with a row for each class
    mirror_ : bool
    network_, stack_, preprocessing_, n_iter_
        As for `CompetitiveFeatures`.
    """

    readout_: Readout
    _saved_as = "CompetitiveClassifier"
    _parameter_constraints: ClassVar[dict] = {
        **CompetitiveEstimator._parameter_constraints,
        "penalty": [Interval(Real, 0, None, closed="neither")],
        "mirror": [StrOptions({"auto"}), "boolean"],
    }

    def __init__(
        self,
        network: str | Network = MODERN,
        *,
        channel_axis: ChannelAxis = "auto",
        n_filters: Any = "auto",
        iterations: Any = "auto",
        start: str = "auto",
        frames: int = 4,
        batch_size: Any = "auto",
        penalty: float = margin.PENALTY,
        mirror: Any = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            network,
            channel_axis=channel_axis,
            n_filters=n_filters,
            iterations=iterations,
            start=start,
            frames=frames,
            batch_size=batch_size,
            random_state=random_state,
            verbose=verbose,
        )
        self.penalty = penalty
        self.mirror = mirror

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "readout_")

    @property
    def coef_(self) -> np.ndarray:
        return self.readout_.W

    @property
    def intercept_(self) -> np.ndarray:
        return self.readout_.b

    def fit(self, X: Any, y: Any, X_unlabeled: Any = None) -> Self:
        """Learn the filters from X and `X_unlabeled`, and the read-out from X and y.

        No value of y is special: -1 is a class like any other.
        """
        self._validate_params()
        sources = self._sources(X, X_unlabeled)
        y = _checked_labels(y, sources[0])
        return self._begin(sources, y, np.unique(y), more_to_come=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, X_unlabeled: Any = None) -> Self:
        """Teach the read-out another batch. The first call names all `classes`.

        The first call also learns the filters, from its X and `X_unlabeled`. They then stay as they
        are, since the read-out's weights would not fit other filters.
        """
        self._validate_params()
        sources = self._sources(X, X_unlabeled)
        y = _checked_labels(y, sources[0])
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise InputError("classes must be passed on the first call to partial_fit")
            return self._begin(sources, y, np.unique(classes), more_to_come=True)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes differs from {self.classes_}; leave it out, or call fit")
        if len(sources) > 1:
            raise InputError("the filters are learned already; pass X_unlabeled in the first call")
        if not len(self.readout_.labels):  # with nothing to rehearse, a batch would undo the rest
            raise InputError(
                "this classifier was saved without the samples that partial_fit rehearses; "
                "save it with keep_samples=True, or call fit"
            )
        labels = _numbered(y, self.classes_)
        self.readout_ = self._taught(self.readout_, self._samples(sources[0]), labels)
        return self

    def _begin(
        self, sources: list[Source], y: np.ndarray, classes: np.ndarray, more_to_come: bool
    ) -> Self:
        if len(classes) < 2:
            raise InputError(f"y has only one class, {classes.tolist()}; give two or more")
        labels = _numbered(y, classes)
        # On a copy, so that a fit that fails or is stopped leaves no new filters under old weights.
        new = type(self)(**self.get_params())
        new._learn_filters(sources, more_to_come)
        samples = Samples(new.preprocessing_, sources[:1])
        new.classes_, new.mirror_ = classes, new._mirroring_helps(samples, labels)
        blank = Readout.blank(len(classes), new.stack_.width(samples.layout))
        new.readout_ = new._taught(blank, samples, labels)
        self.__dict__.update(new.__dict__)
        return self

    def _mirroring_helps(self, samples: Any, labels: np.ndarray) -> bool:
        if self.mirror != "auto":
            return bool(self.mirror)
        if samples.layout.kind != "pictures" or len(np.unique(labels)) < 2:
            return False
        features = super()._feature_map()
        losses = margin.compare_mirroring(features, samples, labels, self.seed_, self._batch)
        return margin.mirroring_helps(losses)

    def _feature_map(self) -> margin.FeatureMap:
        features = super()._feature_map()
        return margin.mirrored(features) if self.mirror_ else features

    def _taught(self, readout: Readout, samples: Samples, labels: np.ndarray) -> Readout:
        batches = self._in_batches(self._feature_map(), samples)
        with self._progress("read-out", 0) as bar:
            return readout.after(batches, labels, float(self.penalty), self.seed_, bar.update)

    def class_scores(self, X: Any) -> np.ndarray:
        """A column for each class, also where there are two. They are not probabilities."""
        samples = self._samples(X)
        batches = self._in_batches(self._feature_map(), samples)
        return np.concatenate([self.readout_.scores(rows) for rows in batches])

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's score; for two classes, half of the second's lead over the first."""
        scores = self.class_scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = self.class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def save(self, path: str | Path, *, keep_samples: bool = False) -> None:
        """Write everything that `load` needs into one HDF5 file, which holds no pickle.

        With `keep_samples` it also holds the features and labels of up to 1,000 training samples,
        which `partial_fit` needs to go on after loading.
        """
        check_is_fitted(self)
        arrays, notes = self._state()
        readout = self.readout_ if keep_samples else self.readout_.without_samples()
        self._write(path, arrays | prefixed("readout", asdict(readout)), notes)

    def _state(self) -> tuple[Arrays, Notes]:
        arrays, notes = super()._state()
        classes = [c.item() if isinstance(c, np.generic) else c for c in self.classes_]
        notes |= {"classes": classes, "class_type": self.classes_.dtype.str, "mirror": self.mirror_}
        return arrays, notes

    def _restore(self, arrays: Arrays, notes: Notes, source: str) -> None:
        super()._restore(arrays, notes, source)
        self.classes_ = np.array(notes["classes"], notes["class_type"])
        self.mirror_, self.readout_ = notes["mirror"], Readout(**under("readout", arrays))
        shape = len(self.classes_), self.stack_.width(self.preprocessing_.layout)
        if (self.coef_.shape, self.intercept_.shape) != (shape, shape[:1]):
            raise InputError(f"the read-out in {source} doesn't fit its network; save it again")


def _checked_labels(y: Any, source: Source) -> np.ndarray:
    if y is None:
        raise InputError("CompetitiveClassifier requires y to be passed, but the target y is None")
    y = np.asarray(y)
    y = column_or_1d(y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y)  # MedMNIST's is a column
    if source.shape[:1] != y.shape or not len(y):
        raise InputError(
            f"y has {len(y)} labels for X of shape {source.shape}; give one for each sample, with "
            "the samples on the first axis, and those without a label as X_unlabeled"
        )
    if any(label is None or label != label for label in set(y.tolist())):
        raise InputError("y contains NaN or None; pass samples without a label as X_unlabeled")
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return y


def _numbered(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    if unknown := set(y.tolist()) - set(classes.tolist()):
        raise InputError(
            f"y has the label {unknown.pop()!r}, which is not among the classes; "
            "name them all in the first call to partial_fit"
        )
    return np.searchsorted(classes, y)
