"""A data file, read in chunks of text cells that remember where they came from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from typing import TextIO

import polars as pl

from algebra_dsl.data.formats import open_text
from algebra_dsl.data.layouts import Delimited, Layout, RecordError, find_layout, folded
from algebra_dsl.errors import AlgebraError, Source, Span, listing, suggest

WORD = "word"

_NAME = re.compile(r"[^\W\d]")
_LINES_TO_SEARCH = 200
_CHUNK_CHARACTERS = 2**19
_LONGEST_OPEN_QUOTE_LINES = 1_000


@dataclass(frozen=True)
class Rows:
    """Some rows of a table."""

    table: Table
    records: pl.DataFrame
    """Each row's `line` in the file and its `text`."""
    columns: list[pl.Series]

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, part: slice) -> Rows:
        return Rows(self.table, self.records[part], [column[part] for column in self.columns])

    def error(self, row: int, column: int, cause: str, hint: str | None = None) -> AlgebraError:
        """A fault in one cell, shown in its line."""
        line, text = self.records.row(row)
        span = _span(self.table.name, line, text, *self.table.layout.locate(text, column))
        return AlgebraError(f"row {line}, column `{self.table.names[column]}`: {cause}", span, hint)


class Table:
    """A file whose rows can be read once. Its header is the line that names `columns`."""

    def __init__(self, file: TextIO, name: str, columns: Sequence[str]) -> None:
        self.name, self._file = name, file
        head = [line.rstrip("\n") for line in islice(file, _LINES_TO_SEARCH)]
        if head and "\0" in head[0]:
            raise AlgebraError(f"{name} holds zero bytes", hint="Try `--encoding utf-16-le`.")
        keys = {folded(key) for column in columns for key in (column, *column.split(","))}
        # Without them, the line that looks most like a header serves, if only for a message.
        found = find_layout(head, lambda cell: folded(cell) in (keys or {WORD}))
        found = found or find_layout(head, _NAME.match)
        if found is None:
            raise _no_header(name, head)
        self.layout: Layout = found[0]
        self.names = self.layout.names
        self._start, self._head = found[1], head[found[1] :]
        above = head[: self._start - isinstance(self.layout, Delimited)]
        self._title_lines = sum(bool(line.strip(" \t,;")) for line in above)
        self._blank_rows = 0

    def column(self, name: str, mend: str = "") -> int:
        """The index of the column of this name; failing that, of this name in another case."""
        exact = [at for at, other in enumerate(self.names) if other == name]
        found = exact or [
            at for at, other in enumerate(self.names) if folded(other) == folded(name)
        ]
        if not found:
            hint = f"{suggest(name, filter(None, self.names))} {mend}".strip()
            raise AlgebraError(f"{self.name} has no column `{name}`", hint=hint)
        if len(found) > 1:
            raise AlgebraError(f"{self.name} has {len(found)} columns `{name}`", hint="Rename one.")
        return found[0]

    def chunks(self) -> Iterator[Rows]:
        line = self._start + 1
        for texts in self._line_chunks():
            numbers = pl.int_range(line, line + len(texts), eager=True)
            records = self.layout.records(pl.DataFrame({"line": numbers, "text": texts}))
            line += len(texts)
            breaks = records["text"].str.count_matches("\n", literal=True).sum()
            self._blank_rows += len(texts) - len(records) - int(breaks)
            if len(records):
                yield Rows(self, records, self._cells(records))

    def all_rows(self) -> Rows:
        chunks = list(self.chunks())
        if not chunks:
            raise AlgebraError(f"{self.name} has a header but no rows")
        columns = zip(*(chunk.columns for chunk in chunks), strict=True)
        records = pl.concat(chunk.records for chunk in chunks)
        return Rows(self, records, [pl.concat(parts) for parts in columns])

    def skipped(self) -> str | None:
        """A note on the lines read so far that were not taken as rows."""
        counts = {"line(s) above the header": self._title_lines, "blank row(s)": self._blank_rows}
        kinds = [f"{count:,} {kind}" for kind, count in counts.items() if count]
        return f"{self.name}: skipped {listing(kinds)}" if kinds else None

    def _cells(self, records: pl.DataFrame) -> list[pl.Series]:
        try:
            return self.layout.cells(records["text"])
        except RecordError as error:
            line, text = records.row(error.index)
            span = _span(self.name, line, text, 0, len(text))
            raise AlgebraError(f"row {line}: {error.cause}", span, error.hint) from None

    def _line_chunks(self) -> Iterator[pl.Series]:
        """Whole lines, never ending within a quoted cell."""
        text = "".join(f"{line}\n" for line in self._head)
        while text := text + self._file.read(_CHUNK_CHARACTERS) + self._file.readline():
            if isinstance(self.layout, Delimited) and text.count('"') % 2:
                text += self._rest_of_cell()
            yield pl.Series(text.removesuffix("\n").split("\n"))
            text = ""

    def _rest_of_cell(self) -> str:
        lines = []
        for line in islice(self._file, _LONGEST_OPEN_QUOTE_LINES):
            lines.append(line)
            if line.count('"') % 2:
                break
        return "".join(lines)


@contextmanager
def open_table(
    path: str | PathLike[str], encoding: str | None = None, columns: Sequence[str] = ()
) -> Iterator[Table]:
    """The table in `path`, to be read a chunk at a time; `-` is standard input."""
    with open_text(path, encoding) as (name, file):
        yield Table(file, name, columns)


def _span(name: str, line: int, text: str, start: int, end: int) -> Span:
    """Blank lines stand in for the rest of the file, which is not kept."""
    return Span(Source(name, "\n" * (line - 1) + text), line - 1 + start, line - 1 + end)


def _no_header(name: str, head: Sequence[str]) -> AlgebraError:
    hint = (
        "Begin with a header such as `word,y`, cut by commas, semicolons or tabs,\n"
        'or write one JSON object on each line, such as {"word": "a b", "y": 1}.'
    )
    for line, text in enumerate(head, 1):
        if text.strip():
            span = _span(name, line, text, 0, len(text))
            return AlgebraError("there is no header that names the columns", span, hint)
    return AlgebraError(f"{name} is empty", hint=hint)
