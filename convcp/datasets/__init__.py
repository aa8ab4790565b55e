"""Data: the named sets, folders of pictures, npz and .npy files. docs/data.md describes them."""

from convcp.datasets.dataset import Dataset
from convcp.datasets.label_list import read_labels
from convcp.datasets.loading import DATASET_NAMES, data_folder, load_dataset, load_samples
from convcp.datasets.streamed import Streaming, load_streamed

__all__ = [
    "DATASET_NAMES",
    "Dataset",
    "Streaming",
    "data_folder",
    "load_dataset",
    "load_samples",
    "load_streamed",
    "read_labels",
]
