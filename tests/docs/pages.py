"""The manual's pages, and how their examples are run. Imports nothing that a plain install lacks.

A page's blocks run in order in the working folder, and its Python blocks share their names.
"""

import re
import shlex
from pathlib import Path

from convcp import cli
from experiments.__main__ import main as reproduce

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

# A command with one of these words is only parsed.
OUT_OF_REACH = {"mpiexec", "-g", "imagenet"}
CHEAP_EXPERIMENT = "core_figure1"


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return BLOCK.sub("", text_of(page))


def shell_lines(source):
    lines = (shlex.split(line, comments=True) for line in source.replace("\\\n", " ").splitlines())
    return [words for words in lines if words]


def shortened(arguments):
    """Two steps in place of the schedule. Of a flag that is given twice, the later counts."""
    if arguments[0] == "fit":
        return [*arguments, "-i", "2", "--filters", "64"]
    if "-E" in arguments or "-n" in arguments or arguments[0] == "pretrain":
        return [*arguments, "-i", "2", "-E", "1"]
    return arguments


def run_command(words, parse_only=False):
    """Other programs than the two commands are passed over."""
    if words[:2] == ["python", "-m"] and re.match(r"experiments\.(poster|core|study)_", words[2]):
        words = ["convcp-reproduce", words[2].removeprefix("experiments."), *words[3:]]
    parse_only = parse_only or not OUT_OF_REACH.isdisjoint(words)
    if words[0] == "mpiexec":
        words = words[words.index("convcp") :]
    program, *arguments = words
    if program == "convcp":
        cli.build_parser().parse_args(arguments)
        if not parse_only:
            assert cli.main(shortened(arguments)) == 0, shlex.join(words)
    elif program == "convcp-reproduce":
        is_run = CHEAP_EXPERIMENT in arguments and not parse_only
        assert reproduce(arguments if is_run else [*arguments, "--list"]) == 0, shlex.join(words)


def run_examples(page):
    text, names = text_of(page), {"__name__": "example"}
    for block in BLOCK.finditer(text):
        language, source = block.groups()
        if language == "python":
            above = "\n" * text.count("\n", 0, block.start(2))  # for a traceback's line numbers
            exec(compile(above + source, page, "exec"), names)
        elif language == "sh":
            for words in shell_lines(source):
                run_command(words)
