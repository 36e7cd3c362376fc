"""Every kind of data file as text: delimited, or one JSON object on each line."""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import json
import re
import sys
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any, TextIO

import polars as pl

from algebra_dsl.errors import AlgebraError

_OPENING_BYTES = 4_096
_JSON_ARRAY = re.compile(r"[\s\ufeff]*\[\s*\{")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_SAVE_AS_CSV = 'Save it as "CSV UTF-8"'


@contextmanager
def open_text(path: str | PathLike[str], encoding: str | None) -> Iterator[tuple[str, TextIO]]:
    """The name for messages, and the text. The first bytes decide the kind, not the suffix."""
    piped = str(path) == "-"
    name = "<stdin>" if piped else str(path)
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        hint = "Common ones are `utf-16` and `cp1252`."
        raise AlgebraError(f"there is no text encoding `{encoding}`", hint=hint) from None
    try:
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file:
            packed = file.peek(2).startswith(b"\x1f\x8b")
            yield _as_text(gzip.GzipFile(fileobj=file) if packed else file, name, encoding)
    except UnicodeEncodeError:
        raise
    except UnicodeError:
        hint = f"{_SAVE_AS_CSV}, or name its encoding, as in `--encoding cp1252`."
        raise AlgebraError(f"{name} is not {encoding or 'UTF-8'} text", hint=hint) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise _unreadable(name, "gzip", error) from None


def _as_text(file: Any, name: str, encoding: str | None) -> tuple[str, TextIO]:
    opening = file.peek(_OPENING_BYTES)[:_OPENING_BYTES]
    if opening.startswith(b"PAR1\x15"):
        return name, _parquet_rows(file.read(), name)
    if opening.startswith((b"PK\x03\x04", _OLD_EXCEL)):
        return _first_sheet(file.read(), name)
    wide = opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = encoding or ("utf-16" if wide else "utf-8-sig")
    text = io.TextIOWrapper(file, encoding)
    if _JSON_ARRAY.match(opening.decode(encoding, "ignore")):
        return name, _array_items(text.read(), name)
    return name, text


def _parquet_rows(content: bytes, name: str) -> TextIO:
    try:
        # pandas keeps its index in such a column. In a CSV file it has no name, and is left out.
        frame = pl.read_parquet(content).drop(pl.selectors.matches(r"^__index_level_\d+__$"))
        return io.StringIO(frame.drop(pl.selectors.binary()).write_ndjson())
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise _unreadable(name, "Parquet", error) from None


def _first_sheet(content: bytes, name: str) -> tuple[str, TextIO]:
    from openpyxl import load_workbook  # It takes longer to import than most tables do to read.

    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and charts that it cannot keep.
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheet = book.worksheets[0]
            sheet.reset_dimensions()  # Some programs state a size that is too small.
            rows = list(sheet.iter_rows(values_only=True))
    except Exception as error:  # Whatever zip, XML or openpyxl itself makes of a damaged file.
        raise _unreadable(name, "xlsx", error) from None
    text, width = io.StringIO(newline=None), max(map(len, rows), default=0)
    # Rows of nothing stay blank: csv would write a lone empty cell as `""`, the empty word.
    csv.writer(text).writerows(
        [*row, *[None] * (width - len(row))] if set(row) - {None} else [] for row in rows
    )
    text.seek(0)
    return f"{name}[{sheet.title}]" if len(book.worksheets) > 1 else name, text


def _array_items(text: str, name: str) -> TextIO:
    try:
        items = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise _unreadable(name, "JSON", error) from None
    return io.StringIO("".join(f"{json.dumps(item, ensure_ascii=False)}\n" for item in items))


def _unreadable(name: str, kind: str, error: BaseException) -> AlgebraError:
    cause = str(error).partition("\n")[0]
    hint = f"It may be cut short, or of another kind. {_SAVE_AS_CSV}."
    return AlgebraError(f"{name} cannot be read as {kind}: {cause}", hint=hint)
