"""From the arrays of any reader to a Dataset, or to a line that says what is wrong with them."""

import numpy as np

from convcp.datasets.dataset import Dataset
from convcp.datasets.layout import MAX_COLOUR_CHANNELS
from convcp.datasets.parts import Part
from convcp.datasets.scaling import mean_picture
from convcp.datasets.values import finite_range
from convcp.errors import InputError

# A few of ImageNet's classes may keep their numbers. Beyond that, labels that leave most classes
# empty are identifiers, and the read-out would get a row for each unused number.
MAX_SPARSE_CLASSES = 1001


def make_dataset(name: str, train: Part, test: Part) -> Dataset:
    if train.x.shape[1:] != test.x.shape[1:]:
        raise InputError(
            f"{test.source} has pictures of shape {test.x.shape[1:]}, but the training "
            f"pictures are {train.x.shape[1:]}; save both parts at one size"
        )
    return Dataset(name, train.x, train.labels(), test.x, test.labels(), mean_picture(train.x))


def checked_part(pictures: np.ndarray, labels: np.ndarray, source: str, labels_source: str) -> Part:
    """Messages refer to the arrays by their sources."""
    pictures, labels = _checked_pictures(pictures, source), _checked_labels(labels, labels_source)
    if len(pictures) != len(labels):
        raise InputError(
            f"{labels_source} has {len(labels)} labels for {len(pictures)} pictures; "
            "give one label for each picture"
        )
    return Part(pictures, labels, source, channels_first=True)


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
