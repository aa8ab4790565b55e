"""Write the bundled MNIST sample from the full set: python packaging/make_mnist_sample.py"""

import gzip
import struct
from pathlib import Path

import numpy as np

from convcp.datasets import load_dataset
from convcp.datasets.loading import SAMPLE_FOLDER
from convcp.datasets.mnist import FILES, UNSIGNED_BYTES

TRAINING_SIZE = 10_000
TEST_SIZE = 2_000


def write_idx(path: Path, array: np.ndarray) -> None:
    header = UNSIGNED_BYTES + struct.pack(f">B{array.ndim}I", array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes(), mtime=0))


def main() -> None:
    mnist = load_dataset("mnist")
    # At random, since the files have a pattern: every sixth picture gives 6 % less ink.
    rng = np.random.default_rng(0)
    train = np.sort(rng.choice(len(mnist.t_train), TRAINING_SIZE, replace=False))
    test = np.sort(rng.choice(len(mnist.t_test), TEST_SIZE, replace=False))
    arrays = (
        mnist.x_train[train, 0],
        mnist.t_train[train],
        mnist.x_test[test, 0],
        mnist.t_test[test],
    )
    for name, array in zip(FILES, arrays, strict=True):
        write_idx(SAMPLE_FOLDER / f"{name}.gz", array)


if __name__ == "__main__":
    main()
