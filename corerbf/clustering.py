"""CoRe learning as a scikit-learn clusterer."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from corerbf.base import CoReEstimator, new_rows
from corerbf.cluster_learner import ClusterLearner
from corerbf.geometry import nearest_center, responses
from corerbf.learners import Learner, PaperLearner
from corerbf.parameters import COUNT, check_parameters

REFINED = {"threshold": 0.95, "prune_threshold": 3.6, "suppression": 1.0}
# The values that reproduce the paper's Figure 2, relative to the spread of its data.
PAPER = {
    "threshold": 0.42,
    "prune_threshold": 0.82,
    "suppression": 1.0,
    "width": 0.3,
    "center_rate": 0.024,
    "width_rate": 0.0004,
}


class CoReClustering(TransformerMixin, ClusterMixin, CoReEstimator):
    """Finds compact clusters, and how many there are, by competitive repetition suppression.

    Arguments left None take the rule's defaults, none of which depends on the data's origin
    or scale. docs/corerbf.md lists them.

    Parameters
    ----------
    rule : "refined" or "paper"
        The paper's rule needs `width` and the rates tuned for each data set.
    n_units : int
        Units at the start. The refined rule takes at least 64, and more if the data needs them.
    max_units : int
        The most clusters that the refined rule may return. If the data has more, it warns.
    epochs : int
        Passes of `fit`. By default the refined rule stops once the count is steady.
    threshold : float
        θ: units that respond this much form the winners pool.
    prune_threshold : float
        θ_pr: less relevant units are pruned. For the refined rule, it is the least distance
        between two clusters, in standard deviations.
    width, center_rate, width_rate : float
        σ of a new unit, α_c and α_σ, in the data's units. For the paper's rule only.
    suppression : float
        A factor on the losers' error. 0 turns repetition suppression off.
    sharpness : float
        q of the softmax in equation 3. By default the exact maximum is used.
    keep_history : bool
        Whether to record each epoch in `history_`.
    random_state : int or RandomState

    Attributes
    ----------
    n_units_ : int
        The number of clusters.
    cluster_centers_, widths_, relevance_ : arrays with a row for each unit
    labels_ : array
        The nearest centre of each row last trained on.
    n_iter_ : int
        Epochs so far.
    history_ : History or None
    """

    _rules: ClassVar[dict] = {"refined": (ClusterLearner, REFINED), "paper": (PaperLearner, PAPER)}
    _allowed: ClassVar[dict] = {
        **CoReEstimator._allowed,
        "max_units": COUNT,
    }

    def __init__(
        self,
        *,
        rule: str = "refined",
        n_units: int | None = None,
        max_units: int = 2048,
        epochs: int | None = None,
        threshold: float | None = None,
        prune_threshold: float | None = None,
        width: float | None = None,
        center_rate: float | None = None,
        width_rate: float | None = None,
        suppression: float | None = None,
        sharpness: float | None = None,
        keep_history: bool = False,
        random_state: Any = None,
    ) -> None:
        self.rule = rule
        self.n_units = n_units
        self.max_units = max_units
        self.epochs = epochs
        self.threshold = threshold
        self.prune_threshold = prune_threshold
        self.width = width
        self.center_rate = center_rate
        self.width_rate = width_rate
        self.suppression = suppression
        self.sharpness = sharpness
        self.keep_history = keep_history
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn the units from scratch. `y` is ignored."""
        check_parameters(self, self._allowed)
        rows = validate_data(self, X, dtype=np.float64)
        learner, patterns = self._start(rows, max_units=self.max_units)
        self._learner = learner
        self._train(learner, patterns, self.epochs)
        if self.rule == "refined" and self.epochs is None and not learner.settled:
            warnings.warn(
                f"The number of clusters was still changing after {self.n_iter_} epochs: some "
                "are on the verge of being separate. A higher prune_threshold joins them.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self._publish(patterns)

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        """Run one epoch over these rows, carrying on from any earlier call or `fit`."""
        check_parameters(self, self._allowed)
        first = not self.__sklearn_is_fitted__()
        rows = validate_data(self, X, dtype=np.float64, reset=first)
        if first:
            self._learner, patterns = self._start(rows, max_units=self.max_units)
        elif not isinstance(self._learner, self._rules[self.rule][0]):
            raise ValueError("partial_fit cannot change rule midway. Call fit to start again.")
        elif self._n_alike and (rows != self._frame.origin).any():
            # Copies of one row have no spread, so only now is there a scale to learn in.
            so_far = np.vstack([np.tile(self._frame.origin, (self._n_alike, 1)), rows])
            n_iter, history = self.n_iter_, self.history_
            self._learner, patterns = self._start(so_far, max_units=self.max_units)
            self.n_iter_, self.history_ = n_iter, history
        else:
            patterns = self._frame.enter(rows)
            self._n_alike += len(rows) if self._n_alike else 0
            self._learner.hyper = self._hyperparameters(max_units=self.max_units)
            self._learner.expect(patterns)
        self._train(self._learner, patterns, epochs=1)
        return self._publish(patterns[-len(rows) :])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The index of each row's nearest centre."""
        rows = new_rows(self, X)
        return nearest_center(self._frame.enter(rows), self._learner.layer.centers)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Each unit's response to each row, from 0 to 1 (equation 9)."""
        rows = new_rows(self, X)
        layer = self._learner.layer
        return responses(self._frame.enter(rows), layer.centers, layer.widths)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Names for the columns of `transform`: coreclustering0, coreclustering1 and so on."""
        # Called for its checks: that we are fitted, and on these features.
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{unit}" for unit in range(self.n_units_)], dtype=object)

    def _start(self, X: np.ndarray, **extra: Any) -> tuple[Learner, np.ndarray]:
        learner, patterns = super()._start(X, **extra)
        self._n_alike = 0 if patterns.any() else len(X)
        return learner, patterns

    def _publish(self, patterns: np.ndarray) -> Self:
        _, self.cluster_centers_, self.widths_, self.relevance_ = self._snapshot(self._learner)
        self.labels_ = nearest_center(patterns, self._learner.layer.centers)
        self._is_fitted = True
        return self
