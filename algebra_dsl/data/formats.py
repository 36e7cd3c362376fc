"""Every kind of data file as records. The first bytes decide the kind, and the suffix does not."""

from __future__ import annotations

import bz2
import codecs
import csv
import gzip
import io
import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from algebra_dsl.data.json_rows import array_items, read_objects
from algebra_dsl.data.layouts import SEPARATORS, read_delimited
from algebra_dsl.data.records import FAULT, MISSING, Records, Request, folded, has_columns, numbered
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.limits import MAX_LINE_CHARACTERS

_OPENING_BYTES = 4_096
_HEAD_LINES, _HEAD_CHARACTERS = 200, 2**20
_MOST_PACKINGS = 3
_JSON_ARRAY = re.compile(r"[\s\ufeff]*\[\s*\{\s*\"")
_PACKINGS: dict[bytes, tuple[str, Callable[[Any], Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh\d1AY&SY": ("bzip2", bz2.open),
    rb"\xfd7zXZ": ("xz", lzma.open),
}
_UNPACKING_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_COLUMNAR = {rb"PAR1\x15": "Parquet", rb"ARROW1\0": "Arrow"}
_ONE_ROW_GROUP_AT_A_TIME = {"POLARS_MAX_THREADS": "1", "POLARS_ROW_GROUP_PREFETCH_SIZE": "1"}
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an old Excel file, or a workbook with a password",
    rb"(?s)PK\x03\x04.{26}mimetype": "an OpenDocument file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x80[\x02-\x05]": "a pickle, which could run code",
    rb"\x28\xb5\x2f\xfd": "packed with zstd",
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": "an archive other than zip",
    rb"SQLite format 3": "a database",
    rb"%PDF-": "a PDF",
}
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SAVE_AS_CSV = 'Save it as "CSV UTF-8"'


@contextmanager
def open_records(path: str | PathLike[str], request: Request) -> Iterator[Records]:
    """`-` is standard input."""
    try:
        "".encode(request.encoding or "utf-8")
    except LookupError:
        hint = "Common ones are `utf-16` and `cp1252`."
        raise AlgebraError(f"there is no text encoding `{request.encoding}`", hint=hint) from None
    piped = str(path) == "-"
    with ExitStack() as opened:
        file = opened.enter_context(
            open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped)
        )
        yield _read(file, "<stdin>" if piped else str(path), request, opened)


class _Unpacked(io.RawIOBase):
    """The bytes of a packed file, whose damage is reported as such whenever it is met."""

    def __init__(self, file: Any, name: str, kind: str) -> None:
        self._file, self._name, self._kind = file, name, kind

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._file.readinto(buffer)
        except _UNPACKING_ERRORS as error:
            raise _unreadable(self._name, self._kind, error) from None


def _read(file: Any, name: str, request: Request, opened: ExitStack, depth: int = 0) -> Records:
    opening = file.peek(_OPENING_BYTES)[:_OPENING_BYTES]

    def unpacked(inner: Any, name: str, kind: str, request: Request) -> Records:
        if depth == _MOST_PACKINGS:
            raise AlgebraError(f"{name} is packed more than {depth} times", hint="Unpack it.")
        content = io.BufferedReader(_Unpacked(opened.enter_context(inner), name, kind))
        return _read(content, name, request, opened, depth + 1)

    if packing := _kind_of(opening, _PACKINGS):
        return unpacked(packing[1](file), name, packing[0], request)
    if kind := _kind_of(opening, _NOT_READ):
        raise AlgebraError(f"{name} is {kind}, and that is not read", hint=f"{_SAVE_AS_CSV}.")
    if opening.startswith(b"PK\x03\x04"):
        path = _on_disk(file, opened)
        try:
            archive = opened.enter_context(zipfile.ZipFile(path))
            if "[Content_Types].xml" in archive.namelist():
                return _workbook(opened.enter_context(open(path, "rb")), name, request)
            member = _member(archive, name, request.sheet)
            inner = archive.open(member)
        except (zipfile.BadZipFile, RuntimeError) as error:  # The second is for a password.
            raise _unreadable(name, "xlsx or zip", error) from None
        return unpacked(inner, f"{name}[{member}]", "zip", replace(request, sheet=None))
    if kind := _kind_of(opening, _COLUMNAR):
        return _columnar(_on_disk(file, opened), name, kind, opened)
    if opening.startswith(b"\x93NUMPY"):
        return _array(_on_disk(file, opened), name)
    return _text(file, name, opening, request, opened)


def _kind_of(opening: bytes, kinds: dict[bytes, Any]) -> Any:
    return next((kind for start, kind in kinds.items() if re.match(start, opening)), None)


def _on_disk(file: Any, opened: ExitStack) -> str:
    """For kinds that are read by seeking: its path, or that of a copy if it is piped or packed."""
    if file.seekable() and not isinstance(file.name, int):
        return os.path.realpath(os.fsdecode(file.name))
    path = Path(
        opened.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)), "data"
    )
    with path.open("wb") as copy:
        shutil.copyfileobj(file, copy)
    return str(path)


def _text(file: Any, name: str, opening: bytes, request: Request, opened: ExitStack) -> Records:
    marked = (encoding for mark, encoding in _MARKS.items() if opening.startswith(mark))
    encoding = next(marked, request.encoding or "utf-8")
    text = opened.enter_context(io.TextIOWrapper(file, encoding))
    if _JSON_ARRAY.match(opening.decode(encoding, "ignore")):
        return read_objects(name, _decoded(array_items(name, text), name, encoding))
    lines = _decoded(_lines(text, name), name, encoding)
    head = _head(lines, request.skip)
    first = next((line for line in head if line.strip()), "")
    if re.match(r'\s*\{\s*"', first):
        return read_objects(name, chain(head, lines))
    if re.match(r"(?i)\s*<(?:\?xml|!doctype|html|table)", first):
        raise AlgebraError(f"{name} is HTML or XML, and that is not read", hint=f"{_SAVE_AS_CSV}.")
    return read_delimited(name, head, lines, request, SEPARATORS)


