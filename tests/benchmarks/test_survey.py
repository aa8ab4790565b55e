import sys

import survey
from surveyed import commands
from surveyed.cases import CASES

from convcp.cli import main

TINY = ["--scale", "0.001", "--seconds", "0", "--grey", "mnist-sample"]


def test_every_case_runs_and_a_missing_peer_is_named(monkeypatch, capsys):
    for peer in ("torch", "torch_step", "sktime"):
        monkeypatch.setitem(sys.modules, peer, None)
    # A process for each command would double the time. The bare start still has its own.
    monkeypatch.setattr(commands, "python", lambda _, module, *words: main(words))
    survey.main([*TINY, "--size", "small"])
    survey.main([*TINY, "--size", "large", "load.*"])

    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    rows = {line.split()[1]: line for line in lines}
    assert rows.keys() == {"Case", *CASES}
    assert "MiniRocket: missing, needs sktime" in rows["classifier.fit.series"]
    assert "PyTorch: missing, needs torch" in rows["features.transform.video"]
