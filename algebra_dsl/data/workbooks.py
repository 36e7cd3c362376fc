"""The sheets of an xlsx file, as lines of CSV that say what a person sees in them."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections.abc import Iterator
from typing import IO, Any
from xml.etree.ElementTree import iterparse

from openpyxl import load_workbook
from openpyxl.cell.cell import ERROR_CODES
from openpyxl.utils import range_boundaries

from algebra_dsl.data.records import FAULT

_FORMULA_OR_MERGE = re.compile(rb"<(?:\w+:)?(?:f|mergeCell)[\s/>]")
_NO_VALUE = f"{FAULT}the formula has no value, which a spreadsheet adds when it saves the file"
_MERGED = f"{FAULT}the cell is merged with one to its left"


def open_sheets(file: IO[bytes]) -> list[Any]:
    with warnings.catch_warnings(action="ignore"):  # Of styles and charts that it cannot keep.
        return load_workbook(file, read_only=True, data_only=True).worksheets


def sheet_lines(sheet: Any) -> Iterator[str]:
    """One for each row. A cell that is merged downwards has its value in each of its rows."""
    sheet.reset_dimensions()  # Some programs state a size that is too small.
    with warnings.catch_warnings(action="ignore"):
        rows = [list(map(_cell, row)) for row in sheet.iter_rows(values_only=True)]
    width = max(map(len, rows), default=0)
    rows = [row and row + [""] * (width - len(row)) for row in rows]
    for reference, is_merged in _special_cells(sheet):
        left, top, right, bottom = range_boundaries(reference)
        value = "".join(rows[top - 1][left - 1 : left]) if top <= len(rows) else ""
        for row in filter(None, rows[top - 1 : bottom]):
            row[left - 1 : left] = [value if is_merged else _NO_VALUE]
            row[left:right] = [_MERGED if value else ""] * len(row[left:right])
    for row in rows:
        # Rows of nothing stay blank: csv would write a lone empty cell as `""`, the empty word.
        csv.writer(line := io.StringIO(), lineterminator="\n").writerow(row if any(row) else [])
        yield line.getvalue()


def _cell(value: Any) -> str:
    if value in ERROR_CODES:
        return f"{FAULT}the cell shows the error {value}"
    return "" if value is None else " ".join(str(value).splitlines())


def _special_cells(sheet: Any) -> Iterator[tuple[str, bool]]:
    """Formulas without a value, then merged ranges. A sheet that is only read shows neither."""
    with sheet._get_source() as source:
        content = source.read()
    for _, element in iterparse(io.BytesIO(content)) if _FORMULA_OR_MERGE.search(content) else ():
        tag = element.tag.rpartition("}")[2]
        if tag == "c" and element.find("{*}f") is not None and element.get("r"):
            if not element.findtext("{*}v") and element.get("t") not in ("str", "inlineStr"):
                yield element.attrib["r"], False
        elif tag == "mergeCell":
            yield element.attrib["ref"], True
        elif tag == "row":
            element.clear()
