"""Where a name is defined: in the file, in those that it uses, or in the prelude."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from algebra_dsl.errors import AlgebraError, Source, Span
from algebra_dsl.syntax.document import read_source
from algebra_dsl.syntax.foreign.pasting import without_comments
from algebra_dsl.syntax.outline import NAME, Section, outline, section_at
from algebra_dsl.syntax.parse.keywords import KINDS

_QUOTED = re.compile(r"""["'“]([^"'”]+)""")


def name_at(source: Source, place: int) -> Span | None:
    start = source.text.rfind("\n", 0, place) + 1
    for match in re.compile(NAME).finditer(source.text, start, place + 200):
        if match.start() <= place <= match.end():
            return Span(source, *match.span())
    return None


def visible_statements(source: Source) -> list[tuple[Source, Section]]:
    """The nearest first, as names are looked up. A source's name is its path."""
    sources, found = [source], []
    for each in sources:
        sections = outline(each.text)
        found += [(each, section) for section in sections if section.keyword != "use"]
        used = (_used(each, section) for section in sections if section.keyword == "use")
        sources += [new for new in used if new and new not in sources]
    prelude = read_source(Path(str(files("algebra_dsl.grammars").joinpath("prelude.alg"))))
    return found + [(prelude, section) for section in outline(prelude.text)]


def definition_of(source: Source, place: int) -> Span | None:
    statement = section_at(outline(source.text), place)
    if statement and statement.keyword == "use" and place <= statement.end:
        used = _used(source, statement)
        return Span(used, 0, 0) if used else None
    name = name_at(source, place)
    if name is None or statement is None:
        return None
    visible = visible_statements(source)
    lineage = [*_lineage((source, statement), visible)]
    is_theory = bool(re.search(r"\b(of|extends)\s+\Z", source.text[statement.start : name.start]))
    inner = (span for each in lineage for span in _declared(*each) if not is_theory)
    # A model may have the name of its theory.
    ordered = sorted(visible, key=lambda each: each[1].keyword == "model")
    spans = [*inner, *(_name_of(*each) for each in ordered)]
    family = name.text.rstrip("0123456789_")
    found = (span for text in (name.text, family) for span in spans if span.text == text)
    return next(found, None)


def declared_names(source: Source, statement: Section) -> list[str]:
    """The parameters, generators, operations, laws and so on of a statement and its bases."""
    lineage = _lineage((source, statement), visible_statements(source))
    return [*dict.fromkeys(span.text for each in lineage for span in _declared(*each))]


def _used(source: Source, use: Section) -> Source | None:
    if quoted := _QUOTED.search(source.text, use.start, use.end):
        with suppress(AlgebraError, ValueError):
            return read_source((Path(source.name).parent / quoted[1]).resolve())
    return None


def _name_of(source: Source, section: Section) -> Span:
    return Span(source, section.name_start, section.name_start + len(section.name))


def _lineage(
    first: tuple[Source, Section], visible: list[tuple[Source, Section]]
) -> Iterator[tuple[Source, Section]]:
    """A statement, and the theories and models that its head names."""
    line = [first]
    for source, section in line:
        yield source, section
        end = section.lines[0].start if section.lines else section.end
        for name in re.findall(NAME, source.text[section.name_start + len(section.name) : end]):
            named = (each for each in visible if each[1].name == name and each not in line)
            line += [each for each in named if each[1].keyword in (*KINDS, "model")][:1]


def _declared(source: Source, statement: Section) -> Iterator[Span]:
    text, after = without_comments(source.text), statement.name_start + len(statement.name)
    parameters = re.compile(r"\s*\([^{]*?\)(?=\s*(?:[={]|of\b|extends\b))")
    presented = re.compile(r"[^{<⟨]*[<⟨][^|∣:;>⟩]*")
    matches = (each.match(text, after, statement.end) for each in (parameters, presented))
    lists = [match.span() for match in matches if match]
    for line in statement.lines:
        if line.keyword in ("generators", "sort"):
            lists.append((line.start + len(line.keyword), line.end))
        elif line.keyword in ("law", "op", "let"):
            yield _name_of(source, line)
    for start, end in lists:
        for match in re.compile(rf"(?:(?<=rs)\s|(?<=sort)\s|[,(<⟨])\s*({NAME})").finditer(
            text, start, end
        ):
            yield Span(source, *match.span(1))
