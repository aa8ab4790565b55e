"""Data: the named sets, folders of pictures, npz and .npy files. docs/data.md describes them."""

from convcp.datasets.dataset import Dataset
from convcp.datasets.label_list import read_labels
from convcp.datasets.loading import DATASET_NAMES, data_folder, load_dataset, load_samples

__all__ = ["DATASET_NAMES", "Dataset", "data_folder", "load_dataset", "load_samples", "read_labels"]
