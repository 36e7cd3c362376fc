"""What to show of the name under the pointer, in Markdown."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from algebra_dsl.algebras import signatures
from algebra_dsl.budget import Budget
from algebra_dsl.editor.lint import read_leniently
from algebra_dsl.editor.navigation import definition_of
from algebra_dsl.errors import AlgebraError, Span
from algebra_dsl.syntax.expand.model_blocks import UNREAD
from algebra_dsl.syntax.outline import outline, section_at
from algebra_dsl.syntax.parse.keywords import KINDS
from algebra_dsl.theory import Theory

_AT_ONCE = Budget(seconds=0.3, megabytes=100)
_MOST_LINES, _MOST_CHARACTERS = 40, 4000


def described(name: Span) -> str | None:
    statement = section_at(outline(name.source.text), name.start)
    line = section_at(statement.lines, name.start) if statement else None
    calls = {"algebra": signatures.ALGEBRAS, "readout": signatures.READOUTS}
    if line and (signature := calls.get(line.keyword, {}).get(name.text)):
        return f"{_code(f'{name.text}({_listed(signature)})')}\n{signature.summary}"
    defined = definition_of(name.source, name.start)
    section = section_at(outline(defined.source.text), defined.start) if defined else None
    if defined is None or section is None:
        return None
    if section.name_start == defined.start and (theory := _theory(name, section.keyword)):
        return _code(str(theory)) + _size(theory)
    section = section_at(section.lines, defined.start) or section
    return _code(defined.source.text[section.start : section.end])


def _listed(signature: signatures.Signature) -> str:
    return ", ".join([*signature.readers, *["..."] * bool(signature.of_theory)])


def _theory(name: Span, keyword: str) -> Theory | None:
    """With the arguments that follow the name. None if they have no values here."""
    document = read_leniently(name.source, Path(name.source.name))
    if document is None or keyword not in (*KINDS, "model"):
        return None
    if keyword == "model":
        spec = document.visible_models.get(name.text)
        return spec.theory if spec and spec.theory is not UNREAD else None
    end, depth = name.end, 0
    if name.source.text.startswith("(", end):
        for bracket in re.compile(r"[()]").finditer(name.source.text, end):
            depth, end = depth + (1 if bracket[0] == "(" else -1), bracket.end()
            if not depth:
                break
    with suppress(AlgebraError):
        return document.theory(name.source.text[name.start : end])
    return None


def _size(theory: Theory) -> str:
    from algebra_dsl.symbolic import UNKNOWN, Engine  # It waits for NumPy.

    if not (theory.reads_words and theory.generators):
        return ""
    engine = Engine(theory, _AT_ONCE)
    name, size = (
        ("order", engine.order()) if theory.has_words else ("dimension", engine.dimension())
    )
    return "" if size == UNKNOWN else f"\n{name}: {size}"


def _code(text: str) -> str:
    lines = text[:_MOST_CHARACTERS].replace("```", "` ` `").splitlines()
    is_cut = len(lines) > _MOST_LINES or len(text) > _MOST_CHARACTERS
    return "\n".join(["```alg", *lines[:_MOST_LINES], *["# ..."] * is_cut, "```"])
