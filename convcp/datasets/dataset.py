"""A labelled set of pictures, held in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from convcp.datasets.samples import are_numbers
from convcp.errors import InputError

WHITE = np.float32(255)

Range = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Pictures (N, C, H, W) and their mean (C, H, W) on the 0–255 scale, with int32 labels."""

    name: str
    x_train: np.ndarray = field(repr=False)
    t_train: np.ndarray = field(repr=False)
    x_test: np.ndarray = field(repr=False)
    t_test: np.ndarray = field(repr=False)
    mean: np.ndarray = field(repr=False)
    names: tuple[str, ...] | None = field(default=None, repr=False)  # if not the labels themselves
    value_range: Range = (0.0, 255.0)  # the stored values that became 0 and 255
    unlabelled: str | None = field(default=None, repr=False)  # why all labels are 0, with no test
    remark: str | None = field(default=None, repr=False)  # for the user
    whole: str | None = None  # a hash of all samples, where they came without a test part
    is_selection: bool = False  # of the classes

    is_streamed: ClassVar[bool] = False  # if so, training batches come cropped and flipped

    @property
    def picture_shape(self) -> tuple[int, int, int]:
        channels, height, width = self.x_train.shape[1:]
        return channels, height, width

    @property
    def n_classes(self) -> int:
        if self.names is not None:
            return len(self.names)
        return int(max(self.t_train.max(), self.t_test.max(initial=0))) + 1

    @property
    def classes(self) -> tuple[str, ...]:
        return self.names or tuple(map(str, range(self.n_classes)))

    def parts(self) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
        """Pictures and labels, of the parts that there are."""
        if self.unlabelled:
            return {"train": (self.x_train, None)}
        parts = {"train": (self.x_train, self.t_train), "test": (self.x_test, self.t_test)}
        return {name: part for name, part in parts.items() if len(part[0])}

    def require_labels(self) -> None:
        if self.unlabelled:
            raise InputError(self.unlabelled)
        if not len(self.t_test):
            raise InputError(f"{self.name} has no test sample; give each class two samples or more")

    @cached_property
    def _scaled_mean(self) -> np.ndarray:
        return np.divide(self.mean, WHITE, dtype=np.float32)

    def scale(self, pictures: np.ndarray) -> np.ndarray:
        """The network's input, pictures/255 − mean/255, as a new float32 array."""
        # Dividing twice rounds as the original does; (pictures − mean)/255 is a bit off.
        scaled = pictures.astype(np.float32, order="C")
        scaled /= WHITE
        scaled -= self._scaled_mean
        return scaled

    def at_unit_scale(self) -> "Dataset":
        """With inputs between −1 and 1, as these are already."""
        return self

    def fingerprint(self) -> str:
        """A hash of the contents, whatever the set is called and however it was stored."""
        digest = hashlib.sha256()
        for array in (self.x_train, self.t_train, self.x_test, self.t_test, self.mean):
            digest.update(f"{array.dtype.str}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        if self.names is not None:
            digest.update(repr(self.names).encode())
        return digest.hexdigest()[:16]

    def subset(self, count: int | None = None, labels: Sequence[int] | None = None) -> "Dataset":
        """Keep `labels`, renumbered from 0 in that order, then the first `count` training samples.

        The mean stays that of the whole set, so that a pre-trained stack sees the same inputs.
        """
        kept = self if labels is None else self._with_labels(labels)
        if count is None:
            return kept
        available = len(kept.t_train)
        if not 1 <= count <= available:
            which = "" if labels is None else " with those labels"
            raise InputError(
                f"{self.name} has {available} training samples{which}, so {count} can't be used; "
                f"ask for 1 to {available}"
            )
        return replace(kept, x_train=kept.x_train[:count], t_train=kept.t_train[:count])

    def _with_labels(self, labels: Sequence[int]) -> "Dataset":
        """A label is a class's name where all names are numbers, and else its place among them."""
        self.require_labels()
        if len(labels) == 0:
            raise InputError("the list of labels to keep is empty; name at least one")
        by_name = are_numbers(self.classes)
        known = {
            int(self.classes[number]) if by_name else number: self.classes[number]
            for number in np.unique(self.t_train).tolist()
        }
        for position, label in enumerate(labels):
            if label not in known:
                raise InputError(
                    f"{self.name} has no training sample with label {label}; "
                    f"choose among its labels, which run from {min(known)} to {max(known)}"
                )
            if label in labels[:position]:
                raise InputError(f"label {label} is listed twice; list each label once")
        return replace(self.with_classes([known[label] for label in labels]), is_selection=True)

    def with_classes(self, names: Sequence[str]) -> "Dataset":
        """Numbered as in `names`. Samples of other classes are left out."""
        numbers = {name: number for number, name in enumerate(names)}
        new_label = np.array([numbers.get(name, -1) for name in self.classes], np.int32)
        t_train, t_test = new_label[self.t_train], new_label[self.t_test]
        in_train, in_test = t_train >= 0, t_test >= 0
        if not in_test.any():
            raise InputError(f"{self.name} has no test sample with those labels; keep more labels")
        return replace(
            self,
            x_train=self.x_train[in_train],
            t_train=t_train[in_train],
            x_test=self.x_test[in_test],
            t_test=t_test[in_test],
            names=tuple(names),
        )
