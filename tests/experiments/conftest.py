from dataclasses import replace

import pytest

from experiments import setups, trained


@pytest.fixture
def small_quick_scale(monkeypatch):
    """Few digits and few steps, in place of each quick setup."""
    load = trained._dataset

    def few(name):
        data = load(name).subset(300)
        return replace(data, x_test=data.x_test[:100], t_test=data.t_test[:100])

    monkeypatch.setattr(trained, "_dataset", few)
    for by_scale in (setups.FULL, setups.CONSCIENCE, setups.SWEEP):
        short = {"competitive": 30, "readout": 300, "backpropagation": 12, "batch": 20}
        monkeypatch.setitem(by_scale, "quick", replace(by_scale["quick"], **short, samples=300))
