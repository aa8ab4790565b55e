import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from convcp.cli import main
from convcp.datasets import load_dataset


@pytest.fixture(scope="session")
def digits_file(tmp_path_factory):
    """300 + 200 digits in the original's npz."""
    data, path = load_dataset("mnist-sample"), tmp_path_factory.mktemp("data") / "digits.npz"
    pictures = {"X_train": data.x_train[:300], "X_test": data.x_test[:200], "X_mean": data.mean}
    np.savez(path, **pictures, T_train=data.t_train[:300], T_test=data.t_test[:200])
    return path


@pytest.fixture
def convcp(tmp_path, monkeypatch, capsys, digits_file, reference):
    """Runs a command line in a folder with digits.npz, own.py, and the original's trained files.

    Returns what it printed: its one line of error where `status` is not 0.
    """
    monkeypatch.chdir(tmp_path)
    shutil.copy(digits_file, "digits.npz")
    shutil.copy(Path(__file__).with_name("original_style_model.py"), "own.py")
    shutil.copy(reference / "trained-mnist/model_fin.h5", "stack.h5")
    shutil.copy(reference / "trained-mnist/model_fin_bp_ft.h5", "readout.h5")

    def run(line, status=0):
        try:
            code = main(shlex.split(line))
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        if status and "competing" not in err and "fine-tuning:" not in err:
            assert len(err.splitlines()) == 1, err
        return err if status else out

    return run
