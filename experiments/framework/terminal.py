"""Results as plain text, with each published number beside the measured one."""

import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from experiments.framework.layout import Block, is_incomparable, number_text, reason_text
from experiments.framework.results import Row

WIDTH = 100


def format_block(block: Block) -> str:
    lines = [_wrap(text) for text in (block.caveat, *block.findings) if text]
    if block.rows:
        head = ("Method", "Data", "Metric", "Published", "Measured")
        cells = [(*row.cell, _published(row, block), _measured(row, block)) for row in block.rows]
        lines.append(format_table(head, cells))
        lines += [_wrap(f"[{mark}] {text}", "    ") for text, mark in block.notes.items()]
    return "\n".join(lines)


def format_table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return tabulate(rows, head, disable_numparse=True)  # or 3.10 would become 3.1


def _mark(row: Row, block: Block) -> str:
    return f" [{block.notes[row.footnote]}]" if row.footnote else ""


def _published(row: Row, block: Block) -> str:
    if row.published is None:
        return "-"
    return number_text(row.published, row.published_spread, row.metric) + _mark(row, block)


def _measured(row: Row, block: Block) -> str:
    if row.measured is None:
        reason = reason_text(row)
        return f"not run [{block.notes[reason]}]" if reason else "not run"
    mark = _mark(row, block) if row.published is None else ""
    remark = "  not comparable" if is_incomparable(row) else ""
    return number_text(row.measured, row.spread, row.metric) + mark + remark


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False)
