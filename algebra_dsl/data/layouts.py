"""The two layouts of a data file, delimited text and JSON Lines: their headers and their cells."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, pairwise
from operator import not_
from typing import Any

import polars as pl

_NO_SEPARATOR = "\x1f"
_SEPARATORS = (_NO_SEPARATOR, ",", ";", "\t", "|")
_QUOTED = r'"(?:[^"]|"")*"'


class RecordError(Exception):
    """A record, counted from 0 within its chunk, that cannot be cut into cells."""

    def __init__(self, index: int, cause: str, hint: str) -> None:
        self.index, self.cause, self.hint = index, cause, hint


def folded(name: str) -> str:
    """A column's name, whatever its case and the spaces around it."""
    return name.strip().casefold()


@dataclass(frozen=True)
class Delimited:
    """CSV and its kin. An unnamed column has the name ""."""

    separator: str
    names: tuple[str, ...]

    def records(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Join the lines of a cell with line breaks, and leave out the blank rows."""
        opens_or_closes = pl.col("text").str.count_matches('"', literal=True) % 2
        if lines.select(opens_or_closes.max()).item():
            starts = (opens_or_closes.cum_sum() - opens_or_closes) % 2 == 0
            lines = lines.group_by(starts.cum_sum().alias("record"), maintain_order=True).agg(
                pl.col("line").first(), pl.col("text").str.join("\n")
            )
        # In a file of one column, `""` is the empty word.
        blank = r"^\s*$" if self.separator == _NO_SEPARATOR else rf'^(?:[\s{self.separator}]|"")*$'
        blank += r"|^```\s*$"  # The end of a table that was copied from Markdown.
        return lines.filter(~pl.col("text").str.contains(blank)).select("line", "text")

    def cells(self, texts: pl.Series) -> list[pl.Series]:
        """One series for each name. A cell that a short row lacks is null."""
        columns = _split(texts, self.separator, len(self.names))
        for surplus in columns[len(self.names) :]:
            for index in (surplus != "").arg_true().head(1):
                raise RecordError(
                    index,
                    f"it has more cells than the header's {len(self.names)}",
                    f"Put quotes around a cell that holds `{self.separator}`, such as "
                    f'"1{self.separator}5", or name the extra column in the header.',
                )
        return columns[: len(self.names)]

    def locate(self, text: str, column: int) -> tuple[int, int]:
        """Where a cell starts and ends in its record."""
        cell = rf"(?:{_QUOTED}|\[[^]]*]|[^{self.separator}])*+"
        found = re.match(rf"(?:{cell}[{self.separator}]){{{column}}} *({cell})", text)
        return found.span(1) if found else (len(text), len(text))


@dataclass(frozen=True)
class JsonLines:
    """One object on each line. The keys of the first are the columns."""

    names: tuple[str, ...]

    def records(self, lines: pl.DataFrame) -> pl.DataFrame:
        return lines.filter(pl.col("text").str.strip_chars() != "")

    def cells(self, texts: pl.Series, first: int = 0) -> list[pl.Series]:
        """Every value as text; lists keep their brackets."""
        schema = dict.fromkeys(self.names, pl.String)
        try:
            frame = pl.read_ndjson(io.StringIO(texts.str.join("\n").item()), schema=schema)
        except pl.exceptions.ComputeError:
            if len(texts) == 1:
                hint = 'Write {"word": "a b", "y": 1}. JSON has no NaN and no trailing commas.'
                raise RecordError(first, "it is not one JSON object", hint) from None
            middle = len(texts) // 2  # Polars does not say which line is faulty: narrow it down.
            halves = self.cells(texts[:middle], first), self.cells(texts[middle:], first + middle)
            return [pl.concat(parts) for parts in zip(*halves, strict=True)]
        return [column.str.strip_chars() for column in frame]

    def locate(self, text: str, column: int) -> tuple[int, int]:
        key = json.dumps(self.names[column], ensure_ascii=False)
        start = text.find(key)
        return (start, start + len(key)) if start >= 0 else (0, len(text))


Layout = Delimited | JsonLines


def find_layout(lines: Sequence[str], is_key: Callable[[str], Any]) -> tuple[Layout, int] | None:
    """The layout of a file that begins with `lines`, and how many lie before its first record.

    The header is the line with the most names for which `is_key` holds.
    """

    def keys(header: Delimited) -> list[int]:
        return [at for at, name in enumerate(header.names) if is_key(name)]

    objects = [at for at, line in enumerate(lines) if line.lstrip().startswith("{")]
    for at in objects:
        with suppress(ValueError, RecursionError):
            if any(map(is_key, names := tuple(json.loads(lines[at])))):
                return JsonLines(names), objects[0]
    readings = [max(_readings(line), key=lambda each: len(keys(each))) for line in lines]
    most = max([1, *(len(keys(each)) for each in readings)])
    headers = [(each, at + 1) for at, each in enumerate(readings) if len(keys(each)) == most]
    # A title such as "Word, length and order" looks like a header too, but the real one follows it.
    for (header, start), (line, end) in pairwise(headers):
        same_shape = (line.separator, len(line.names)) == (header.separator, len(header.names))
        is_row = line == header or (same_shape and (most > 1 or keys(line) != keys(header)))
        if is_row or "".join(lines[start : end - 1]).strip(" \t,;"):
            return header, start
    return headers[-1] if headers else None


def _readings(line: str) -> Iterator[Delimited]:
    line = line.removeprefix("# ")[: csv.field_size_limit()]  # numpy.savetxt adds the `# `.
    for separator in _SEPARATORS:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        names = list(dropwhile(not_, map(str.strip, reversed(cells))))
        yield Delimited(separator, tuple(reversed(names)))


def _split(texts: pl.Series, separator: str, least: int) -> list[pl.Series]:
    """At least `least` columns of stripped cells, and as many as the longest row has."""
    texts = _well_quoted(texts, separator)
    counts = texts.str.replace_all('"[^"]*"', "").str.count_matches(separator, literal=True)
    names = [str(index) for index in range(max(least, counts.sort()[-1] + 1))]
    # The header keeps polars from taking a first word `x^2` for the mark of zlib data.
    content = separator.join(names) + "\n" + texts.str.join("\n").item() + "\n"
    frame = pl.read_csv(content.encode(), separator=separator, infer_schema=False)
    return frame.select(
        pl.when(counts >= index).then(pl.col(name).fill_null("").str.strip_chars())
        for index, name in enumerate(names)
    ).get_columns()


def _well_quoted(texts: pl.Series, separator: str) -> pl.Series:
    """Mend what people type by hand, bare lists and spaces beside quotes, and refuse the rest."""
    mark = f"[{separator}]"
    if separator == ",":
        # Matching quoted cells as well steps over them; the `""` put after each is taken out again.
        bare = texts.str.contains(r'^(?:[^"\[]|"[^"]*")*\[[^]",]*,')
        if bare.any():
            cell = r'("[^"]*")|((?:[^,"\[]*\[[^"\[\]]*\])+[^,"\[]*)'
            marked = texts.str.replace_all(cell, '$1\x00"$2"\x00')
            mended = marked.str.replace_all('\x00""\x00|\x00', "")
            texts = mended.zip_with(bare, texts)
    field = rf'(?:{_QUOTED}|[^"{separator}]*)'
    record = rf"^{field}(?:{mark}{field})*$"
    if texts.str.contains(record).all():
        return texts
    spaces = r"[^\S\t]*" if separator == "\t" else r"\s*"
    texts = texts.str.replace_all(rf"{spaces}({_QUOTED}){spaces}", "$1")
    for index in (~texts.str.contains(record)).arg_true().head(1):
        raise RecordError(
            index,
            "a quote is left open, or stands in the middle of a cell",
            'Put quotes around the whole cell, and double each quote within it: "5"" disk".',
        )
    return texts
