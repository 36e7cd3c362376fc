"""What every kind of data file is read into: the names of its columns, and rows of text cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from algebra_dsl.errors import AlgebraError, Source, Span

Record = tuple[int, list[str]]
"""The number of a row in its file, and its cells."""

FAULT = "\ufffe"
"""No text holds this. A cell that begins with it has no value, and the rest says why."""
MISSING = f"{FAULT}the value is missing"


@dataclass(frozen=True)
class Request:
    """How to read a file. All but the last two are options of `read_table`."""

    encoding: str | None = None
    header: bool = True
    skip: int = 0
    sheet: str | None = None
    columns: Sequence[str] = ()
    """The names that the header must have. `a,b` is one name, or else two."""
    of_words: bool = False
    """Whether a space is more likely to stand between letters than between cells."""


@dataclass(frozen=True)
class Records:
    name: str
    """Of the file, for messages."""
    columns: Sequence[str]
    """An unnamed column has the name ""."""
    rows: Iterator[Record]
    separator: str = ","
    title_lines: int = 0
    is_numbered: bool = False
    """Whether the columns have no names but their numbers."""


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def folded(name: str) -> str:
    """A column's name, whatever its letter case and its kind of spaces."""
    return " ".join(name.split()).casefold()


def has_columns(names: Sequence[str], wanted: Sequence[str]) -> bool:
    present = set(map(folded, names))
    return all(
        folded(name) in present or present.issuperset(map(folded, name.split(",")))
        for name in wanted
    )


def row_error(name: str, line: int, text: str, cause: str, hint: str | None = None) -> AlgebraError:
    return AlgebraError(f"row {line}: {cause}", span_of(name, line, text, 0, len(text)), hint)


def span_of(name: str, line: int, text: str, start: int, end: int) -> Span:
    """Blank lines stand in for the rest of the file, which is not kept."""
    return Span(Source(name, "\n" * (line - 1) + text), line - 1 + start, line - 1 + end)
