"""The second process imports the toy experiments anew, so these tests run a script."""

import os
import re
import subprocess
import sys

SCRIPT = """
import signal, sys, experiments
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
experiments.__path__ = [*experiments.__path__, {modules!r}]
from experiments.__main__ import main

if __name__ == "__main__":
    sys.exit(main())
"""
# It holds the first process until the second has begun that experiment.
AWAITING = """
import os, time
while not (context.out / "{name}.json").exists():
    time.sleep(0.02)
"""
AHEAD = """
from dataclasses import replace

def ahead(context):
    (context.out / "ahead.json").touch()
    raise InputError("this fails no experiment")

EXPERIMENT = replace(EXPERIMENT, ahead=ahead)
"""


def run(lab):
    (script := lab.modules.parent / "script.py").write_text(SCRIPT.format(modules=str(lab.modules)))
    command = [sys.executable, script, "--side-by-side", "--out", lab.out, *lab.names]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)


def test_two_processes_meet_and_print_in_order(lab):
    lab.add("poster_a", AWAITING.format(name="poster_b") + "record(os.getpid())")
    lab.add("poster_b", "import os; record(os.getpid())")
    lab.add("core_c", "import os; record(os.getpid()); raise InputError('no data; fetch it')")
    result = run(lab)
    assert result.returncode == 1
    assert result.stderr == "convcp-reproduce: core_c: no data; fetch it\n"
    assert re.findall(r"== (\w+)", result.stdout) == lab.names
    assert "(failed: core_c)" in result.stdout and "no data; fetch it" in lab.page
    a, b, c = (lab.stored(name)["rows"][0]["measured"] for name in lab.names)
    assert a != b == c


def test_a_killed_second_process_fails_only_its_experiment(lab):
    lab.add("poster_a", AWAITING.format(name="core_c") + "record(1)")
    lab.add("poster_b", "record(2)")
    lab.add("core_c", "import os; os._exit(1)")
    result = run(lab)
    assert result.returncode == 1 and "(failed: core_c)" in result.stdout
    assert "core_c: its process was killed" in result.stderr
    assert lab.measured("poster_b")


def test_the_second_process_trains_ahead(lab):
    lab.add("poster_a", AWAITING.format(name="ahead") + "record(1)")
    lab.add("poster_b", "record(2)")
    with (lab.modules / "poster_a.py").open("a") as module:
        module.write(AHEAD)
    assert run(lab).returncode == 0


def test_ctrl_c_stops_both(lab):
    lab.add("poster_a", AWAITING.format(name="core_c") + "raise KeyboardInterrupt")
    lab.add("poster_b", "record(2)")
    lab.add("core_c", AWAITING.format(name="nothing"))
    result = run(lab)
    assert result.returncode == 130 and result.stderr.count("\n") == 1
    assert lab.stored("core_c")["failures"] == {"quick": "it was interrupted"}
    assert not (lab.out / "poster_b.json").exists()
