import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from experiments.framework import Context, Experiment


def test_a_row_has_its_statistics_its_origin_and_the_published_number(lab):
    lab.add("poster_table1", "record([1, 2, 6])")
    lab.run("--scale", "laptop", "--seed", "5")
    row, *others = lab.stored("poster_table1")["rows"]
    assert (row["published"], row["measured"], row["runs"]) == (1.79, 3, 3)
    assert row["spread"] == pytest.approx(7**0.5)
    assert (row["seeds"], row["protocol"], row["comparable"]) == ([5, 6, 7], "toy", True)
    assert "core" in row["hardware"]
    assert len(others) == 19
    assert all(row["measured"] is None and row["reason"] and row["published"] for row in others)


def test_not_run_never_replaces_a_measurement(lab):
    lab.add("poster_table1", "record(3)")
    lab.run()
    lab.add("poster_table1", "context.not_run('Ours', 'MNIST', 'test error (%)', 'too long')")
    lab.run()
    assert lab.measured("poster_table1") == {("quick", "Ours", "MNIST"): 3}


def test_scales_stay_apart_and_a_replaced_measurement_is_kept(lab):
    lab.add("poster_a", "record(context.seed)")
    for scale, seed in (("paper", "1"), ("quick", "2"), ("quick", "3"), ("quick", "3")):
        lab.run("--scale", scale, "--seed", seed)
    assert lab.measured("poster_a") == {
        ("paper", "Ours", "MNIST"): 1,
        ("quick", "Ours", "MNIST"): 3,
    }
    assert [row["measured"] for row in lab.stored("poster_a")["replaced_rows"]] == [2]


def test_simultaneous_runs_lose_no_row(lab):
    def record_five(context):
        for metric in "abcde":
            context.measured(str(context.seed), "Toy", metric, 1, protocol="", comparable=False)

    experiment = Experiment("Title", "", "1 s", record_five)
    contexts = [Context("core_a", lab.out, seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(experiment.perform, contexts))
    assert len(lab.stored("core_a")["rows"]) == 20


def stored(**changes):
    parts = dict.fromkeys(("rows", "figures", "findings", "replaced_rows"), [])
    whole = {"version": 1, "name": "poster_a", "title": "", "description": "", "failures": {}}
    return json.dumps(whole | parts | changes)


CELL = {"method": "Ours", "dataset": "MNIST", "metric": "units", "scale": "quick"}


@pytest.mark.parametrize(
    "content",
    [
        '{"version": 1, "ro',
        "[]",
        '{"version": 2}',
        '{"version": 1, "name": "poster_a", "title": "lacks its rows"}',
        stored(rows=[CELL | {"measured": "many"}]),
        stored(rows=[CELL | {"unknown": 1}]),
    ],
)
def test_an_unreadable_file_is_named_and_left_alone(lab, capsys, content):
    lab.add("poster_a", "record(1)")
    lab.add("core_b", "record(5.75)")
    lab.out.mkdir()
    (lab.out / "poster_a.json").write_text(content)
    assert lab.run() == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "poster_a.json" in line
    assert "poster_a.json" in lab.page and "5.75" in lab.page
    assert (lab.out / "poster_a.json").read_text() == content


def test_a_full_disk_leaves_the_earlier_results_whole(lab, monkeypatch):
    def fail(_):
        raise OSError("No space left on device")

    lab.add("poster_a", "record(context.seed)")
    lab.run()
    before = {path: path.read_bytes() for path in filter(Path.is_file, lab.out.iterdir())}
    monkeypatch.setattr("os.fsync", fail)
    assert lab.run("--seed", "1") == 1
    assert {path: path.read_bytes() for path in filter(Path.is_file, lab.out.iterdir())} == before