def _lines(text: TextIO, name: str) -> Iterator[str]:
    while line := text.readline(MAX_LINE_CHARACTERS + 1):
        if len(line) > MAX_LINE_CHARACTERS:
            message = f"{name} has a line of more than {MAX_LINE_CHARACTERS:,} characters"
            raise AlgebraError(message, hint="Put each example on a line of its own.")
        if "\0" in line:
            hint = "If it is text, try `--encoding utf-16-le`."
            raise AlgebraError(f"{name} holds zero bytes", hint=hint)
        yield line


def _decoded(lines: Iterator[str], name: str, encoding: str) -> Iterator[str]:
    try:
        yield from lines
    except UnicodeError:
        hint = f"{_SAVE_AS_CSV}, or name its encoding, as in `--encoding cp1252`."
        shown = encoding.removesuffix("-sig").upper()
        raise AlgebraError(f"{name} is not {shown} text", hint=hint) from None


def _head(lines: Iterator[str], skip: int) -> list[str]:
    head, size = [], 0
    for line in lines:
        head.append(line)
        size += len(line) if len(head) > skip else 0
        if len(head) - skip >= (2 if size > _HEAD_CHARACTERS else _HEAD_LINES):
            break
    return head


def _workbook(file: Any, name: str, request: Request) -> Records:
    """The sheet that is named, or else the first visible one that has the columns."""
    from algebra_dsl.data import workbooks  # Its import is slow.

    def read(sheet: Any) -> Records:
        lines, label = workbooks.sheet_lines(sheet), f"{name}[{sheet.title}]"
        head = _head(lines, request.skip)
        return read_delimited(label if len(sheets) > 1 else name, head, lines, request, ",")

    try:
        sheets = workbooks.open_sheets(file)
        titles, refusals = [sheet.title for sheet in sheets], []
        if request.sheet is not None:
            return read(sheets[_chosen(titles, request.sheet, name)])
        fallback = None
        for sheet in (each for each in sheets if each.sheet_state == "visible"):
            try:
                records = read(sheet)
            except AlgebraError as error:
                refusals.append(error)
                continue
            if not request.header or has_columns(records.columns, request.columns):
                return records
            fallback = fallback or records
        if fallback is None:
            raise next((each for each in refusals if each.span), None) or AlgebraError(
                f"{name} is empty", hint="Its visible sheets are, that is. `--sheet` names another."
            )
        return fallback
    except AlgebraError:
        raise
    except Exception as error:  # Whatever zip, XML or openpyxl itself makes of a damaged file.
        raise _unreadable(name, "xlsx", error) from None


def _member(archive: zipfile.ZipFile, name: str, wanted: str | None) -> str:
    members = [each for each in archive.namelist() if not re.search(r"(?:^|/)(?:\.|__MAC|$)", each)]
    if wanted is None and len(members) != 1:
        message = f"{name} holds {len(members)} files: {listing(f'`{each}`' for each in members)}"
        raise AlgebraError(message, hint="Pick one with `--sheet NAME`.")
    return members[0 if wanted is None else _chosen(members, wanted, name)]


def _chosen(parts: Sequence[str], wanted: str, name: str) -> int:
    """By its name, or else by its number from 1."""
    for names in (list(map(folded, parts)), numbered(len(parts))):
        if folded(wanted) in names:
            return names.index(folded(wanted))
    hint = f"It has {listing(f'`{each}`' for each in parts)}."
    raise AlgebraError(f"{name} has no sheet or file `{wanted}`", hint=hint)


def _columnar(path: str, name: str, kind: str, opened: ExitStack) -> Records:
    process = subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("columnar.py"), kind, path],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        env=os.environ | _ONE_ROW_GROUP_AT_A_TIME | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    opened.enter_context(process)
    opened.callback(process.kill)

    def rows() -> Iterator[list[str]]:
        for row in csv.reader(process.stdout or ()):
            yield [MISSING if cell == FAULT else cell for cell in row]
        complaints = process.communicate()[1].splitlines()
        if process.returncode:
            raise _unreadable(name, kind, complaints[-1] if complaints else "it was stopped")

    cells = rows()
    # pandas keeps its index in such a column. In a CSV file it has no name.
    names = [re.sub(r"^__index_level_\d+__$", "", each) for each in next(cells, [])]
    return Records(name, names, enumerate(cells, 1))


def _array(path: str, name: str) -> Records:
    """NumPy's own format. Each entry along the first axis is a row."""
    try:
        array = np.atleast_1d(np.load(path, mmap_mode="r", allow_pickle=False))
    except (ValueError, OSError) as error:
        raise _unreadable(name, "a NumPy array", error) from None
    fields = array.dtype.names
    array = array if fields else array.reshape(len(array), int(np.prod(array.shape[1:])))
    cells = (
        [x.decode() if isinstance(x, bytes) else str(x) for x in row.tolist()] for row in array
    )
    names = fields or numbered(array.shape[1])
    return Records(name, names, enumerate(cells, 1), is_numbered=not fields)


def _unreadable(name: str, kind: str, error: object) -> AlgebraError:
    cause = str(error).partition("\n")[0]
    hint = f"It may be cut short, or of another kind. {_SAVE_AS_CSV}."
    return AlgebraError(f"{name} cannot be read as {kind}: {cause}", hint=hint)
