"""GAP and Magma text to syntax trees."""

from __future__ import annotations

import re
from functools import cache

from lark import Lark

from algebra_dsl.errors import Source
from algebra_dsl.syntax.builder import Children, ExpressionBuilder, spanning, symbol_of
from algebra_dsl.syntax.foreign.pasting import blank
from algebra_dsl.syntax.nodes import Node
from algebra_dsl.syntax.parser import build_parser, check_length, run_parser
from algebra_dsl.syntax.symbols import by_precedence

Command = tuple[tuple[Node, ...], Node]
"""What is assigned to, if anything, and the value."""

_REMARKS = {
    "gap": re.compile(r'"[^"\r\n]*"|(#[^\r\n]*|^return\b)', re.MULTILINE),
    "magma": re.compile(
        r'"[^"\r\n]*"|(//[^\r\n]*|/\*.*?(?:\*/|\Z)|#|\b(?:print|time)\b)', re.DOTALL
    ),
}
_SESSION = re.compile(r"\A[\s\ufeff]*>|^[ \t]*gap>", re.MULTILINE)
_PROMPT_OR_OUTPUT = re.compile(r"^[ \t\ufeff]*(?:gap)?>|^.+", re.MULTILINE)


class ScriptBuilder(ExpressionBuilder):
    def script(self, children: Children) -> list[Command]:
        return children

    def statement(self, children: Children) -> Command:
        first, assigned = children
        return (first, assigned[0]) if assigned else ((), first[0])

    def chains(self, children: Children) -> tuple[Node, ...]:
        return tuple(children)

    relations = chains

    def chain(self, children: Children) -> Node:
        return spanning("chain", children[::2]) if len(children) > 1 else children[0]

    def term(self, children: Children) -> Node:
        return by_precedence(children[::2], [symbol_of(token) for token in children[1::2]])

    def entry(self, children: Children) -> Node:
        owner, _, index, close = children
        return Node("subscripted", owner.start, close.end_pos, "", (owner, index))

    def sequence(self, children: Children) -> Node:
        opening, items, close = children
        return self.brackets([opening, *items, close])

    def constructor(self, children: Children) -> Node:
        name, *halves, close = children
        start, end = name.start_pos, close.end_pos
        parts = tuple(Node("tuple", start, end, "", half or ()) for half in halves)
        return Node("presentation", start, end, name.value, parts)


@cache
def script_parser() -> Lark:
    return build_parser("script.lark", ["script"], ScriptBuilder())


def parse_script(source: Source, notation: str) -> list[Command]:
    """The commands, without comments, and in a pasted session without prompts and output."""
    check_length(source)
    text = source.text
    if _SESSION.search(text):
        text = _PROMPT_OR_OUTPUT.sub(blank, text)
    text = _REMARKS[notation].sub(lambda match: blank(match) if match[1] else match[0], text)
    return run_parser(script_parser(), source, "script", text)
