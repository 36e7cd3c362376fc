"""Parse on past a syntax error, by the smallest change to the text that gets the parser further."""

from __future__ import annotations

import re
from collections.abc import Iterator

from algebra_dsl.errors import AlgebraError, Source, Span
from algebra_dsl.syntax.foreign.pasting import without_comments
from algebra_dsl.syntax.outline import outline, section_at
from algebra_dsl.syntax.parse.faults import meant_keyword
from algebra_dsl.syntax.parse.keywords import BLOCK_KEYWORDS, MODEL_KEYWORDS, STATEMENT_KEYWORDS
from algebra_dsl.syntax.parse.nodes import Node, Statement
from algebra_dsl.syntax.parse.parser import parse_source
from algebra_dsl.syntax.recovery import MOST_FAULTS, collected_faults

_MOST_CHARACTERS = 1_000_000
"""In all the parses of one text."""
_WORD = re.compile(r"[ \t]*([A-Za-z]+)[ \t]+[\w\"]")
_KEYWORDS = (*STATEMENT_KEYWORDS, *BLOCK_KEYWORDS, *MODEL_KEYWORDS)
Parsed = tuple[Statement, ...] | Node


def parse_leniently(source: Source) -> Parsed:
    """`parse_source`. Where faults are being collected, as much of the text as can be parsed."""
    faults = collected_faults()
    if faults is None:
        return parse_source(source)
    text, outcome = without_comments(source.text), _attempt(source, source.text)
    tries = iter(range(_MOST_CHARACTERS // (len(text) + 1)))
    while isinstance(error := outcome, AlgebraError):
        faults.of_syntax.append(error)
        if error.span is None or len(faults.of_syntax) >= MOST_FAULTS:
            break
        place = min(error.span.start, len(text))
        for (start, end, new), _ in zip(_repairs(text, place), tries, strict=False):
            changed = text[:start] + new.ljust(end - start) + text[end:]
            outcome = _attempt(source, changed)
            if not isinstance(outcome, AlgebraError) or _is_further(outcome, text, place, end, new):
                faults.skipped += [Span(source, start, end)] * (not new.strip())
                text = changed
                break
        else:
            break
    if isinstance(outcome, AlgebraError):
        faults.skipped.append(Span(source, 0, len(text)))
        return ()
    return outcome


def _is_further(error: AlgebraError, text: str, place: int, end: int, new: str) -> bool:
    """Whether the `error` that follows a repair up to `end` is another than that at `place`."""
    if error.span is None:
        return False
    ends_block = new == "}" and text.startswith(tuple(STATEMENT_KEYWORDS), place)
    if new.strip() and len(new) == 1 and not ends_block:
        # A wrong mark seldom gets the parser to the next line.
        return error.span.start > (text + "\n").index("\n", place)
    is_next = not new and not text[end : error.span.start].strip()
    is_stuck = is_next and error.span.text in (*_KEYWORDS, "}", "")
    return error.span.start >= max(place + 1, end) and not is_stuck


def _attempt(source: Source, text: str) -> Parsed | AlgebraError:
    try:
        return parse_source(source, text)
    except AlgebraError as error:
        return error


def _repairs(text: str, place: int) -> Iterator[tuple[int, int, str]]:
    """Where to write what: a keyword, a mark, nothing for a line, or a space for a statement.

    The parser often meets a fault only at the start of the next line.
    """
    previous = max(len(text[:place].rstrip()) - 1, 0)
    line_starts = [text.rfind("\n", 0, each) + 1 for each in (place, previous)]
    for start in dict.fromkeys((*line_starts, place)):
        word = _WORD.match(text, start)
        if word and (meant := meant_keyword(word[1], _KEYWORDS)):
            first = min(word.start(1), word.end(1) - len(meant))
            if first >= 0 and not text[first : word.start(1)].strip():
                yield first, word.end(1), meant
    for mark in ")]}>{,:" if text[previous + 1 : previous + 2].isspace() else "":
        if not text.startswith("=", previous + 2) or mark != ">":  # That would make a `>=`.
            yield previous + 1, previous + 2, mark
    statements = outline(text)
    for at, start in zip((place, previous), line_starts, strict=True):
        end = (text + "\n").index("\n", at)
        statement = section_at(statements, at)
        line = section_at(statement.lines, at) if statement else None
        if line and line.start >= start:
            yield line.start, line.end, ""
        yield start, end, ""
        if line and line.start < start:
            yield line.start, line.end, ""
    for at in (place, previous):
        statement = section_at(statements, at)
        starts = [each.start for each in statements if each.start > at]
        inside = statement and (at <= statement.end or not text[statement.end : at].strip())
        start = statement.start if statement and inside else statement.end if statement else 0
        yield start, starts[0] if starts else len(text), " "
