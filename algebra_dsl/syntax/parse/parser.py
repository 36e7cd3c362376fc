"""Text to syntax trees."""

from __future__ import annotations

import re
from functools import cache, partial
from importlib.resources import files
from typing import Any
from zlib import crc32

from lark import Lark, TextSlice, Transformer, UnexpectedInput, lexer

from algebra_dsl.errors import AlgebraError, Source, Span
from algebra_dsl.limits import MAX_FILE_BYTES, MAX_TOKENS
from algebra_dsl.outputs import cache_file
from algebra_dsl.syntax.foreign.pasting import tidied_source, tidied_term
from algebra_dsl.syntax.parse.builder import SourceBuilder, let_reader
from algebra_dsl.syntax.parse.faults import syntax_error
from algebra_dsl.syntax.parse.missing_commas import require_commas
from algebra_dsl.syntax.parse.nodes import Let, MisplacedError, Node, Statement
from algebra_dsl.syntax.parse.spelling import declared_names_win, let_as_name, when_as_name
from algebra_dsl.syntax.recovery import recoverable

_TOKEN = re.compile(r"#.*|\w+|\S")
_SCIENTIFIC = re.compile(r"(?<![\w])[0-9.]+[eE][-+]?[0-9]")
_SHORTER = "Families, `for` and powers say the same in less."


def grammar_file(name: str) -> str:
    return files("algebra_dsl.grammars").joinpath(name).read_text(encoding="utf-8")


def build_parser(name: str, starts: list[str], builder: Transformer) -> Lark:
    # Where interegular is installed, Lark spends a second on looking for terminals that collide.
    # The tests look for them once.
    looks_for_collisions, lexer.has_interegular = lexer.has_interegular, False
    grammar = grammar_file(name)
    # Building the tables takes 0.3 s. Lark builds them anew if the file is damaged or not its own.
    tables = cache_file(f"{name}-{crc32(grammar.encode()):08x}.tables")
    build = partial(Lark, grammar, parser="lalr", start=starts, transformer=builder)
    try:
        return build(cache=str(tables) if tables else False)
    except OSError:  # The disk is full.
        return build()
    finally:
        lexer.has_interegular = looks_for_collisions


@cache
def language_parser() -> Lark:
    return build_parser("language.lark", ["source", "term", "value"], SourceBuilder())


def is_name(text: str) -> bool:
    name = re.match(language_parser().get_terminal("NAME").pattern.to_regexp(), text)
    return name is not None and name[0] == text


def parse_source(source: Source, repaired: str | None = None) -> tuple[Statement, ...] | Node:
    """The statements of a file, or its one expression. `repaired` stands in for its text."""
    check_length(source)
    text = declared_names_win(tidied_source(source.text if repaired is None else repaired))
    text = let_as_name(text)
    let_reader.set(lambda name, start, end: parse_let(name, source, text, start, end))
    parsed: tuple[Statement, ...] | Node = run_parser(language_parser(), source, "source", text)
    with recoverable():
        require_commas(parsed, source)
    return parsed


def parse_let(name: Node, source: Source, text: str, start: int, end: int) -> Let:
    """Where the name is used decides whether `text[start:end]` is a value or a term."""
    readings: list[Any] = []
    faults = []
    for rule in ("value", "term"):
        try:
            readings.append(language_parser().parse(TextSlice(text, start, end), start=rule))
        except UnexpectedInput as error:
            readings.append(None)
            faults.append(syntax_error(error, source, end))
        except MisplacedError as error:
            raise error.located(source) from None
    value, term = readings
    if len(faults) == 2:
        raise max(faults, key=lambda fault: fault.span.start if fault.span else 0)
    if value is None and term:
        require_commas(Node("chain", start, end, "", (term,)), source)
    is_float = value and _SCIENTIFIC.search(text, start, end)  # As a term, `1e-3` is `1 e - 3`.
    return Let(name, value, value if is_float else term or value)


def parse_value(source: Source, wanted: str) -> Node:
    node = parse_source(source)
    if not isinstance(node, Node):
        raise AlgebraError(f"expected {wanted}", Span(source, 0, len(source.text)))
    return node


def parse_one_term(source: Source) -> Node:
    check_length(source)
    return run_parser(language_parser(), source, "term", when_as_name(tidied_term(source.text)))


def run_parser(parser: Lark, source: Source, start: str, text: str) -> Any:
    """Parse `text`, which has its characters at the same places as the source."""
    check_tokens(source, text)
    try:
        return parser.parse(text, start=start)
    except UnexpectedInput as error:
        raise syntax_error(error, source) from None
    except MisplacedError as error:
        raise error.located(source) from None


def check_tokens(source: Source, text: str) -> None:
    if len(text) > MAX_TOKENS and len(_TOKEN.findall(text)) > MAX_TOKENS:
        raise AlgebraError(
            f"{source.name} has more names, numbers and marks than the limit of {MAX_TOKENS:,}",
            hint=_SHORTER,
        )


def check_length(source: Source) -> None:
    if len(source.text) > MAX_FILE_BYTES:
        raise AlgebraError(
            f"{source.name} has {len(source.text):,} characters; the limit is {MAX_FILE_BYTES:,}",
            hint=_SHORTER,
        )
