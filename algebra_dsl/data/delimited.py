"""Cut lines of text into cells, once the separator is known."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from algebra_dsl.data.records import FAULT, Record, row_error
from algebra_dsl.limits import MAX_LINE_CHARACTERS

_MOST_HEAD_CHARACTERS = 2**22
_LIST = re.compile(r"\[(?:[^][]|\[[^][]*\])*+\]|\{(?:[^{}]|\{[^{}]*\})*+\}")
_MARKDOWN = re.compile(r"```\w*\s*|\|?(?: *:?-{3,}:? *\|)+(?: *:?-{3,}:?)?\s*")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))  # A word may be long.


class HeadRow(NamedTuple):
    start: int
    end: int
    """Its lines, as a range."""
    cells: list[str]
    """Up to the last that is filled."""
    separator: str


def head_rows(lines: list[str], separator: str, trims: bool = True) -> Iterator[HeadRow]:
    """The rows that are not blank, read leniently, since the separator may be the wrong one."""
    starts = (line[:_MOST_HEAD_CHARACTERS] for line in lines)
    # numpy.savetxt puts a `# ` before the header.
    plain = (line.removeprefix("# ") for line in _tidy(starts, separator))
    reader, start = csv.reader(plain, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        cells = [cell.strip() for cell in _with_whole_lists(cells, separator)]
        while cells and (not cells[-1] or cells[-1][0] == FAULT) and (trims or separator == " "):
            cells.pop()
        if any(cells):
            yield HeadRow(start, reader.line_num, cells, separator)
        start = reader.line_num


def cut_records(
    name: str, lines: Iterable[str], start: int, separator: str, width: int
) -> Iterator[Record]:
    tidy = _tidy(lines, separator)
    reader, line = csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True), start
    try:
        for cells in reader:
            yield line + 1, cells if len(cells) <= width else _with_whole_lists(cells, separator)
            line = start + reader.line_num
    except csv.Error:
        hint = 'Put quotes around the whole cell, and double each quote within it: "5"" disk".'
        cause = "a quote is left open, or is closed in the middle of a cell"
        raise row_error(name, line + 1, "", cause, hint) from None


def _tidy(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Mend what people type or copy: spaces after a quoted cell, and the frame of Markdown."""
    spaced_quote = re.compile(rf'((?:^|[{separator}]) *"(?:[^"]|"")*+") *')
    for line in lines:
        if line.isspace() or (line[0] in "`|-:" and _MARKDOWN.fullmatch(line)):
            yield "\n"
        else:
            yield spaced_quote.sub(r"\1", line) if '" ' in line and separator != " " else line


def _with_whole_lists(cells: list[str], separator: str) -> list[str]:
    """A list such as `[1,-2]` needs no quotes."""
    text = _LIST.sub(lambda found: found[0].replace("\0", separator), "\0".join(cells))
    return text.split("\0")
