"""A data file, read in chunks of text cells that remember where they came from."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike

import numpy as np

from algebra_dsl.data.formats import open_records
from algebra_dsl.data.records import (
    FAULT,
    MISSING,
    Records,
    Request,
    folded,
    has_columns,
    row_error,
    span_of,
)
from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.limits import MAX_COLUMNS

WORD = "word"
TEXT = np.dtypes.StringDType()

_CHUNK_CHARACTERS = 2**19
_MOST_SURPLUS_SHOWN = 100


@dataclass(frozen=True)
class Rows:
    """Some rows of a table."""

    table: TableReader
    lines: np.ndarray
    """The number of each row in the file."""
    cells: np.ndarray
    """Texts `[rows, columns]`, without spaces around them."""

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, column: int, cause: str, hint: str | None = None) -> AlgebraError:
        """A fault in one cell, shown in its row."""
        table, line, cells = self.table, int(self.lines[row]), self.cells[row].tolist()
        shown = table.shown(cells)
        start = sum(len(cell) + 1 for cell in shown[:column])
        span = span_of(table.name, line, table.joined(shown), start, start + len(shown[column]))
        message = f"row {line}, column `{table.names[column]}`: {cause}"
        return AlgebraError(message, span, table.hint_for(line, cells) or hint)


class TableReader:
    """A file whose rows can be read once."""

    def __init__(self, records: Records, wanted: Sequence[str]) -> None:
        self.name, self.names = records.name, [name.strip() for name in records.columns]
        if len(self.names) > MAX_COLUMNS:
            raise AlgebraError(f"{self.name} has more columns than the limit of {MAX_COLUMNS:,}")
        self.separator, self.is_numbered = records.separator, records.is_numbered
        self._records, self._wanted, self._blank_rows = records, wanted, 0
        self._places = defaultdict(list)
        for at, name in enumerate(self.names):
            self._places[folded(name)].append(at)

    def has(self, name: str) -> bool:
        return folded(name) in self._places

    def column(self, name: str, mend: str = "") -> int:
        """The index of the column of this name; failing that, of this name in another case."""
        alike = self._places.get(folded(name), [])
        found = [at for at in alike if self.names[at] == name] or alike
        if not found:
            hint = suggest(name, filter(None, self.names))
            if self.is_numbered:
                hint, mend = f"Its columns are numbered from 1 to {len(self.names)}.", ""
            raise AlgebraError(f"{self.name} has no column `{name}`", hint=f"{hint} {mend}".strip())
        if len(found) > 1:
            raise AlgebraError(f"{self.name} has {len(found)} columns `{name}`", hint="Rename one.")
        return found[0]

    def chunks(self) -> Iterator[Rows]:
        width, size = len(self.names), 0
        lines: list[int] = []
        rows: list[list[str]] = []
        for line, cells in self._records.rows:
            text = "".join(cells)
            # In a file of one column, `""` is the empty word.
            is_word = width == len(cells) == 1 and not text.strip()
            if not is_word and (not text.strip() or text == MISSING * len(cells)):
                self._blank_rows += 1
                continue
            lines.append(line)
            rows.append(cells if len(cells) == width else self._fitted(line, cells))
            size += len(text) + width
            if size >= _CHUNK_CHARACTERS:
                yield self._rows(lines, rows)
                lines, rows, size = [], [], 0
        if rows:
            yield self._rows(lines, rows)

    def all_rows(self) -> Rows:
        chunks = list(self.chunks())
        if not chunks:
            raise AlgebraError(f"{self.name} has a header but no rows")
        lines, cells = zip(*((chunk.lines, chunk.cells) for chunk in chunks), strict=True)
        return Rows(self, np.concatenate(lines), np.concatenate(cells))

    def skipped(self) -> str | None:
        """A note on the lines read so far that were not taken as rows."""
        titles = self._records.title_lines
        counts = {"line(s) above the table": titles, "blank row(s)": self._blank_rows}
        kinds = [f"{count:,} {kind}" for kind, count in counts.items() if count]
        return f"{self.name}: skipped {listing(kinds)}" if kinds else None

    def shown(self, cells: list[str]) -> list[str]:
        """As they would stand in the file."""
        plain = ("" if cell.startswith(FAULT) else " ".join(cell.splitlines()) for cell in cells)
        return [f'"{cell}"' if self.separator in cell else cell for cell in plain]

    def joined(self, shown: list[str]) -> str:
        return (self.separator if self.separator.isprintable() else " ").join(shown)

    def hint_for(self, line: int, cells: list[str]) -> str | None:
        """What a faulty row may be, if it is no example."""
        repeats = list(map(folded, cells)) == list(map(folded, self.names))
        if (
            (repeats or WORD in map(folded, cells))
            and not self.is_numbered
            and has_columns(cells, self._wanted)
        ):
            skip = f"If all above it is a title, add `--skip {line - 1}`."
            return f"This row looks like a header. {skip} If it repeats one, delete it."
        if (
            len(cells) > 2
            and WORD not in self._places
            and not re.search(r"(?:^|\0)[-+−.\[]*\d", "\0".join(cells))
        ):
            return "This row has no numbers. If it holds units, names or a note, delete it."
        return None

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width, mark = len(self.names), self.separator
        if any(cell.strip() and cell[0] != FAULT for cell in set(cells[width:])):
            cells = cells[: width + _MOST_SURPLUS_SHOWN]
            first = "first row" if self.is_numbered else "header"
            hint = (
                f'Put quotes around a cell that holds `{mark}`, such as "1{mark}5", '
                "or name the extra column in the header."
            )
            text, cause = self.joined(self.shown(cells)), f"it has more cells than the {first}'s"
            raise row_error(
                self.name, line, text, f"{cause} {width}", self.hint_for(line, cells) or hint
            )
        return (cells + [MISSING] * width)[:width]

    def _rows(self, lines: list[int], rows: list[list[str]]) -> Rows:
        try:
            return Rows(self, np.array(lines), np.strings.strip(np.array(rows, TEXT)))
        except (UnicodeError, TypeError):  # JSON can spell half of a character.
            raise AlgebraError(f"{self.name} holds text that is not valid Unicode") from None


@contextmanager
def open_table(path: str | PathLike[str], request: Request) -> Iterator[TableReader]:
    """The table in `path`, to be read a chunk at a time; `-` is standard input."""
    with open_records(path, request) as records:
        yield TableReader(records, request.columns)
