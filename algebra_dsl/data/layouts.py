"""The layout of delimited text: its separator and its header.

The header is the first row that has the columns which are asked for. The rows above it are a title
if they stop short of its last column. Otherwise they may be data, and the file is refused.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise, takewhile

from algebra_dsl.data.delimited import HeadRow, cut_records, head_rows
from algebra_dsl.data.records import Records, Request, has_columns, numbered, row_error
from algebra_dsl.errors import AlgebraError

SEPARATORS = ("\t", ";", "|", ",")
_ONE_COLUMN = "\x1f"
_NUMBER = re.compile(r"[-+−]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def read_delimited(
    name: str, head: list[str], rest: Iterator[str], request: Request, separators: Sequence[str]
) -> Records:
    """The first lines, the `head`, decide how all are read."""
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
    rows = cut_records(name, chain(head[start:], rest), start, header.separator, len(names))
    return Records(name, names, rows, header.separator, titles, not request.header)


def _header(
    name: str, head: list[str], wanted: Sequence[str], separators: Sequence[str]
) -> HeadRow:
    """Without the `wanted` names it is the first row of several cells, if only for a message."""
    rows = sorted(
        (row for each in (_ONE_COLUMN, *separators) for row in head_rows(head, each)),
        key=lambda row: (row.start, -len(row.cells)),
    )
    spaced = list(head_rows(head, " ")) if len(separators) > 1 else []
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
    if not is_named:
        header = _below_comments(head, rows, spaced) or header
    _require_only_a_title(name, head, header, is_named)
    return header


def _below_comments(head: list[str], rows: list[HeadRow], spaced: list[HeadRow]) -> HeadRow | None:
    """For numbers under `#` lines: their own header, or else the last such line that fits them."""
    comments = list(takewhile(lambda row: head[row.start].startswith("#"), spaced))
    body = spaced[len(comments) :]
    if not comments or not body:
        return None
    first = next((row for row in rows if row.start == body[0].start and len(row.cells) > 1), None)
    table = list(head_rows(head, (first or body[0]).separator))
    above = [row for row in table if row.start < body[0].start]
    below = table[len(above) :]
    if not (_is_grid([row.cells for row in below]) and _is_mostly_numbers(below[-1].cells)):
        return None
    fitting = [row for row in above if len(row.cells) == len(below[0].cells)]
    return fitting[-1] if fitting and any(map(_NUMBER.fullmatch, below[0].cells)) else below[0]


def _require_only_a_title(name: str, head: list[str], header: HeadRow, is_named: bool) -> None:
    """Refuse a file in which the header, or a row above it, could be data."""
    width, has_numbers = len(header.cells), any(map(_NUMBER.fullmatch, header.cells))
    for row in head_rows(head[: header.end], header.separator):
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


def _first_data_row(name: str, head: list[str], separators: Sequence[str], spaces: bool) -> HeadRow:
    """Cut by the first separator that cuts all rows alike, or else this row."""
    readings = [
        list(head_rows(head, each, trims=False)) for each in (*separators, " ", _ONE_COLUMN)
    ]
    if not readings[-1]:
        raise AlgebraError(f"{name} is empty")
    *cut, spaced, whole = readings
    cut = [rows for rows in cut if rows and len(rows[0].cells) > 1]
    cut.sort(key=lambda rows: not _is_grid([row.cells for row in rows]))
    if spaces and not (cut and _is_grid([row.cells for row in cut[0]])):
        cut += [spaced] if _is_mostly_numbers(spaced[0].cells) else []
    return (cut[0] if cut else whole)[0]


def _has_row_names(head: list[str], header: HeadRow) -> bool:
    """R begins each row with its name or number, for which the header has no cell."""
    rows = [row for row in islice(head_rows(head, header.separator), 50) if row.start >= header.end]
    firsts = [row.cells[0] for row in rows]
    is_quoted = all(head[row.start].startswith('"') for row in (header, *rows))
    is_counted = header.separator != "," and firsts == numbered(len(rows))
    is_wider = {len(row.cells) for row in rows} == {len(header.cells) + 1}
    return is_wider and len(set(firsts)) == len(rows) and (is_quoted or is_counted)


def _looks_like_data(names: list[str], is_named: bool) -> bool:
    """Numbers that name columns rise from left to right, as years and pandas' `0,1,2` do.

    Beside a text that was asked for, they may also fall, as the wavenumbers of a spectrum do.
    """
    numbers = [float(x.replace(",", ".").replace("−", "-")) for x in names if _NUMBER.fullmatch(x)]
    if not _is_mostly_numbers(names) or numbers == list(range(len(numbers))):
        return False
    ways, has_text = {(b > a) - (b < a) for a, b in pairwise(numbers)}, len(numbers) < len(names)
    return not ((is_named or has_text) if ways <= {1} else ways == {-1} and is_named and has_text)


def _is_mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _is_grid(rows: list[list[str]]) -> bool:
    return len(set(map(len, rows))) == 1 and len(rows[0]) > 1
