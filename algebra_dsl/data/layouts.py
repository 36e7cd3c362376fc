"""Delimited text: its separator, its header and its cells.

The header is the first row that has the columns which are asked for. The rows above it are a title
if they stop short of its last column. Otherwise they may be data, and the file is refused.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

from algebra_dsl.data.records import (
    FAULT,
    Record,
    Records,
    Request,
    has_columns,
    numbered,
    row_error,
)
from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import MAX_LINE_CHARACTERS

SEPARATORS = ("\t", ";", "|", ",")
_ONE_COLUMN = "\x1f"
_NUMBER = re.compile(r"[-+−]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_LIST = re.compile(r"\[(?:[^][]|\[[^][]*\])*+\]|\{(?:[^{}]|\{[^{}]*\})*+\}")
_MARKDOWN = re.compile(r"```\w*\s*|\|?(?: *:?-{3,}:? *\|)+(?: *:?-{3,}:?)?\s*")


class _Row(NamedTuple):
    start: int
    end: int
    """Its lines, as a range."""
    cells: list[str]
    """Up to the last that is filled."""
    separator: str


def read_delimited(
    name: str, head: list[str], rest: Iterator[str], request: Request, separators: Sequence[str]
) -> Records:
    """The first lines, the `head`, decide how all are read."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    head = ["\n" if at < request.skip else line for at, line in enumerate(head)]
    if request.header:
        header = _header(name, head, request.columns, separators)
        names, start, above = header.cells, header.end, head[: header.start]
        if _has_row_names(head, header):
            names = ["", *names]
    else:
        start = next((at for at, x in enumerate(head) if x.strip() and x[:2] != "# "), len(head))
        header = _first_data_row(name, head[start:], separators, not request.of_words)
        names, above = numbered(len(header.cells)), head[:start]
    titles = sum(bool(line.strip(' \t\n,;|"')) for line in above)
    rows = _records(name, chain(head[start:], rest), start, header.separator, len(names))
    return Records(name, names, rows, header.separator, titles, not request.header)


def _header(name: str, head: list[str], wanted: Sequence[str], separators: Sequence[str]) -> _Row:
    """Without the `wanted` names it is the first row of several cells, if only for a message."""
    rows = sorted(
        (row for each in (_ONE_COLUMN, *separators) for row in _rows(head, each)),
        key=lambda row: (row.start, -len(row.cells)),
    )
    spaced = list(_rows(head, " ")) if len(separators) > 1 else []
    if not rows:
        raise AlgebraError(f"{name} is empty", hint="Begin with a header such as `word,y`.")
    named = (row for row in (*rows, *spaced) if wanted and has_columns(row.cells, wanted))
    header = next(named, None)
    is_named = header is not None
    header = header or next((row for row in rows if len(row.cells) > 1), rows[0])
    if not is_named and header.start > rows[0].start and _is_mostly_numbers(header.cells):
        header = rows[0]
    if not is_named and len(header.cells) == 1 and _is_grid([row.cells for row in spaced[1:]]):
        header = spaced[0] if len(spaced[0].cells) > 1 else header
    _require_only_a_title(name, head, header, is_named)
    return header


def _require_only_a_title(name: str, head: list[str], header: _Row, is_named: bool) -> None:
    """Refuse a file in which the header, or a row above it, could be data."""
    width, has_numbers = len(header.cells), any(map(_NUMBER.fullmatch, header.cells))
    for row in _rows(head[: header.end], header.separator):
        text = head[row.start].rstrip()
        is_comment = text[0] == "#" and not (has_numbers and len(row.cells) == width)
        if len(row.cells) < width or is_comment:
            continue
        if _looks_like_data(row.cells, is_named and row == header):
            hint = "If every row is data, add `--no-header`. The columns are then numbered from 1."
            cause = "there is no header that names the columns"
            raise row_error(name, row.start + 1, text, cause, hint)
        if row != header:
            hint = f"If all above it is a title, add `--skip {header.start}`. Or check the names."
            cause = f"it could be data, but the columns are named only in row {header.start + 1}"
            raise row_error(name, row.start + 1, text, cause, hint)


def _first_data_row(name: str, head: list[str], separators: Sequence[str], spaces: bool) -> _Row:
    """Cut by the first separator that cuts all rows alike, or else this row."""
    readings = [list(_rows(head, each, trims=False)) for each in (*separators, " ", _ONE_COLUMN)]
    if not readings[-1]:
        raise AlgebraError(f"{name} is empty")
    *cut, spaced, whole = readings
    cut = [rows for rows in cut if rows and len(rows[0].cells) > 1]
    cut.sort(key=lambda rows: not _is_grid([row.cells for row in rows]))
    if spaces and not (cut and _is_grid([row.cells for row in cut[0]])):
        cut += [spaced] if _is_mostly_numbers(spaced[0].cells) else []
    return (cut[0] if cut else whole)[0]


def _rows(lines: list[str], separator: str, trims: bool = True) -> Iterator[_Row]:
    # numpy.savetxt puts a `# ` before the header.
    plain = (line.removeprefix("# ") for line in _tidy(lines, separator))
    reader, start = csv.reader(plain, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        cells = [cell.strip() for cell in _with_whole_lists(cells, separator)]
        while cells and (not cells[-1] or cells[-1][0] == FAULT) and (trims or separator == " "):
            cells.pop()
        if any(cells):
            yield _Row(start, reader.line_num, cells, separator)
        start = reader.line_num


def _records(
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


def _has_row_names(head: list[str], header: _Row) -> bool:
    """R begins each row with its name or number, for which the header has no cell."""
    rows = [row for row in islice(_rows(head, header.separator), 50) if row.start >= header.end]
    firsts = [row.cells[0] for row in rows]
    is_quoted = all(head[row.start].startswith('"') for row in (header, *rows))
    is_counted = header.separator != "," and firsts == numbered(len(rows))
    is_wider = {len(row.cells) for row in rows} == {len(header.cells) + 1}
    return is_wider and len(set(firsts)) == len(rows) and (is_quoted or is_counted)


def _looks_like_data(names: list[str], is_named: bool) -> bool:
    """Numbers that name columns rise from left to right, as years and pandas' `0,1,2` do."""
    numbers = [float(x.replace(",", ".").replace("−", "-")) for x in names if _NUMBER.fullmatch(x)]
    if not _is_mostly_numbers(names) or numbers == list(range(len(numbers))):
        return False
    is_rising = all(left < right for left, right in pairwise(numbers))
    return not is_rising or not (is_named or len(numbers) < len(names))


def _is_mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _is_grid(rows: list[list[str]]) -> bool:
    return len(set(map(len, rows))) == 1 and len(rows[0]) > 1
