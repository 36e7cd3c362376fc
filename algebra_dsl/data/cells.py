"""What the text of a cell stands for: a word, a number, a label or a list of them."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from algebra_dsl.data.records import FAULT
from algebra_dsl.data.tables import TEXT, Rows
from algebra_dsl.data.word_columns import read_word_column
from algebra_dsl.outputs import guard_formula
from algebra_dsl.syntax import WordError
from algebra_dsl.theory import Theory

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WHOLE_DECIMAL = re.compile(r"[+-]?(?:0|[1-9]\d*)\.0*|[+-]?\d\.\d+[eE]\+[01]\d")
_MAYBE_THOUSANDS = re.compile(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+\-−]?\d{1,3}(?:[.,\s'’]\d{3})+(?:[.,]\d+)?")
_PLAIN_SIGNS = str.maketrans(",．−－＋", "..--+")
_NARROW = {0xFEE0 + code: code for code in range(0x21, 0x7F)}
_QUOTED = r'"(?:[^"\\]|\\.)*"|' + r"'(?:[^'\\]|\\.)*'"
_LIST_ITEM = re.compile(rf'{_QUOTED}|[^\s,;"][^,;"]*')
_SPACED_ITEM = re.compile(rf"{_QUOTED}|\S+")
_UNBRACKETED_ITEM = re.compile(r"[^\s,;(){}]+")


@dataclass(frozen=True)
class Cells:
    """The texts of some columns, row after row; or the items of a list in each row of one."""

    rows: Rows
    columns: Sequence[int]
    texts: np.ndarray
    counts: np.ndarray | None = None
    """How many of the texts each row has, if they are lists."""

    @classmethod
    def of(cls, rows: Rows, *columns: int, may_be_empty: bool = False) -> Cells:
        texts = rows.cells[:, list(columns)].ravel()
        cells, hint = cls(rows, columns, texts), "Fill it in, or remove the row."
        cells.refuse(np.strings.startswith(texts, FAULT), lambda text: text[1:], hint)
        if not may_be_empty:
            cells.refuse(texts == "", lambda _: "the cell is empty", hint)
        # Predictions have a `'` before whatever a spreadsheet would run.
        for at in np.flatnonzero(np.strings.startswith(texts, "'")):
            texts[at] = texts[at][1:] if guard_formula(texts[at][1:]) == texts[at] else texts[at]
        return cells

    def items(self) -> Cells | None:
        """The items, if every cell is a list such as `[3,0,7]`, or `[3 0 7]` as NumPy prints it."""
        if not (
            np.strings.startswith(self.texts, "[") & np.strings.endswith(self.texts, "]")
        ).all():
            return None
        insides = [text[1:-1] for text in self.texts.tolist()]
        has_commas = any(re.search("[,;]", re.sub(_QUOTED, "", each)) for each in insides)
        return self._listed(
            list(map((_LIST_ITEM if has_commas else _SPACED_ITEM).findall, insides))
        )

    def unbracketed_items(self) -> Cells:
        """The items, if the cells are taken for lists without square brackets, such as `3 0 7`."""
        return self._listed(list(map(_UNBRACKETED_ITEM.findall, self.texts.tolist())))

    def refuse(self, faulty: np.ndarray, cause: Callable[[str], str], hint: str | None) -> None:
        """Raise for the first of the texts that is `faulty`."""
        for at in np.flatnonzero(faulty)[:1].tolist():
            row, place = divmod(at, len(self.columns))
            if self.counts is not None:
                row = int(np.searchsorted(self.counts.cumsum(), at, "right"))
            raise self.rows.error(row, self.columns[place], cause(self.texts[at]), hint)

    def by_row(self, values: list[Any]) -> list[Any]:
        if self.counts is None:
            return values
        ends = self.counts.cumsum()
        return [values[start:end] for start, end in zip(ends - self.counts, ends, strict=True)]

    def _listed(self, lists: list[list[str]]) -> Cells:
        texts = np.array(list(map(_unquoted, chain.from_iterable(lists))), TEXT)
        return Cells(self.rows, self.columns, texts, np.fromiter(map(len, lists), np.int64))


def read_word_cells(words: Cells, theory: Theory) -> tuple[np.ndarray, np.ndarray]:
    """The letters of all the words in a row, and how many each has."""
    try:
        return read_word_column(words.texts.tolist(), theory)
    except WordError as error:
        raise words.rows.error(error.row, words.columns[0], error.message, error.hint) from None


def read_labels(cells: Cells, known: Sequence[Any]) -> list[Any]:
    """Whole numbers where every label is plainly one; `007` and `NA` stay text, as they were.

    Labels with the same `meaning` are one class, spelled as it was first seen.
    """
    texts = cells.texts.tolist()
    classes = {meaning(str(label)): label for label in known if label is not None}
    numbers = all(map(_WHOLE_NUMBER.fullmatch, {*classes, *texts}))
    labels = {
        text: classes.setdefault(meaning(text), int(text) if numbers else text)
        for text in dict.fromkeys(texts)
    }
    _refuse_misspellings(cells, list(labels))
    return cells.by_row(list(map(labels.__getitem__, texts)))


def meaning(label: str) -> str:
    """The same for `1` and `1.0`, for `True` and `TRUE`, and for any form of a character."""
    if _WHOLE_DECIMAL.fullmatch(label) and len(label) < 30 and float(label).is_integer():
        return str(int(float(label)))
    if label.lower() in ("true", "false"):
        return label.lower()
    return " ".join(unicodedata.normalize("NFC", label).translate(_NARROW).split())


def _refuse_misspellings(cells: Cells, labels: list[str]) -> None:
    """`Cat` or `cat.` beside `cat`. But `A` beside `a`, or `aB`, shows that case counts."""
    first: dict[str, str] = {}
    pairs = ((first.setdefault(meaning(x).casefold().rstrip("."), x), x) for x in labels)
    clashes = [(old, new) for old, new in pairs if meaning(old) != meaning(new)]
    if any(len(new) == 1 for _, new in clashes) or any(re.search("[a-z][A-Z]", x) for x in labels):
        return
    if clashes:
        (old, new), hint = clashes[0], "Spell each class in one way. If they are two, rename one."
        cells.refuse(cells.texts == new, lambda _: f"`{new}` looks like the label `{old}`", hint)


def read_one_hot(cells: Cells, codes: Sequence[str]) -> np.ndarray:
    """`[rows, codes]`, with a 1 at the code of each cell."""
    texts, places = cells.texts.tolist(), {meaning(code): at for at, code in enumerate(codes)}
    place_of = {text: places.get(meaning(text), -1) for text in set(texts)}
    found = np.fromiter(map(place_of.__getitem__, texts), np.int64, len(texts))
    hint = f"The codes are {', '.join(codes[:50])}. `--one-hot NAME=a,b,c` lists them for `train`."
    cells.refuse(found < 0, lambda text: f"`{text}` is not one of its codes", hint)
    return (found[:, None] == np.arange(len(codes))).astype(np.float64)


def codes_of(cells: Cells) -> list[str]:
    """The different texts: in the order of their values if all are numbers, or else sorted."""
    codes = sorted(set(map(meaning, set(cells.texts.tolist()))))
    with suppress(ValueError):
        return sorted(codes, key=float)
    return codes


def read_numbers(
    rows: Rows, groups: Sequence[Sequence[int]], hints: Sequence[str | None]
) -> list[np.ndarray]:
    """For each group of columns, float64 `[rows, numbers]`. A lone column may hold lists.

    All use a decimal point or all a decimal comma. Each group has a hint for a cell that is text.
    """
    grouped = [_number_cells(rows, group) for group in groups]
    numbers = [_parsed(*each).reshape(len(rows), -1) for each in zip(grouped, hints, strict=True)]
    mark = _doubtful_mark([cells.texts for cells in grouped], rows.table.separator)
    for cells in grouped if mark else ():
        cells.refuse(
            _holding(cells.texts, mark),
            lambda cell: f"in `{cell}`, `{mark}` may mark decimals or thousands",
            "Use one decimal mark throughout the file, and no thousands separator.\n"
            "If that is so already, show it by ending one number with another 0.",
        )
    return numbers


def _number_cells(rows: Rows, columns: Sequence[int]) -> Cells:
    cells = Cells.of(rows, *columns)
    items = cells.items() if len(columns) == 1 else None
    if items is None or items.counts is None:
        return cells
    for row in np.flatnonzero(items.counts != items.counts[0])[:1]:
        cause = f"the list has {items.counts[row]} numbers, and the first {items.counts[0]}"
        raise rows.error(int(row), columns[0], cause)
    return items


def _parsed(cells: Cells, mend: str | None) -> np.ndarray:
    texts = cells.texts
    try:
        values = texts.astype(np.float64)
    except ValueError:
        values = np.fromiter(map(_number, texts), np.float64, len(texts))
    faulty = ~np.isfinite(values) | _holding(texts, "_")
    for text in texts[faulty][:1].tolist():
        cause = "is not a number"
        if _GROUPED.fullmatch(text):
            cause, mend = "has a thousands separator", "Save the numbers without one."
        elif re.fullmatch(r"(?i)[-+]?(?:nan|inf|infinity|[\d.]+e\+?\d+)", text):
            cause, mend = "is not a finite number", "Mend it, or remove the row."
        cells.refuse(faulty, f"`{{}}` {cause}".format, mend)
    return values


def _number(text: str) -> float:
    try:
        # Wide signs are plain ones. Python reads wide digits itself, and refuses raised ones.
        return float(text.translate(_PLAIN_SIGNS))
    except ValueError:
        return np.nan


def _holding(texts: np.ndarray, mark: str) -> np.ndarray:
    return np.strings.find(texts, mark) >= 0


def _doubtful_mark(groups: list[np.ndarray], separator: str) -> str:
    """The `,` or `.` that these numbers do not settle as their decimal mark, if any."""
    holding = {mark: [_holding(texts, mark) for texts in groups] for mark in ",."}
    commas, points = (sum(map(np.count_nonzero, holding[mark])) for mark in ",.")
    if commas and points:
        return "," if commas <= points else "."
    # A semicolon between cells is the sign of a spreadsheet that writes decimal commas.
    mark, count = (".", points) if separator == ";" else (",", commas)
    marked = (text for x, mask in zip(groups, holding[mark], strict=True) for text in x[mask])
    return mark if count and all(map(_MAYBE_THOUSANDS.fullmatch, marked)) else ""


def _unquoted(item: str) -> str:
    """The text within the quotes that JSON or Python put around it."""
    if item[0] not in "\"'":
        return item.rstrip()
    try:
        return json.loads(item)
    except ValueError:
        return item[1:-1] if item[0] == item[-1] else item
