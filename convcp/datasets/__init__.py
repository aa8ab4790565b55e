"""Labelled pictures: the named sets, the original's npz, and MNIST or CIFAR-10 files."""

from convcp.datasets.dataset import Dataset
from convcp.datasets.label_list import read_labels
from convcp.datasets.loading import DATASET_NAMES, data_folder, load_dataset

__all__ = ["DATASET_NAMES", "Dataset", "data_folder", "load_dataset", "read_labels"]
