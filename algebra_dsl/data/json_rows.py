"""JSON objects as rows: one on each line, or all in one array."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, count, islice
from typing import Any, TextIO

from algebra_dsl.data.records import MISSING, Records, row_error
from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import MAX_LINE_CHARACTERS

_OBJECTS_THAT_NAME = 200
_BLOCK = 2**16
_MARK = re.compile(r"\s*([\[,\]])\s*")
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def read_objects(name: str, lines: Iterable[str]) -> Records:
    """The keys of the first objects are the columns. Lists keep their brackets."""
    objects = ((line, _parsed(name, line, text)) for line, text in enumerate(lines, 1))
    head = list(islice(objects, _OBJECTS_THAT_NAME))
    keys = list(dict.fromkeys(key for _, each in head for key in each))
    rows = ((line, [_cell(x.get(key)) for key in keys]) for line, x in chain(head, objects))
    return Records(name, keys, rows)


def array_items(name: str, file: TextIO) -> Iterator[str]:
    """The text of each item, without holding the whole array."""
    decoder, text, start = json.JSONDecoder(), "", 0
    for number in count(1):
        while (end := _end_of_item(decoder, text, start)) is None:
            more = file.read(max(_BLOCK, len(text) - start))
            if not more and text[start:].strip() == "]":
                return
            if not more or len(text) - start > MAX_LINE_CHARACTERS:
                message = f"{name} cannot be read as JSON: item {number} is faulty or cut short"
                raise AlgebraError(message, hint="JSON has no trailing commas and no comments.")
            text, start = text[start:] + more, 0
        yield text[start:end].lstrip()[1:]
        start = end


def _end_of_item(decoder: json.JSONDecoder, text: str, start: int) -> int | None:
    mark = _MARK.match(text, start)
    with suppress(ValueError, RecursionError):
        return decoder.raw_decode(text, mark.end())[1] if mark and mark[1] != "]" else None
    return None


def _parsed(name: str, line: int, text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(text) if text.strip() else {}, dict):
            return found
    hint = 'Write {"word": "a b", "y": 1}. JSON has no trailing commas.'
    raise row_error(name, line, text.strip(), "it is not one JSON object", hint)


def _cell(value: Any) -> str:
    return MISSING if value is None else value if isinstance(value, str) else _as_json(value)
