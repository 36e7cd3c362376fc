"""What may be typed at a place in a text that is still being written."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from algebra_dsl.algebras import signatures
from algebra_dsl.algebras.signatures import Choice, Signature
from algebra_dsl.compiler.ledger import DEMAND_OPTIONS
from algebra_dsl.compiler.settings import SETTINGS, TASKS
from algebra_dsl.editor.lint import read_leniently
from algebra_dsl.editor.navigation import declared_names, name_at, visible_statements
from algebra_dsl.errors import Source
from algebra_dsl.syntax.expand.model_blocks import UNREAD
from algebra_dsl.syntax.foreign.pasting import without_comments
from algebra_dsl.syntax.outline import NAME, Section, outline, section_at
from algebra_dsl.syntax.parse import keywords
from algebra_dsl.theory import Theory


class Proposal(NamedTuple):
    text: str
    kind: str
    """One of the protocol's kinds of completion item."""
    detail: str = ""


def proposals(source: Source, place: int) -> list[Proposal]:
    """All that suit the place. The editor filters them by what has been typed."""
    before = without_comments(source.text[:place] + "?")
    if not before.endswith("?"):  # In a comment.
        return []
    word = name_at(source, place)
    before = before[: word.start if word else place]
    statement = section_at(outline(source.text), len(before) - 1)
    typed = before[statement.start :] if statement else ""
    starts_line = bool(re.search(r"(\A|[{};]|[^,(=\s][ \t\r]*\n)\s*\Z", typed))
    if statement is None or typed.count("{") <= typed.count("}"):
        if statement is None or starts_line:
            return _of(keywords.STATEMENT_KEYWORDS, "Keyword")
        is_base = statement.keyword == "model" and re.search(r"\bextends\s+\Z", typed)
        return _statements(source, ["model"] if is_base else [*keywords.KINDS, "let"])
    line = section_at(statement.lines, len(before) - 1)
    values = [*_statements(source, ["let"]), *_of(declared_names(source, statement), "Variable")]
    if statement.keyword != "model":
        words = (*keywords.BLOCK_KEYWORDS, "let") if starts_line else ()
        return [*_of(words, "Keyword"), *values]
    written = before[line.start + len(line.keyword) :] if line else ""
    if line is None or (starts_line and written.strip() and not _open_calls(written)):
        return _of((*keywords.MODEL_KEYWORDS, "let"), "Keyword")
    return _in_model(line.keyword, written, _theory_of(source, statement, line), values)


def _in_model(
    keyword: str, written: str, theory: Theory | None, values: list[Proposal]
) -> list[Proposal]:
    setting = re.search(rf"({NAME})\s*=[^,(]*\Z", written)
    if keyword in DEMAND_OPTIONS and not re.search(r"\bwith\b", written):
        laws = [law.name for law in theory.laws] if theory else []
        return [*_of(laws, "Property"), *_of(["all", "with"], "Keyword")]
    if keyword in (*DEMAND_OPTIONS, "train"):
        return values if setting else _of(DEMAND_OPTIONS.get(keyword, SETTINGS), "Field")
    algebras = signatures.algebras_for(theory)
    tasks = {name: Signature("", {"loss": Choice(tuple(losses))}) for name, losses in TASKS.items()}
    known = {
        "algebra": algebras,
        "readout": signatures.READOUTS,
        "invariant": signatures.INVARIANTS,
        "task": tasks,
    }.get(keyword, {})
    if not (calls := _open_calls(written)):
        return _calls(known) or values
    name, arguments = calls[-1]
    signature = {**signatures.FLOWS, **known}.get(name)
    if signature is None:
        return values
    if setting:
        reader = signature.readers.get(setting[1])
        if isinstance(reader, Choice):
            return _of(reader.choices, "EnumMember")
        nested = {signatures.ALGEBRA: algebras, signatures.FLOW: signatures.FLOWS}
        return _calls(nested[reader]) if reader in nested else values
    names = [*signature.readers]
    names += signature.of_theory(theory) if signature.of_theory and theory else ()
    left = (each for each in names if not re.search(rf"\b{re.escape(each)}\s*=", arguments))
    takes_algebra = next(iter(signature.readers.values()), signatures.ALGEBRA) is signatures.ALGEBRA
    return [*_of(left, "Field"), *(_calls(algebras) if takes_algebra else ())]


def _open_calls(written: str) -> list[tuple[str, str]]:
    """The name of each call that is still open, and its arguments so far; the innermost last."""
    found: list[tuple[str, str]] = []
    for match in re.finditer(rf"({NAME})?\s*\(|\)", written):
        found = found[:-1] if match[0] == ")" else [*found, (match[1], written[match.end() :])]
    return found


def _theory_of(source: Source, model: Section, line: Section) -> Theory | None:
    """Read without the line that is being typed."""
    text = source.text[: line.start] + source.text[line.end :] + "\n"
    document = read_leniently(Source(source.name, text), Path(source.name))
    spec = document.models.get(model.name) if document else None
    return spec.theory if spec and spec.theory is not UNREAD else None


def _statements(source: Source, kinds: list[str]) -> list[Proposal]:
    found: dict[str, Proposal] = {}
    for origin, section in visible_statements(source):
        if section.keyword in kinds and section.name:
            head = re.split(r"[{\n]", origin.text[section.start : section.end])[0].strip()[:80]
            kind = "Constant" if section.keyword == "let" else "Class"
            found.setdefault(section.name, Proposal(section.name, kind, head))
    return [*found.values()]


def _calls(known: Mapping[str, Signature]) -> list[Proposal]:
    return [Proposal(name, "Function", each.summary) for name, each in known.items()]


def _of(texts: Iterable[str], kind: str) -> list[Proposal]:
    return [Proposal(text, kind) for text in texts]
