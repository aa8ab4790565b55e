import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
CASES = json.loads((HERE / "877f8d7.json").read_text())


def pytest_generate_tests(metafunc):
    """An argument that is named as a group of cases takes each one: a name, or (name, command)."""
    for group in CASES.keys() & set(metafunc.fixturenames):
        cases = CASES[group]
        values = list(cases.items()) if isinstance(cases, dict) else cases
        metafunc.parametrize(group, values, ids=list(cases))


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The unpacked files, to be read only."""
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(HERE / "877f8d7.tar.xz") as archive:
        for member in archive:
            (path := folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture
def copy_of(stored, tmp_path):
    return lambda folder: shutil.copytree(stored / folder, tmp_path / "copy")


@pytest.fixture(scope="session")
def assert_close():
    """Nearly all values must agree: another processor settles a few close contests otherwise."""

    def check(found, recorded):
        assert found.shape == recorded.shape
        if recorded.dtype.kind == "f":
            agree = np.abs(found - recorded) <= 0.02 * recorded.std() + 1e-4
        else:
            agree = found == recorded
        assert np.sum(~agree) <= max(1, 0.1 * agree.size)

    return check


@pytest.fixture(scope="session")
def assert_as_recorded(stored, assert_close):
    """With `goes_on`, the model first takes the recorded further batch."""

    def check(model, name, goes_on=False):
        recorded, prefix = dict(np.load(stored / f"expected/{name}.npz")), "then_" * goes_on
        if goes_on:
            model.partial_fit(*(recorded[key] for key in ("more_X", "more_y") if key in recorded))
        methods = [m for m in ("predict", "decision_function", "transform") if m in recorded]
        assert methods
        for method in methods:
            found = getattr(model, method)(recorded["X"])
            assert found.dtype.kind == recorded[prefix + method].dtype.kind
            assert_close(found, recorded[prefix + method])

    return check
