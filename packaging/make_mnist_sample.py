"""Write the bundled MNIST sample from the full set: python packaging/make_mnist_sample.py"""

import gzip
import struct
from pathlib import Path

import numpy as np

from convcp.datasets import load_dataset
from convcp.datasets.loading import SAMPLE_FOLDER
from convcp.datasets.mnist import FILES, UNSIGNED_BYTES

# Evenly spaced rather than the first ones, in case difficulty varies along the files.
TRAINING_STEP = 6
TEST_STEP = 5


def write_idx(path: Path, array: np.ndarray) -> None:
    header = UNSIGNED_BYTES + struct.pack(f">B{array.ndim}I", array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes(), mtime=0))


def main() -> None:
    mnist = load_dataset("mnist")
    arrays = (
        mnist.x_train[::TRAINING_STEP, 0],
        mnist.t_train[::TRAINING_STEP],
        mnist.x_test[::TEST_STEP, 0],
        mnist.t_test[::TEST_STEP],
    )
    for name, array in zip(FILES, arrays, strict=True):
        write_idx(SAMPLE_FOLDER / f"{name}.gz", array)


if __name__ == "__main__":
    main()
