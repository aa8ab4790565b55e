"""The paper's RBF network as a scikit-learn classifier."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import validate_data

from corerbf.base import CoReEstimator, labelled_rows, new_rows
from corerbf.geometry import chunks, responses
from corerbf.learners import CodebookLearner, PaperLearner
from corerbf.output import RIDGE, descend, fit_temperature, least_squares, reduce_problem
from corerbf.parameters import FRACTION, POSITIVE, check_parameters, one_of

REFINED = {"threshold": 0.9999, "prune_threshold": 2.0, "suppression": 0.1, "width": 1.0}
# The values that reproduce the paper's Table 1, relative to the spread of Iris.
PAPER = {
    "threshold": 0.9,
    "prune_threshold": 0.95,
    "suppression": 1.0,
    "width": 1.4,
    "center_rate": 0.025,
    "width_rate": 0.005,
}


class CoReRBFClassifier(ClassifierMixin, CoReEstimator):
    """An RBF network whose units are placed without labels, by CoRe learning.

    Arguments left None take the rule's defaults, none of which depends on the data's origin
    or scale. docs/corerbf.md lists them.

    Parameters
    ----------
    rule : "refined" or "paper"
        The paper's rule needs `width` and the rates tuned for each data set.
    n_units : int
        Units at the start.
    epochs : int
    threshold : float
        θ: units that respond this much form the winners pool.
    prune_threshold : float
        θ_pr: less relevant units are pruned. For the refined rule, it is the fewest rows
        that a unit must be nearest to.
    width : float
        σ of a new unit, in the data's units.
    center_rate, width_rate : float
        α_c and α_σ. For the paper's rule only.
    suppression : float
        A factor on the losers' error. 0 turns repetition suppression off.
    sharpness : float
        q of the softmax in equation 3. By default the exact maximum is used.
    output : "least_squares" or "gradient_descent"
        The latter is the paper's: it runs alongside the rule, then on to convergence.
    output_rate : float
        The rate of the descent alongside the rule. It is divided by the number of units.
    ridge : float
        The penalty on the squared output weights.
    keep_history : bool
        Whether to record each epoch in `history_`.
    random_state : int or RandomState

    Attributes
    ----------
    classes_ : array
    n_units_ : int
    centers_, widths_, relevance_ : arrays with a row for each unit
    coef_ : array of classes × units
    intercept_ : array
        Zero for the paper's rule, whose network has no bias.
    temperature_ : float
        Divides the outputs before the softmax of `predict_proba`.
    n_iter_, n_output_steps_ : int
        Epochs of the rule, and steps of gradient descent after them.
    history_ : History or None
    """

    _rules: ClassVar[dict] = {"refined": (CodebookLearner, REFINED), "paper": (PaperLearner, PAPER)}
    _allowed: ClassVar[dict] = {
        **CoReEstimator._allowed,
        "output": one_of("least_squares", "gradient_descent"),
        "output_rate": FRACTION,
        "ridge": POSITIVE,
    }

    def __init__(
        self,
        *,
        rule: str = "refined",
        n_units: int | None = None,
        epochs: int | None = None,
        threshold: float | None = None,
        prune_threshold: float | None = None,
        width: float | None = None,
        center_rate: float | None = None,
        width_rate: float | None = None,
        suppression: float | None = None,
        sharpness: float | None = None,
        output: str = "least_squares",
        output_rate: float = 0.5,
        ridge: float = RIDGE,
        keep_history: bool = False,
        random_state: Any = None,
    ) -> None:
        self.rule = rule
        self.n_units = n_units
        self.epochs = epochs
        self.threshold = threshold
        self.prune_threshold = prune_threshold
        self.width = width
        self.center_rate = center_rate
        self.width_rate = width_rate
        self.suppression = suppression
        self.sharpness = sharpness
        self.output = output
        self.output_rate = output_rate
        self.ridge = ridge
        self.keep_history = keep_history
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, X_unlabeled: ArrayLike | None = None) -> Self:
        """Learn the units from X and `X_unlabeled`, and the output layer from X and y."""
        check_parameters(self, self._allowed)
        rows, classes, labels = labelled_rows(self, X, y)
        if X_unlabeled is not None:
            more = validate_data(
                self, X_unlabeled, dtype=np.float64, reset=False, ensure_min_samples=0
            )
            rows = np.vstack([rows, more])
        descending = self.output == "gradient_descent"
        learner, patterns = self._start(
            rows, n_outputs=len(classes) * descending, output_rate=float(self.output_rate)
        )
        self._train(learner, patterns, self.epochs, labels)
        self._layer, self._has_bias = learner.layer, learner.has_bias
        _, self.centers_, self.widths_, self.relevance_ = self._snapshot(learner)

        labelled = patterns[: len(labels)]
        problem = reduce_problem(self._design, labelled, labels, self.ridge)
        if descending:
            so_far = np.vstack([learner.layer.weights, learner.bias.reshape(-1, len(classes))])
            weights, self.n_output_steps_ = descend(*problem, so_far)
        else:
            weights, self.n_output_steps_ = least_squares(*problem), 0
        self.coef_ = weights[: self.n_units_].T
        self.intercept_ = weights[-1] if learner.has_bias else np.zeros(len(classes))
        self.classes_ = classes
        self.temperature_ = fit_temperature(self._outputs(labelled), labels)
        self._is_fitted = True
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The outputs of equation 16; for two classes, the second less the first."""
        rows = new_rows(self, X)
        outputs = self._outputs(self._frame.enter(rows))
        return outputs[:, 1] - outputs[:, 0] if len(self.classes_) == 2 else outputs

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the highest output."""
        rows = new_rows(self, X)
        return self.classes_[self._outputs(self._frame.enter(rows)).argmax(1)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """A softmax of the outputs, at a temperature fitted to the training rows."""
        rows = new_rows(self, X)
        return softmax(self._outputs(self._frame.enter(rows)) / self.temperature_, axis=1)

    def _design(self, patterns: np.ndarray) -> np.ndarray:
        y = responses(patterns, self._layer.centers, self._layer.widths)
        return np.hstack([y, np.ones((len(y), 1))]) if self._has_bias else y

    def _outputs(self, patterns: np.ndarray) -> np.ndarray:
        centers, widths = self._layer.centers, self._layer.widths
        parts = [responses(patterns[r], centers, widths) @ self.coef_.T for r in chunks(patterns)]
        return np.vstack(parts) + self.intercept_
