import subprocess
import sys

import numpy as np
import pytest

from convcp.datasets import load_dataset


def test_the_sample_is_typical_of_mnist():
    data = load_dataset("mnist-sample")
    assert (data.x_train.shape, data.x_test.shape) == ((10_000, 1, 28, 28), (2000, 1, 28, 28))
    # The whole set's mean. Evenly spaced pictures miss it: every sixth gives 0.123.
    assert data.mean.mean() / 255 == pytest.approx(0.1307, abs=0.002)
    x, x_test = (data.scale(each).reshape(len(each), -1) for each in (data.x_train, data.x_test))
    means = np.stack([x[data.t_train == digit].mean(axis=0) for digit in range(10)])
    nearest = (x_test @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)
    assert (nearest == data.t_test).mean() > 0.78


def test_what_is_no_data_set_is_refused(tmp_path, refused):
    refused("minst", "one of mnist, fashion-mnist, cifar10, mnist-sample")
    refused("", "neither a data set's name")
    refused(tmp_path / "absent.npz", "existing file")
    refused("x" * 5000, "path")
    refused(tmp_path, "neither MNIST-format")
    (tmp_path / "cifar-10-batches-py").mkdir()
    refused(tmp_path, "pickles are never loaded")


def test_reading_data_needs_no_chainer():
    code = "import sys, convcp.datasets; sys.exit('chainer' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
