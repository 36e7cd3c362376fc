"""What the text of a cell stands for: a word, a number, a label or a list of them."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from algebra_dsl.data.tables import Rows
from algebra_dsl.data.word_columns import read_word_column
from algebra_dsl.outputs import FORMULA, HARMLESS
from algebra_dsl.syntax import WordError
from algebra_dsl.theory import Theory

_WHOLE_NUMBER = r"^(?:0|-?[1-9][0-9]{0,17})$"
_DECIMAL_COMMA = r"^[+-]?\d*,\d+(?:[eE][+-]?\d+)?$"
_MAYBE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED = r"^[+-]?\d{1,3}(?:[.,\s']\d{3})+(?:[.,]\d+)?$"
_LIST_ITEM = r'"(?:[^"\\]|\\.)*"|[^\s,;"][^,;"]*'
_BARE_ITEM = r"[^\s,;(){}]+"


def guard_formulas(cells: pl.Series) -> pl.Series:
    """`guard_formula`, for a whole column."""
    risky = cells.str.contains(FORMULA) & ~cells.str.contains(HARMLESS)
    return ("'" + cells).zip_with(risky, cells) if risky.any() else cells


def _unguarded(cells: pl.Series) -> pl.Series:
    """Undo `guard_formulas`, so that predictions can be read as data."""
    if not cells.str.starts_with("'").any():
        return cells
    bare = cells.str.strip_prefix("'")
    return bare.zip_with(guard_formulas(bare) == cells, cells)


def _unquoted(item: str) -> str:
    """The text within the quotes that JSON or Python put around it."""
    try:
        return json.loads(item)
    except ValueError:
        return item[1:-1] if item[0] == item[-1] else item


@dataclass(frozen=True)
class Values:
    """The texts of one column: one for each row, or the items of a list in each row."""

    rows: Rows
    column: int
    texts: pl.Series
    counts: np.ndarray | None = None
    """How many of the texts each row has, if they are lists."""

    @classmethod
    def of(cls, rows: Rows, column: int, may_be_empty: bool = False) -> Values:
        values = cls(rows, column, rows.columns[column])
        values.refuse(values.texts.is_null(), lambda _: "the value is missing", "Fill it in.")
        if not may_be_empty:
            hint = "Fill it in, or remove the row."
            values.refuse(values.texts == "", lambda _: "the cell is empty", hint)
        return cls(rows, column, _unguarded(values.texts))

    def items(self) -> Values | None:
        """The items, if every cell is a list such as `[3,0,7]`."""
        if not self.texts.str.contains(r"(?s)^\[.*\]$").all():
            return None
        inside = self.texts.str.strip_prefix("[").str.strip_suffix("]")
        return self._listed(inside.str.extract_all(_LIST_ITEM))

    def bare_items(self) -> Values:
        """The items, if the cells are taken for lists without square brackets, such as `3 0 7`."""
        return self._listed(self.texts.str.extract_all(_BARE_ITEM))

    def refuse(self, faulty: pl.Series, cause: Callable[[str], str], hint: str | None) -> None:
        """Raise for the first of the texts that is `faulty`."""
        for at in faulty.arg_true().head(1):
            row = at if self.counts is None else np.searchsorted(self.counts.cumsum(), at, "right")
            raise self.rows.error(int(row), self.column, cause(self.texts[at]), hint)

    def by_row(self, values: list[Any]) -> list[Any]:
        if self.counts is None:
            return values
        ends = self.counts.cumsum()
        return [values[start:end] for start, end in zip(ends - self.counts, ends, strict=True)]

    def _listed(self, lists: pl.Series) -> Values:
        counts = lists.list.len().to_numpy().astype(np.int64)
        texts = lists.filter(counts > 0).explode().str.strip_chars()
        quoted = texts.filter(texts.str.contains("^[\"']")).unique().to_list()
        bare = texts.replace({text: _unquoted(text) for text in quoted})
        return Values(self.rows, self.column, bare, counts)


def read_word_cells(words: Values, theory: Theory) -> tuple[np.ndarray, np.ndarray]:
    """The letters of all the words in a row, and how many each has."""
    try:
        return read_word_column(words.texts, theory)
    except WordError as error:
        raise words.rows.error(error.row, words.column, error.message, error.hint) from None


def read_labels(values: Values, known: Sequence[Any]) -> list[Any]:
    """Whole numbers where every label is plainly one; `007` and `1.0` stay text, as they were.

    Labels that look alike are one class, spelled as it was first seen.
    """
    texts = values.texts.unique(maintain_order=True).to_list()
    classes = {_looks(str(label)): label for label in known if label is not None}
    numbers = all(re.match(_WHOLE_NUMBER, text) for text in (*classes, *texts))
    labels = {
        text: classes.setdefault(_looks(text), int(text) if numbers else text) for text in texts
    }
    return values.by_row([labels[text] for text in values.texts.to_list()])


def _looks(text: str) -> str:
    """The same for any kind of space, and for accents stored apart from their letters."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def read_numbers(
    rows: Rows, groups: Sequence[Sequence[int]], hints: Sequence[str | None]
) -> list[np.ndarray]:
    """For each group of columns, float64 `[rows, numbers]`. A lone column may hold lists.

    All use a decimal point or all a decimal comma. Each group has a hint for a cell that is text.
    """
    grouped = [_number_cells(rows, group) for group in groups]
    texts = [[_plain_digits(column.texts) for column in columns] for columns in grouped]
    separator = getattr(rows.table.layout, "separator", None)
    doubt = _doubtful_mark(pl.concat(chain.from_iterable(texts)), separator)
    return [
        np.stack(_parsed(*group, doubt), axis=1).reshape(len(rows), -1)
        for group in zip(grouped, texts, hints, strict=True)
    ]


