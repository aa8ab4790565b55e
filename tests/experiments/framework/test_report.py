import base64
import csv
import re

import pytest

from experiments.__main__ import main
from experiments.framework import full_size

FIGURE = """
from matplotlib.figure import Figure
figure = Figure(figsize=(1, 1))
figure.text(0, 0, context.scale)
context.figure(figure, 'A "<caption>"', "panel")
"""
CORE_CELL = "record([95, 97], 'CoRe-RBF', 'Iris', 'test accuracy (%)')"


@pytest.mark.parametrize(
    ("name", "body", "scale", "line", "marked"),
    [
        ("poster_table1", "record(3.1)", "quick", r"1\.79 +3\.10", True),
        ("poster_table1", "record(3.1)", "laptop", r"1\.79 +3\.10", False),
        ("poster_table1", "record(3.1, comparable=False)", "laptop", r"1\.79 +3\.10", True),
        ("core_table1", CORE_CELL, "quick", r"95\.91 ± 1\.19 \[a\] +96\.00 ± 1\.41", False),
    ],
)
def test_numbers_that_are_not_comparable_are_marked(lab, capsys, name, body, scale, line, marked):
    lab.add(name, body)
    lab.run("--scale", scale)
    assert re.search(line + (" +not comparable\n" if marked else "\n"), capsys.readouterr().out)
    assert ("not comparable</small>" in lab.page) == marked
    assert any(row["comparable"] for row in lab.stored(name)["rows"]) != marked


def test_miscitations_and_reasons_are_footnoted(lab, capsys):
    lab.add("poster_table1", "context.not_run('Ours', 'CIFAR-10', 'test error (%)', 'takes days')")
    lab.run()
    for shown in (lab.page, capsys.readouterr().out):
        assert all(text in shown for text in ("1.26", "31.87", "Not run: takes days."))


def test_a_measurements_footnote_goes_wherever_its_table_goes(lab, capsys):
    cell = "'Ours', 'MNIST', 'test error (%)', 3.1"
    lab.add("poster_b", f"context.measured({cell}, protocol='', comparable=False, footnote='Cut.')")
    lab.run("--scale", "laptop")
    terminal, latex = capsys.readouterr().out, (lab.out / "poster_b_laptop.tex").read_text()
    assert "3.10 [a]" in terminal and "[a] Cut." in terminal
    assert r"{3.10}\textsuperscript{a}" in latex and r"\textsuperscript{a}Cut." in latex
    assert '3.10</span><sup title="Cut.">a</sup>' in lab.page and "<li>Cut.</li>" in lab.page


def test_each_scale_has_its_own_figures_and_the_page_embeds_them(lab):
    lab.add("poster_a", FIGURE)
    lab.run("--scale", "paper")
    lab.run()
    sources = re.findall(r'(?:src|href)="([^#].*?)"', lab.page)
    assert all(source.startswith("data:") for source in sources)
    embedded = [
        base64.b64decode(source.split(",")[1]) for source in sources if "png" in source[:20]
    ]
    files = [lab.out / f"poster_a_panel_{scale}.png" for scale in ("paper", "quick")]
    assert embedded == [file.read_bytes() for file in files]
    assert embedded[0] != embedded[1]
    assert files[0].with_suffix(".pdf").read_bytes().startswith(b"%PDF")

    files[0].unlink()
    assert lab.run() == 0
    assert "file is missing" in lab.page


def test_a_smaller_scale_is_folded_only_when_it_adds_nothing(lab):
    body = "for d in ('MNIST', 'CIFAR-10'):\n  if context.wants(dataset=d): record(1, dataset=d)"
    lab.add("poster_a", body)
    lab.run()
    for dataset, expected in (("mnist", [" open", " open"]), ("cifar10", [" open", ""])):
        lab.run("--scale", "paper", "--dataset", dataset)
        assert re.findall(r'<details class="scale"(.*?)>', lab.page) == expected


def test_text_stays_text(lab):
    lab.add("poster_a", FIGURE + "record(1, '<script>'); context.finding('<b>{{ 1 + 1 }}')")
    lab.run()
    assert not any(tag in lab.page for tag in ("<script>", "<b>", "<caption>"))
    assert "&lt;script&gt;" in lab.page and "&lt;b&gt;{{ 1 + 1 }}" in lab.page


def test_the_projects_runs_stand_under_the_users_and_decide_none_of_their_claims(lab):
    lab.add("poster_table1", FIGURE + "record(1.8 if context.scale == 'laptop' else 7.25)")
    assert main(["--out", str(full_size.FOLDER), "--scale", "laptop"]) == 0
    lab.run()
    yours, ours = lab.page.split("<article")[1].split("The project's run, laptop scale")
    assert "Your run, quick scale" in yours and "7.25" in yours and "1.80" not in yours
    assert "1.80" in ours and "7.25" not in ours
    figure = (full_size.FOLDER / "poster_table1_panel_laptop.png").read_bytes()
    assert base64.b64encode(figure).decode() in ours
    tallies = re.findall(r"claims, by (.*?):\s*(\d+ [a-z ]+)", lab.page)
    assert [tally for _, tally in tallies] == ["20 not run", "1 reproduced"]
    assert lab.measured("poster_table1") == {("quick", "Ours", "MNIST"): 7.25}


def test_a_table_is_written_as_csv_and_latex(lab):
    lab.add("poster_table1", r"record([3, 3.5]); record(1, '=1+1', r'[\input{a_b} & 5%]')")
    lab.run()
    with (lab.out / "poster_table1_quick.csv").open(encoding="utf-8", newline="") as file:
        rows = {(row["method"], row["dataset"]): row for row in csv.DictReader(file)}
    ours = [rows["Ours", "MNIST"][name] for name in ("published", "measured", "values", "seeds")]
    assert ours == ["1.79", "3.25", "3.0 3.5", "0 1"]
    assert rows["'=1+1", r"[\input{a_b} & 5%]"]["published"] == ""
    latex = (lab.out / "poster_table1_quick.tex").read_text(encoding="utf-8")
    assert r"Ours & \textbf{3.25 ± 0.35}† (1.79) &" in latex and "not comparable" in latex
    assert r"{[}\textbackslash{}input\{a\_b\} \& 5\%{]}" in latex
    assert len((lab.out / "poster_claims.csv").read_text(encoding="utf-8").splitlines()) == 21


@pytest.mark.parametrize(
    "name", ["index.html", "poster_a_quick.csv", "poster_a_quick.tex", "poster_a_panel_quick.pdf"]
)
def test_a_file_of_the_users_is_not_replaced(name, lab, capsys):
    lab.add("poster_a", FIGURE + "record(context.seed)")
    lab.out.mkdir()
    (lab.out / name).write_text("my own")
    assert lab.run() == 1 and (lab.out / name).read_text() == "my own"
    assert f"{name} is not a file that convcp wrote" in capsys.readouterr().err
    (lab.out / name).unlink()
    assert lab.run() == 0 and lab.run("--seed", "1") == 0
