"""The commands of GAP, Magma and Sage as syntax trees."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import cast

from lark import Lark, UnexpectedInput

from algebra_dsl.errors import AlgebraError, Source, Span
from algebra_dsl.syntax.foreign.transcripts import BLOCK_WORD, commands_of, without_strings
from algebra_dsl.syntax.parse.builder import Children, ExpressionBuilder, spanning
from algebra_dsl.syntax.parse.nodes import MisplacedError, Node
from algebra_dsl.syntax.parse.parser import build_parser, check_length, check_tokens, run_parser

_PROGRAMMING = re.compile(rf"{BLOCK_WORD}|->|\.\.")
_CALLED = re.compile(r"\w+(?=\s*\()")


@dataclass(frozen=True)
class Command:
    span: Span
    text: str
    """What stands in the span, without prompts and comments."""
    targets: tuple[Node, ...] = ()
    value: Node | None = None
    """None if the command is outside the grammar, as a loop is."""

    def fault(self) -> AlgebraError:
        """Why it is outside the grammar."""
        source, start, code = self.span.source, self.span.start, without_strings(self.text)
        if found := _PROGRAMMING.search(code):
            found = _CALLED.search(code, 0, found.start()) or found
            span = Span(source, start + found.start(), start + found.end())
            hint = "Loops, ranges and functions are not read: write the relations out."
            return AlgebraError(f"this use of `{found[0]}` is not understood", span, hint)
        try:
            cut = Source(source.name, source.text[: self.span.end])
            run_parser(script_parser(), cut, "script", " " * start + self.text)
        except AlgebraError as error:
            return error
        return AlgebraError("this command is not understood", self.span)


class ScriptBuilder(ExpressionBuilder):
    def statement(self, children: Children) -> tuple[tuple[Node, ...], Node]:
        first, assigned = children
        if assigned and len(assigned) > 1:  # Python's `a, b = F.0, F.1`
            return first, spanning("brackets", assigned)
        return (first, assigned[0]) if assigned else ((), first[0])

    def chains(self, children: Children) -> tuple[Node, ...]:
        return tuple(children)

    relations = chains

    def chain(self, children: Children) -> Node:
        return spanning("chain", children[::2]) if len(children) > 1 else children[0]

    def entry(self, children: Children) -> Node:
        owner, _, index, close = children
        return Node("subscripted", owner.start, close.end_pos, "", (owner, index))

    def method(self, children: Children) -> Node:
        """`F.gens()` is the call `.gens(F)`."""
        owner, name, _, *arguments, close = children
        return Node("call", owner.start, close.end_pos, f".{name}", (owner, *arguments))

    def repeated_call(self, children: Children) -> Node:
        """sympy's `Permutation(0, 1)(2, 3)` is the call `Permutation()` of two cycles."""
        close = max(at for at, child in enumerate(children) if not isinstance(child, Node))
        cycles = self.parentheses(children[1 : close + 1]), *children[close + 1 :]
        return Node("call", children[0].start_pos, cycles[-1].end, f"{children[0]}()", cycles)

    def marked(self, children: Children) -> Node:
        """`#G` and `~x` are calls of `#` and `~`."""
        mark, operand = children
        return Node("call", mark.start_pos, operand.end, mark.value, (operand,))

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


def parse_script(source: Source, notation: str) -> Iterator[Command]:
    """Each command is parsed alone, so that one we cannot read spoils no other."""
    check_length(source)
    commands = list(commands_of(source.text, notation))
    check_tokens(source, ";".join(text for _, text in commands))
    for start, text in commands:
        span = Span(source, start, start + len(text))
        try:
            targets, value = cast("tuple[tuple[Node, ...], Node]", script_parser().parse(text))
        except (UnexpectedInput, MisplacedError):
            yield Command(span, text)
            continue
        for node in (*targets, value):
            _shift(node, start)
        yield Command(span, text, targets, value)


def _shift(node: Node, offset: int) -> None:
    node.start += offset
    node.end += offset
    for part in (*node.parts, *node.symbols):
        _shift(part, offset)