def _number_cells(rows: Rows, columns: Sequence[int]) -> list[Values]:
    values = [Values.of(rows, column) for column in columns]
    items = values[0].items() if len(values) == 1 else None
    if items is None or items.counts is None:
        return values
    for row in np.flatnonzero(items.counts != items.counts[0])[:1]:
        cause = f"the list has {items.counts[row]} numbers, and the first {items.counts[0]}"
        raise rows.error(int(row), columns[0], cause)
    return [items]


def _parsed(
    columns: Sequence[Values], texts: Sequence[pl.Series], mend: str | None, doubt: str | None
) -> list[np.ndarray]:
    numbers = []
    for column, text in zip(columns, texts, strict=True):
        value = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        column.refuse(
            value.is_null() & text.str.contains(_GROUPED),
            lambda cell: f"`{cell}` has a thousands separator",
            "Save the numbers without one.",
        )
        column.refuse(value.is_null(), lambda cell: f"`{cell}` is not a number", mend)
        hint = "Mend it, or remove the row."
        column.refuse(~value.is_finite(), lambda cell: f"`{cell}` is not a finite number", hint)
        if doubt:
            column.refuse(
                text.str.contains(doubt, literal=True),
                lambda cell: f"in `{cell}`, `{doubt}` may mark decimals or thousands",
                "Use one decimal mark throughout the file, and no thousands separator.\n"
                "If that is so already, show it by ending one number with another 0.",
            )
        numbers.append(value.to_numpy())
    return numbers


def _plain_digits(texts: pl.Series) -> pl.Series:
    """Wide digits become plain ones. Raised digits must not, or `10³` would be 103."""
    return texts.str.replace_all(r"\p{No}", "?").str.normalize("NFKC").str.replace_all("−", "-")


def _doubtful_mark(texts: pl.Series, separator: str | None) -> str | None:
    """The `,` or `.` that these numbers do not settle as their decimal mark."""
    commas = texts.filter(texts.str.contains(_DECIMAL_COMMA))
    points = texts.filter(texts.str.contains(".", literal=True))
    if len(commas) and len(points):
        return "," if len(commas) <= len(points) else "."
    # A semicolon between cells is the sign of a spreadsheet that writes decimal commas.
    mark, marked = (".", points) if separator == ";" else (",", commas)
    return mark if len(marked) and marked.str.contains(_MAYBE_THOUSANDS).all() else None
