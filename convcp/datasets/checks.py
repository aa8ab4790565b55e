"""From the arrays of any reader to a Dataset, or to a line that says what is wrong with them."""

from typing import NamedTuple

import numpy as np

from convcp.datasets.dataset import Dataset
from convcp.errors import InputError

# A few of ImageNet's classes may keep their numbers. Beyond that, labels that leave most classes
# empty are identifiers, and the read-out would get a row for each unused number.
MAX_SPARSE_CLASSES = 1001
MAX_COLOUR_CHANNELS = 4


class Part(NamedTuple):
    """The training or test part as read, with the names by which messages refer to it."""

    pictures: np.ndarray
    labels: np.ndarray
    pictures_source: str
    labels_source: str


def make_dataset(name: str, train: Part, test: Part) -> Dataset:
    x_train, t_train = _checked_part(train)
    x_test, t_test = _checked_part(test)
    if x_train.shape[1:] != x_test.shape[1:]:
        raise InputError(
            f"{test.pictures_source} has pictures of shape {x_test.shape[1:]}, but the training "
            f"pictures are {x_train.shape[1:]}; save both parts at one size"
        )
    mean = x_train.mean(axis=0, dtype=np.float64).astype(np.float32)
    return Dataset(name, x_train, t_train, x_test, t_test, mean)


def finite_range(array: np.ndarray, source: str) -> tuple[float, float]:
    """The least and the greatest value of an array that must hold finite numbers."""
    if array.dtype.kind not in "buif":
        raise InputError(f"{source} holds {array.dtype} values; save it as integers or floats")
    if array.size == 0:
        raise InputError(f"{source} is empty; save it with at least one sample")
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{source} contains NaN or infinity; remove or fill in those values")
    return low, high


def _checked_part(part: Part) -> tuple[np.ndarray, np.ndarray]:
    pictures = _checked_pictures(part.pictures, part.pictures_source)
    labels = _checked_labels(part.labels, part.labels_source)
    if len(pictures) != len(labels):
        raise InputError(
            f"{part.labels_source} has {len(labels)} labels for {len(pictures)} pictures; "
            "give one label for each picture"
        )
    return pictures, labels


def _checked_pictures(pictures: np.ndarray, source: str) -> np.ndarray:
    low, high = finite_range(pictures, source)
    if pictures.ndim == 3:
        pictures = pictures[:, np.newaxis]
    if pictures.ndim != 4:
        raise InputError(
            f"{source} has shape {pictures.shape}; reshape it to (samples, channels, height, width)"
        )
    if pictures.shape[3] <= MAX_COLOUR_CHANNELS < pictures.shape[1]:
        raise InputError(
            f"{source} has shape {pictures.shape}, which looks like channels last; save it as "
            "(samples, channels, height, width), with .transpose(0, 3, 1, 2)"
        )
    if low < 0 or high > 255:
        raise InputError(
            f"{source} has values from {low:g} to {high:g}; save the pixels on the 0–255 scale, "
            "without subtracting the mean"
        )
    if 0 < high <= 1:
        raise InputError(f"{source} is on a 0–1 scale; multiply it by 255 before saving")
    as_bytes = np.ascontiguousarray(pictures, np.uint8)
    # A picture at a time, so that the comparison makes no third copy of the set.
    if pictures.dtype.kind != "f" or all(map(np.array_equal, pictures, as_bytes)):
        return as_bytes
    return np.ascontiguousarray(pictures, np.float32)


def _checked_labels(labels: np.ndarray, source: str) -> np.ndarray:
    low, high = finite_range(labels, source)
    if labels.shape not in ((labels.size,), (labels.size, 1), (1, labels.size)):
        raise InputError(
            f"{source} has shape {labels.shape}; save one class number for each picture "
            "(from one-hot rows, with .argmax(axis=1))"
        )
    remedy = "number the classes 0, 1, 2, …"
    if low < 0:
        raise InputError(f"{source} has the negative label {low:g}; {remedy}")
    distinct = np.unique(labels)
    if (distinct % 1).any():
        raise InputError(f"{source} has labels that are not whole numbers; {remedy}")
    if high >= max(MAX_SPARSE_CLASSES, 2 * len(distinct)):
        raise InputError(
            f"{source} has the label {high:.15g} but only {len(distinct)} classes; {remedy}"
        )
    return labels.ravel().astype(np.int32)
