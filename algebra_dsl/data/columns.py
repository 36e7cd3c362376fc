"""A whole table in memory, for Python: its columns as words, numbers or labels."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from algebra_dsl.data.cells import Cells, read_labels, read_numbers, read_word_cells
from algebra_dsl.data.records import Request
from algebra_dsl.data.tables import WORD, Rows, open_table
from algebra_dsl.errors import require_count
from algebra_dsl.syntax.words import pad_letters
from algebra_dsl.theory import Theory


class Columns:
    """What `read_table` gives. A faulty cell raises AlgebraError, with its line and column.

    Attributes:
        names: the names of the columns, in order. They are matched in any letter case.
        skipped: a note on title lines and blank rows that were left out, or None.

    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "points.csv")
    >>> _ = path.write_text("x;y;side\\n1,5;2;left\\n-3;0,25;right\\n")
    >>> table = ad.data.read_table(path)
    >>> len(table), table.names, table.labels("side")
    (2, ('x', 'y', 'side'), ['left', 'right'])
    """

    def __init__(self, rows: Rows) -> None:
        self._rows, self._column = rows, rows.table.column
        self.names = tuple(filter(None, rows.table.names))
        self.skipped = rows.table.skipped()

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {list(self.names)}>"

    def words(self, theory: Theory, name: str = WORD) -> np.ndarray:
        """Tietze words, int64 `[rows, longest]`, padded with 0."""
        cells = Cells.of(self._rows, self._column(name), may_be_empty=True)
        return pad_letters(*read_word_cells(cells, theory))

    def numbers(self, *names: str) -> np.ndarray:
        """These columns, or all, as float64 `[rows, columns]`. One column may hold lists."""
        columns = [self._column(name) for name in names or self.names]
        return read_numbers(self._rows, [columns], [None])[0]

    def labels(self, name: str) -> list[Any]:
        """A class label for each row: whole numbers if all are, and otherwise text."""
        return read_labels(Cells.of(self._rows, self._column(name)), [])

    def label_lists(self, name: str) -> list[list[Any]]:
        """A list of labels for each row, from cells such as `[3, 0, 7]` or `3 0 7`."""
        cells = Cells.of(self._rows, self._column(name), may_be_empty=True)
        return read_labels(cells.items() or cells.unbracketed_items(), [])


def read_table(
    path: str | PathLike[str],
    *,
    columns: Sequence[str] = (),
    encoding: str | None = None,
    header: bool = True,
    skip: int = 0,
    sheet: str | None = None,
) -> Columns:
    """Read a data file as `algebra-dsl train` does: CSV and its kin, JSON, Parquet, xlsx or npy.

    Args:
        path: the file, which may be packed with gzip, bzip2, xz or zip.
        columns: names by which to tell the header from a title above it. Without them, the header
            is the first row of several cells.
        encoding: of a text file that has no byte order mark. The default is UTF-8.
        header: whether there is one. If not, the columns are named "1", "2" and so on.
        skip: how many lines to leave out at the top.
        sheet: the name of a workbook's sheet, or of a file in a zip.

    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "braids.csv")
    >>> _ = path.write_text("word,writhe\\ns1 s2^-1,0\\ns2,1\\n")
    >>> table = read_table(path)
    >>> table.words(ad.theory("Braid(3)")).tolist(), table.numbers("writhe").tolist()
    ([[1, -2], [2, 0]], [[0.0], [1.0]])
    """
    names = [columns] if isinstance(columns, str) else columns
    request = Request(encoding, header, require_count("skip", skip, least=0), sheet, names)
    with open_table(path, request) as table:
        return Columns(table.all_rows())
