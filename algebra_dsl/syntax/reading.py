"""Read a theory or a term from whatever the user has."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from algebra_dsl.errors import AlgebraError, Source, suggest
from algebra_dsl.syntax.document import lone_document, read_document, read_source
from algebra_dsl.syntax.expand.laws import only_sort, reader_for
from algebra_dsl.syntax.expand.namespace import Expansion
from algebra_dsl.syntax.expand.sorts import SortInference
from algebra_dsl.syntax.expand.term_builder import Vocabulary
from algebra_dsl.syntax.foreign.operation_lists import listed_operations
from algebra_dsl.syntax.foreign.scripts import looks_like_sage, read_script
from algebra_dsl.syntax.parse.parser import parse_one_term
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import Term, Theory

NOTATIONS = ("gap", "magma", "sage")
_FILE_NAME = re.compile(r".*\.alg|[^<⟨〈|;\n(\[{$]*(\.[A-Za-z]\w{0,5}|/[^<⟨|;\n]*)")


def parse_theory(text: str, notation: str | None = None) -> Theory:
    """The theory of an expression, a presentation or a printed theory. No file is read."""
    return _theory_of(Source.given("<text>", text), notation)


def read_theory(source: str, notation: str | None = None, name: str | None = None) -> Theory:
    """`source` is a file or a text. `name` picks a theory, a model or a variable from it."""
    is_file = os.path.exists(source) or bool(
        _FILE_NAME.fullmatch(source[:300]) and not listed_operations(source)
    )
    text = read_source(Path(source)) if is_file else Source("<text>", source)
    if notation is not None or looks_like_sage(text.text) or listed_operations(text.text):
        return _theory_of(text, notation, name)
    document = read_document(source) if is_file else lone_document(text)
    if name is None:
        return document.only_theory()
    if name in document.models and name not in document.theory_names:
        return document.models[name].theory
    return document.theory(name)


def _theory_of(source: Source, notation: str | None, name: str | None = None) -> Theory:
    if notation is None and looks_like_sage(source.text):
        notation = "sage"
    if notation is None and (operations := listed_operations(source.text)):
        return Expansion().expression(operations, source, {})
    if notation is None:
        return lone_document(source).only_theory()
    if notation not in NOTATIONS:
        raise AlgebraError(f"there is no notation `{notation}`", hint=suggest(notation, NOTATIONS))
    return read_script(source, notation, name)


def parse_term(text: str, theory: Theory, variables: Iterable[str] = ()) -> Term:
    """A well-sorted term in the operations and generators of `theory`, and in `variables`."""
    source = Source("<term>", text)
    node = parse_one_term(source)
    names = list(variables)
    reader = reader_for(Vocabulary(theory), Scope(source), names)
    term = reader.read(node).term
    if only_sort(theory.sorts) is None:
        SortInference(reader, dict.fromkeys(names)).check_term(term, node)
    return term
