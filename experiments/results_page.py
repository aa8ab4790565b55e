"""Write docs/results.md and the README's table from docs/results/.

`python -m experiments.results_page [FOLDER]`, in a clone. FOLDER is an --out of convcp-reproduce,
whose full-size results first replace those of the same experiments.
"""

import argparse
import re
import shutil
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import jinja2

from convcp.errors import InputError
from experiments.framework import markdown
from experiments.framework.catalogue import SECTIONS, section_of
from experiments.framework.claims import verdicts
from experiments.framework.claims.evidence import NOT_REPRODUCED, NOT_RUN, REPRODUCED, Verdict
from experiments.framework.full_size import load
from experiments.framework.layout import Block
from experiments.framework.report import page_width
from experiments.framework.results import Results, figure_path, write_results
from experiments.framework.tables import write_tables

RESULTS, PAGE, README = Path("docs/results"), Path("docs/results.md"), Path("README.md")
HEADLINE = re.compile(r"(?<=<!-- results -->\n).*?(?=<!-- /results -->)", re.DOTALL)


def all_verdicts(blocks: dict[str, Block]) -> list[list[Verdict]]:
    """Of each paper."""
    results = [block.results for block in blocks.values()]
    return [verdicts(section, results) for section in SECTIONS if not section.on_request]


def take(source: Path, target: Path) -> None:
    """Copy what `load` shows of each experiment, unless that is the quick scale."""
    blocks = [block for block in load(source).values() if block.scale != "quick"]
    if not blocks:
        raise InputError(f"{source} has no result at the laptop or paper scale")
    if unfinished := [block.results.name for block in blocks if block.failure]:
        raise InputError(f"the last run of {', '.join(unfinished)} did not finish; repeat it")
    target.mkdir(parents=True, exist_ok=True)
    for block in blocks:
        whole = block.results
        kept = Results(whole.name, whole.title, whole.description, block.rows)
        if not section_of(whole.name).on_request:  # the studies' page has its own figures
            findings = [each for each in whole.findings if each.text in block.findings]
            kept = replace(kept, figures=block.figures, findings=findings)
        for figure, extension in product(kept.figures, ("png", "pdf")):
            if (file := figure_path(source, whole.name, figure, extension)).exists():
                shutil.copy(file, target)
        write_results(target, kept)


def _tally(judged: list[Verdict]) -> str:
    counts = Counter(verdict.outcome for verdict in judged)
    outcomes = (f"{counts[each]} {each}" for each in (REPRODUCED, NOT_REPRODUCED, NOT_RUN))
    return f"of {len(judged)} claims, {', '.join(outcomes)}"


def page(folder: Path) -> str:
    blocks = load(folder)
    papers = {
        section: [block for name, block in blocks.items() if section_of(name) == section]
        for section in SECTIONS
        if not section.on_request
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("experiments.framework"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    machines = {row.hardware for block in blocks.values() for row in block.measured_rows}
    return environment.get_template("results.md").render(
        papers=papers,
        verdicts=dict(zip(papers, all_verdicts(blocks), strict=True)),
        machines=sorted(map(str, machines)),
        md=markdown,
        tally=_tally,
        anchor=lambda title: re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")),
        path=(path := lambda block, figure: figure_path(folder, block.results.name, figure, "png")),
        width=lambda block, figure: page_width(path(block, figure)),
    )


def headline(folder: Path) -> str:
    """The two papers' tables, cut to what they print themselves and a laptop can run."""
    blocks, tables = load(folder), []
    for block in (blocks["poster_table1"], blocks["core_table1"]):
        printed = [row for row in block.measured_rows if row.published is not None]
        methods = list(dict.fromkeys(row.method for row in printed))
        heads = {(row.dataset, row.metric) for row in printed}
        columns = [each for each in block.columns if (each.dataset, each.metric) in heads]
        tables.append(markdown.cells(block, methods, columns, {}))
    return "\n" + "\n\n".join(tables) + "\n\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER")
    source = parser.parse_args().folder
    try:
        if not (PAGE.parent.is_dir() and README.is_file()):
            raise InputError("this writes the project's docs; run it at the top of a clone")
        if source:
            take(source, RESULTS)
        write_tables(RESULTS, [block.results for block in load(RESULTS).values()])
        PAGE.write_text(page(RESULTS), encoding="utf-8")
        readme = HEADLINE.sub(lambda _: headline(RESULTS), README.read_text(encoding="utf-8"))
        README.write_text(readme, encoding="utf-8")
    except InputError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
