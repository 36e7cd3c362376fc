"""The statements of a text and their lines, found by keywords alone, so that any text has them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from algebra_dsl.syntax.foreign.pasting import without_comments
from algebra_dsl.syntax.parse.keywords import BLOCK_KEYWORDS, KINDS, MODEL_KEYWORDS

NAME = r"\\?[^\W\d²³¹⁰-⁹](?:[^\W²³¹⁰-⁹]|['′\u0300-\u036f])*"
_HEADS = ("use", "model", *KINDS)
_WORDS = "|".join(("let", *_HEADS, *BLOCK_KEYWORDS, *MODEL_KEYWORDS))
_SECTION = re.compile(
    rf"""(?<![\w'\\.])(?P<keyword>{_WORDS})\b[ \t]*(?=[\w\\"'“\r\n}}]|\Z)(?P<name>{NAME})?"""
    r"""|"[^"\r\n]*"|[{}]"""
)


@dataclass
class Section:
    """`text[start:end]` is a statement, or one line of a block."""

    keyword: str
    name: str
    """The word after the keyword, which may be missing."""
    start: int
    name_start: int
    end: int
    lines: list[Section] = field(default_factory=list)


def outline(text: str) -> list[Section]:
    text = without_comments(text)
    statements: list[Section] = []
    depth = 0

    def close(sections: list[Section], end: int) -> None:
        if sections and sections[-1].end > end:
            sections[-1].end = sections[-1].start + len(text[sections[-1].start : end].rstrip())

    for match in _SECTION.finditer(text):
        keyword, name = match["keyword"], match["name"] or ""
        lines = statements[-1].lines if statements else []
        if match[0] in "{}":
            depth = max(0, depth + (1 if match[0] == "{" else -1))
            if not depth and lines:
                close(lines, match.start())
                close(statements, match.end())
        elif keyword:
            section = Section(keyword, name, match.start(), match.end() - len(name), len(text) + 1)
            if keyword in _HEADS or (keyword == "let" and not depth):
                close(lines, match.start())
                close(statements, match.start())
                statements.append(section)
                depth = 0  # A `}` may be missing.
            elif depth:
                close(lines, match.start())
                lines.append(section)
    close(statements[-1].lines if statements else [], len(text))
    close(statements, len(text))
    return statements


def section_at(sections: list[Section], place: int) -> Section | None:
    """The last one that starts at or before `place`."""
    return next((section for section in reversed(sections) if section.start <= place), None)
