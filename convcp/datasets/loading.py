"""From what the user gives with -D to a Dataset."""

import os
from pathlib import Path

import platformdirs

from convcp.datasets import cifar, mnist
from convcp.datasets.dataset import Dataset
from convcp.datasets.download import SOURCES, download
from convcp.datasets.npz import read_npz
from convcp.errors import InputError

SAMPLE_NAME = "mnist-sample"
SAMPLE_FOLDER = Path(__file__).with_name("mnist_sample")
DATASET_NAMES = (*SOURCES, SAMPLE_NAME)


def data_folder() -> Path:
    """The folder with a subfolder for each named set: CONVCP_DATA, or else the user's cache."""
    return Path(os.environ.get("CONVCP_DATA") or platformdirs.user_cache_dir("convcp")).expanduser()


def load_dataset(spec: str | Path) -> Dataset:
    """Load one of DATASET_NAMES, an npz file, or a folder of MNIST-format or CIFAR-10 files.

    A name goes before a file or folder that is called the same; "./mnist" means the folder.
    """
    try:
        if spec in DATASET_NAMES:
            return _load_named(str(spec))
        path = Path(spec).expanduser()
        if spec and path.is_dir():
            return _load_folder(path)
        if path.is_file():
            return read_npz(path)
    except OSError as error:
        raise InputError(
            f"can't read {error.filename or spec} ({error.strerror}); "
            "check the path and its permissions"
        ) from error
    raise InputError(
        f"{str(spec)!r} is neither a data set's name nor an existing file or folder; "
        f"give a path or one of {', '.join(DATASET_NAMES)}"
    )


def _load_named(name: str) -> Dataset:
    if name == SAMPLE_NAME:
        return mnist.read_mnist(SAMPLE_FOLDER, name)
    folder = data_folder() / name
    if name == "cifar10":
        # With some batches there, reading names the missing ones.
        if not cifar.find_batches(folder) and not cifar.find_archive(folder):
            download(SOURCES[name], cifar.ARCHIVE, folder)
        return cifar.read_cifar10(folder, name)
    for file in mnist.FILES:
        if not mnist.find_file(folder, file):
            download(SOURCES[name], f"{file}.gz", folder)
    return mnist.read_mnist(folder, name)


def _load_folder(folder: Path) -> Dataset:
    name = folder.resolve().name
    if any(mnist.find_file(folder, file) for file in mnist.FILES):
        return mnist.read_mnist(folder, name)
    if cifar.find_batches(folder) or cifar.find_archive(folder):
        return cifar.read_cifar10(folder, name)
    pickled = ("cifar-10-python.tar.gz", "cifar-10-batches-py", "data_batch_1")
    if any((folder / each).exists() for each in pickled):
        raise InputError(
            f"{folder} holds CIFAR-10's Python version, and pickles are never loaded; "
            f"put {cifar.ARCHIVE} there, or give the name cifar10 to download it"
        )
    raise InputError(
        f"{folder} holds neither MNIST-format files ({mnist.FILES[0]}, …) nor CIFAR-10's "
        f"({cifar.BATCHES[0]}, … or {cifar.ARCHIVE}); give the folder that does"
    )
