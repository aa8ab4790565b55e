from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference():
    """The folder of values recorded from the original code."""
    return Path(__file__).parent / "reference"
