import base64
import re

import pytest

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
