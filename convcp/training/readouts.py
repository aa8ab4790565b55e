"""What every read-out offers, and how it is tested."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from convcp.datasets.identity import Seen
from convcp.kernels.cpu import linear
from convcp.training.calibration import Calibration
from convcp.training.features import Features
from convcp.training.losses import classes_ahead
from convcp.training.runs import Every, Loop, Record
from convcp.training.settings import Schedule
from convcp.training.storage import Arrays
from convcp.training.verdicts import Verdicts


@dataclass(frozen=True)
class Lesson:
    """How a read-out learns. `Trained.classifier` chooses one by it."""

    kind: Literal["descent", "converged", "margin"] = "descent"
    seed: int = 0
    mse: bool = False  # squared error, in place of the kind's own loss
    # Of descent, which goes on into the stack unless that is frozen.
    schedule: Schedule = Schedule()
    frozen: bool = True
    # Of the margin. What is None is found out, or taken from the recipe.
    mirror: bool | None = None  # in descent, whether streamed pictures are mirrored at random
    penalty: float | None = None
    class_weights: np.ndarray | None = None
    # Of its earlier lessons.
    rehearsal: Any = None
    seen: Seen | None = None
    calibration: Calibration | None = None


class Readout:
    """From features to a score for each class."""

    name: str  # of the backend, with the stack's
    mirrored: bool | None = None  # whether it takes mirrored features, if it is one that may
    calibration: Calibration | None = None  # that `fit` found on held-out samples

    def fit(self, features: Features, loop: Loop, every: Sequence[Every] = ()) -> Record:
        """Learn the samples' labels, and return what a run's record should say of that."""
        raise NotImplementedError

    def scores(self, features: Any) -> np.ndarray:
        raise NotImplementedError

    def keep_if_room(self, features: Features, quiet: bool) -> None:
        """Compute them once, for steps or tests that would each compute them again."""
        features.keep_if_room(quiet)

    def scores_of_kept(self, features: Features) -> np.ndarray | None:
        """None unless they are kept."""
        return None if features.kept is None else self.scores(features.kept)

    def weights(self) -> Arrays:
        raise NotImplementedError

    def tuned_stack(self) -> Arrays | None:
        """The stack's weights, if they learn with the read-out's."""
        return None


class LinearReadout(Readout):
    """Scores are features @ W.T + b. This one takes sparse features, on the CPU kernels."""

    def __init__(self, name: str, weights: Arrays) -> None:
        self.name = name
        self._paths = sorted(weights)  # of W and b
        self.load(*(weights[path] for path in self._paths))

    def load(self, W: np.ndarray, b: np.ndarray) -> None:
        self._W, self._b = linear.pack(W), b.copy()

    def layer(self) -> tuple[np.ndarray, np.ndarray]:
        return linear.unpack(self._W, len(self._b)), self._b.copy()

    def scores(self, features: csr_array) -> np.ndarray:
        return linear.product(features, self._W, len(self._b)) + self._b

    def weights(self) -> Arrays:
        return dict(zip(self._paths, self.layer(), strict=True))


class _Tally:
    def __init__(self) -> None:
        self.counts = np.zeros(3, np.int64)  # of all samples, the wrong ones, and the far off

    def add(self, scores: np.ndarray, labels: np.ndarray) -> None:
        ahead = classes_ahead(scores, labels)
        self.counts += len(labels), (ahead >= 1).sum(), (ahead >= 5).sum()

    def state(self) -> Arrays:
        return {"counts": self.counts}

    def restore(self, state: Arrays) -> None:
        self.counts = state["counts"]


def errors_of(readout: Readout, test: Features, loop: Loop, *verdicts: Verdicts) -> Record:
    """The error rates in percent. No score is kept, but any `verdicts` are filled in."""
    tally, labels = _Tally(), test.samples.labels

    def take(scores: np.ndarray, rows: Any) -> None:
        tally.add(scores, labels[rows])
        for each in verdicts:
            each.add(scores, rows)

    if (scores := readout.scores_of_kept(test)) is not None:
        take(scores, slice(None))
    else:
        test.feed(lambda x, rows: take(readout.scores(x), rows), loop, tally, *verdicts)
    count, wrong, far_off = tally.counts.tolist()
    return {
        "test_error": 100 * wrong / count,
        "top5_error": 100 * far_off / count,
        "test_samples": count,
    }


class Curve(Every):
    """[iteration, test error] every so many steps before the `last`, which the run itself tests."""

    def __init__(self, steps: int, last: int, errors: Callable[[], Record]) -> None:
        super().__init__(steps, self._test)
        self._last, self._errors = last, errors
        self.points: list[list[float]] = []

    def _test(self, done: int) -> str | None:
        if done == self._last:
            return None
        self.points.append([done, error := self._errors()["test_error"]])
        return f"test error {error:.2f} %"

    def ending_at(self, error: float) -> list[list[float]]:
        """With the run's own last test, if a point falls there."""
        is_due = self._last and not self._last % self.steps
        return [*self.points, [self._last, error]] if is_due else self.points

    def state(self) -> Arrays:
        return {"curve": np.array(self.points)}

    def restore(self, state: Arrays) -> None:
        self.points = [[int(done), error] for done, error in state["curve"].tolist()]
