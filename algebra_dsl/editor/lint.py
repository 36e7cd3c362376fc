"""Every error and warning of a file, in one run."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from algebra_dsl.editor.model_checks import check_model
from algebra_dsl.editor.trials import try_definition
from algebra_dsl.errors import AlgebraError, AlgebraWarning, Source, Span
from algebra_dsl.syntax.document import Document, document_of
from algebra_dsl.syntax.expand.lets import Named, Substitution
from algebra_dsl.syntax.expand.models import ModelReader
from algebra_dsl.syntax.foreign.pasting import without_comments
from algebra_dsl.syntax.outline import NAME, Section, outline, section_at
from algebra_dsl.syntax.parse.keywords import MODEL_KEYWORDS
from algebra_dsl.syntax.recovery import collecting_faults, recoverable
from algebra_dsl.syntax.values.arguments import plain_value
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory.printing import open_chains

Finding = AlgebraError | AlgebraWarning
_DECLARING = re.compile(r"\b(?:generators?|sort|op)\b")


@dataclass(frozen=True)
class LintResult:
    errors: list[AlgebraError]
    warnings: list[AlgebraWarning]


def read_leniently(source: Source, path: Path) -> Document | None:
    with collecting_faults(), suppress(AlgebraError):
        return document_of(source, path)
    return None


def lint(source: Source, path: Path) -> LintResult:
    """`source` is the text of `path`, or what an editor holds of it."""
    document = None
    tried: list[Finding] = []
    with collecting_faults() as faults:
        try:
            with recoverable():
                document = document_of(source, path)
            for spec in document.models.values() if document else ():
                check_model(spec, document.visible_models if document else ())
        except AlgebraError:  # There are too many to go on.
            pass
    for entry in document.unused_definitions() if document else ():
        tried += try_definition(entry)
    errors = [*faults.errors, *(each for each in tried if isinstance(each, AlgebraError))]
    errors = list({each.span or each.message: each for each in reversed(errors)}.values())
    everything = [*faults.of_syntax, *errors]
    errors = [each for each in errors if not _is_consequence(each, everything, faults.skipped)]
    errors += faults.of_syntax
    warnings = [each for each in tried if isinstance(each, AlgebraWarning) and not errors]
    for find in (_open_chains, _idle_parameters, _idle_lets):
        warnings += find(document) if document else ()
    return LintResult(sorted(errors, key=_order), sorted(warnings, key=_order))


def _order(finding: Finding) -> tuple[str, int]:
    return (finding.span.source.name, finding.span.start) if finding.span else ("", 0)


def _is_consequence(
    error: AlgebraError, errors: Sequence[AlgebraError], skipped: Sequence[Span]
) -> bool:
    """Whether it may be there only because another fault made us leave something out."""
    span = error.span
    if span is None:
        return False
    first = re.match(NAME, span.text)
    if first and any(first[0] in _declared_in(each.text) for each in skipped):
        return True
    statement = section_at(outline(span.source.text), span.start)
    if statement is None:
        return False
    lost = [each.text for each in skipped if _is_within(each, statement, span.source)]
    others = (each.span for each in errors if each is not error and each.span)
    is_of_whole = span.start == statement.name_start
    return any(map(_DECLARING.search, lost)) or (
        is_of_whole and any(_is_within(each, statement, span.source) for each in others)
    )


def _declared_in(text: str) -> list[str]:
    """Its name follows the keyword, which may be misspelt."""
    text = without_comments(text)
    names = re.findall(NAME, text)
    if names[:1] and names[0] in MODEL_KEYWORDS:
        return []
    heads = [section.name for section in outline(text)]
    return names if _DECLARING.match(text.strip()) else [*names[1:2], *heads]


def _is_within(span: Span, section: Section, source: Source) -> bool:
    return span.source == source and section.start <= span.start <= section.end


def _open_chains(document: Document) -> Iterator[AlgebraWarning]:
    found = {
        law.span: message
        for theory in document.theories()
        for law, message in open_chains(theory)
        if law.span and law.span.source == document.source
    }
    return (AlgebraWarning(message, span) for span, message in found.items())


def _idle_parameters(document: Document) -> Iterator[AlgebraWarning]:
    """A parameter of a model that no line uses would make every run of a sweep the same."""
    for name in (each for model in document.models for each in document.idle_parameters(model)):
        hint = "Use it in a line of the model, or leave it out."
        message = f"nothing uses the parameter `{name.text}`"
        yield AlgebraWarning(message, name.span(document.source), hint)


def _idle_lets(document: Document) -> Iterator[AlgebraWarning]:
    """A `let` is read where it is used. A file may offer plain values to those that use it."""
    source = document.source
    mentions = Counter(re.findall(NAME, without_comments(source.text)))
    for statement in outline(source.text):
        for section in (statement, *statement.lines):
            if section.keyword != "let" or mentions[section.name] != 1:
                continue
            offered = document.lets.get(section.name) if section is statement else None
            if reason := _why_no_value(offered) if offered else "Use it, or leave it out.":
                span = Span(source, section.name_start, section.name_start + len(section.name))
                yield AlgebraWarning(f"nothing here uses `{section.name}`", span, reason)


def _why_no_value(named: Named) -> str | None:
    if named.let.value is None:
        return "A word is checked only where it is used."
    try:
        node = Substitution(named.sees, Scope(named.source)).value(named.let.value)
        plain_value(ModelReader(named.source).expression(node))
    except AlgebraError as error:
        return f"It is checked only where it is used. Alone, {error.message}."
    return None
