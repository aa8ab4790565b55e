import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from convcp.errors import InputError
from experiments import results_page
from experiments.framework.catalogue import experiment_names
from experiments.framework.results import read_results, write_results

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / results_page.RESULTS


def test_the_page_and_the_readme_are_those_of_the_committed_runs():
    page = (ROOT / results_page.PAGE).read_text(encoding="utf-8")
    assert page == results_page.page(RESULTS)
    assert set(re.findall(r'src="results/(.+?)"', page)) == {p.name for p in RESULTS.glob("*.png")}
    readme = (ROOT / results_page.README).read_text(encoding="utf-8")
    assert results_page.HEADLINE.findall(readme) == [results_page.headline(RESULTS)]


def test_each_experiment_of_the_papers_has_a_finished_full_size_run():
    blocks = results_page.load(RESULTS)
    assert set(blocks) >= {name for name in experiment_names() if not name.startswith("study_")}
    assert not any(block.scale == "quick" or block.failure for block in blocks.values())


def test_an_unfinished_or_quick_run_is_not_taken(tmp_path):
    source, target = tmp_path / "out", tmp_path / "docs"
    source.mkdir()
    results = read_results(RESULTS, "core_table1")
    write_results(source, replace(results, failures={"laptop": "it was interrupted"}))
    with pytest.raises(InputError, match="core_table1 did not finish"):
        results_page.take(source, target)
    quick = [replace(row, scale="quick") for row in results.rows]
    write_results(source, replace(results, rows=quick, figures=[], findings=[]))
    with pytest.raises(InputError, match="no result at the laptop"):
        results_page.take(source, target)
    assert not target.exists()


def test_taking_some_experiments_keeps_the_others(tmp_path):
    source, target = tmp_path / "out", shutil.copytree(RESULTS, tmp_path / "docs")
    source.mkdir()
    results = read_results(RESULTS, "core_table1")
    rows = [replace(row, measured=12.34) for row in results.rows]
    write_results(source, replace(results, rows=rows, figures=[]))
    results_page.take(source, target)
    assert "**12.34 ±" in results_page.headline(target)
    assert results_page.load(target).keys() == results_page.load(RESULTS).keys()


def test_one_cell_at_the_paper_scale_leaves_the_others_in_place(tmp_path):
    results = read_results(RESULTS, "core_table1")
    first, second = (replace(row, scale="paper") for row in results.rows[:2])
    rows = [replace(first, measured=12.34), replace(second, measured=None), *results.rows]
    write_results(tmp_path, replace(results, rows=rows, figures=[]))
    results_page.take(tmp_path, tmp_path / "docs")
    taken = results_page.load(tmp_path / "docs")["core_table1"].rows
    assert [row.measured for row in taken] == [12.34, *(r.measured for r in results.rows[1:])]
