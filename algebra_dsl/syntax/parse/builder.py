"""What each rule of the grammars builds. Lark calls these as it reduces, so nothing recurses."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from lark import Token, Transformer

from algebra_dsl.syntax.parse import nodes
from algebra_dsl.syntax.parse.nodes import Loops, Node, NodeKind
from algebra_dsl.syntax.parse.spelling import plain_name
from algebra_dsl.syntax.parse.symbols import SPELLINGS, by_precedence

Children = list[Any]
let_reader: ContextVar[Callable[[Node, int, int], nodes.Let]] = ContextVar("let_reader")
"""Parses what a `let` names, from where that starts and ends in the text being parsed."""

_SIGNS = {"EQUALS": "=", "ANGLE_OPEN": "<", "ANGLE_CLOSE": ">"}


def leaf(kind: NodeKind, token: Token, text: str) -> Node:
    start = token.start_pos or 0
    return Node(kind, start, start + len(token), text)


def name_of(token: Token) -> Node:
    return leaf("name", token, plain_name(token.value))


def symbol_of(token: Token) -> Node:
    return leaf("symbol", token, SPELLINGS.get(token.value, token.value))


def spanning(kind: NodeKind, parts: Sequence[Node], text: str = "") -> Node:
    return Node(kind, parts[0].start, parts[-1].end, text, tuple(parts))


class ExpressionBuilder(Transformer):
    """Terms and values."""

    def name(self, children: Children) -> Node:
        return name_of(children[0])

    def number(self, children: Children) -> Node:
        return leaf("number", children[0], children[0].value)

    def text(self, children: Children) -> Node:
        return leaf("text", children[0], children[0].value[1:-1])

    def call(self, children: Children) -> Node:
        name, _, *arguments, close = children
        return Node("call", name.start_pos, close.end_pos, plain_name(name.value), tuple(arguments))

    def subscripted(self, children: Children) -> Node:
        name, *groups = children
        text = plain_name(name.value)
        return Node("subscripted", name.start_pos, groups[-1].end, text, tuple(groups))

    def brackets(self, children: Children) -> Node:
        opening, *parts, close = children
        return Node("brackets", opening.start_pos, close.end_pos, "", tuple(parts))

    def braces(self, children: Children) -> Node:
        *parts, close = children
        return Node("brackets", parts[0].start, close.end_pos, "", tuple(parts))

    def parentheses(self, children: Children) -> Node:
        opening, *parts, close = children
        if len(parts) != 1:
            return Node("tuple", opening.start_pos, close.end_pos, "", tuple(parts))
        inner: Node = parts[0]
        inner.start, inner.end, inner.enclosed = opening.start_pos, close.end_pos, True
        return inner

    def cycles(self, children: Children) -> Node:
        return spanning("cycles", children) if len(children) > 1 else children[0]

    def spaced(self, children: Children) -> Node:
        points = (self.number([token]) for token in children[1:-1])
        return replace(self.parentheses([children[0], *points, children[-1]]), text=" ")

    def term(self, children: Children) -> Node:
        return by_precedence(children[::2], [symbol_of(token) for token in children[1::2]])

    arithmetic = term

    def juxtaposition(self, children: Children) -> Node:
        return spanning("juxtaposition", children) if len(children) > 1 else children[0]

    def prefix(self, children: Children) -> Node:
        symbol, operand = symbol_of(children[0]), children[1]
        return Node("prefix", symbol.start, operand.end, "", (operand,), (symbol,))

    def power(self, children: Children) -> Node:
        base, symbol, exponent = children
        return Node("power", base.start, exponent.end, "", (base, exponent), (symbol_of(symbol),))

    def superscript(self, children: Children) -> Node:
        base, token = children
        text = unicodedata.normalize("NFKC", token.lstrip("⁻⁺"))
        exponent = leaf("number" if text.isdigit() else "name", token, text)
        if token.startswith("⁻"):
            minus = leaf("symbol", token, "-")
            exponent = Node("prefix", exponent.start, exponent.end, "", (exponent,), (minus,))
        caret = leaf("symbol", token, "^")
        return Node("power", base.start, exponent.end, "", (base, exponent), (caret,))

    def member(self, children: Children) -> Node:
        return spanning("member", children)

    def keyword(self, children: Children) -> Node:
        return spanning("keyword", children[::2])

    def chain(self, children: Children) -> Node:
        signs = tuple(leaf("symbol", token, _SIGNS[token.type]) for token in children[1::2])
        return replace(spanning("chain", children[::2]), symbols=signs)

    compared = chain


class SourceBuilder(ExpressionBuilder):
    """Definitions and models."""

    def _all(self, children: Children) -> tuple[Any, ...]:
        return tuple(children)

    source = bases = generator_list = chains = relations = condition = settings = sorts = _all

    def lone_expression(self, children: Children) -> Node:
        return children[0]

    def use(self, children: Children) -> nodes.Use:
        return nodes.Use(self.text(children))

    def let(self, children: Children) -> nodes.Let:
        name, _, text = children
        return let_reader.get()(name_of(name), text.start_pos, text.start_pos + len(text.rstrip()))

    def definition(self, children: Children) -> nodes.Definition:
        kind, name, parameters, bases, _, body, _ = children
        return nodes.Definition(kind.value, name_of(name), parameters or (), bases or (), body)

    def alias(self, children: Children) -> nodes.Definition:
        kind, name, parameters, _, value = children
        return nodes.Definition(kind.value, name_of(name), parameters or (), (), value)

    def parameters(self, children: Children) -> tuple[Node, ...]:
        return self.law_names(children[1:-1])

    def body(self, children: Children) -> nodes.BlockNode:
        def lines(kind: type) -> tuple[Any, ...]:
            return tuple(line for line in children if isinstance(line, kind))

        return nodes.BlockNode(
            lines(nodes.GeneratorsLine),
            tuple(sort for line in lines(tuple) for sort in line),
            lines(nodes.OperationLine),
            lines(nodes.LawLine),
            lines(nodes.Requirement),
            tuple(action.line for action in lines(nodes.ActionLine)),
            lets=lines(nodes.Let),
        )

    def generators(self, children: Children) -> nodes.GeneratorsLine:
        return nodes.GeneratorsLine(tuple(children[:-1]), children[-1] or Loops())

    def action(self, children: Children) -> nodes.ActionLine:
        return nodes.ActionLine(self.generators(children))

    def indexed(self, children: Children) -> Node:
        indices = [child for child in children[1:] if isinstance(child, Node)]
        return self.subscripted([children[0], self.braces([*indices, children[-1]])])

    def ellipsis(self, children: Children) -> Node:
        return leaf("ellipsis", children[0], "...")

    def sort(self, children: Children) -> nodes.SortNode:
        return nodes.SortNode(name_of(children[0]), tuple(children[2:-1]))

    def declared_sort(self, children: Children) -> nodes.SortNode:
        return replace(children[0], theory=children[1])

    def operation(self, children: Children) -> nodes.OperationLine:
        name, parameters, result, symbol = children
        symbol = symbol and symbol_of(symbol)
        return nodes.OperationLine(name_of(name), parameters or (), result, symbol)

    def variables(self, children: Children) -> tuple[nodes.VariableNode, ...]:
        return tuple(children[1:-1])

    def variable(self, children: Children) -> nodes.VariableNode:
        return nodes.VariableNode(name_of(children[0]), children[1])

    def law(self, children: Children) -> nodes.LawLine:
        name, variables, chains, *guards, loops = children
        return nodes.LawLine(
            name_of(name), variables or (), chains, loops or Loops(), tuple(guards)
        )

    def requirement(self, children: Children) -> nodes.Requirement:
        conditions, message, loops = children
        return nodes.Requirement(conditions, message[1:-1], loops or Loops())

    def loops(self, children: Children) -> Loops:
        return Loops(tuple(children[:-1]), children[-1] or ())

    def loop(self, children: Children) -> tuple[Node, Node]:
        return name_of(children[0]), children[1]

    def range(self, children: Children) -> Node:
        return spanning("range", children)

    def comparison(self, children: Children) -> Node:
        return spanning("comparison", children[::2], symbol_of(children[1]).text)

    def presentation(self, children: Children) -> Node:
        kind, opening, generators, chains, close = children
        start, end = opening.start_pos, close.end_pos
        parts = tuple(Node("tuple", start, end, "", part or ()) for part in (generators, chains))
        keyword = (kind or "").lower().removeprefix("finitely presented ")
        abbreviations = {"mon": "monoid", "gr": "group", "grp": "group"}
        return Node("presentation", start, end, abbreviations.get(keyword, keyword), parts)

    def model(self, children: Children) -> nodes.ModelBlock:
        name, parameters, (theory, base), _, *lines, _ = children
        clauses = tuple(line for line in lines if isinstance(line, nodes.ModelLine))
        lets = tuple(line for line in lines if isinstance(line, nodes.Let))
        return nodes.ModelBlock(name_of(name), theory, clauses, parameters or (), base, lets)

    defaults, lineage = variables, _all

    def base_first(self, children: Children) -> tuple[Node | None, ...]:
        return tuple(children[::-1])

    def part(self, children: Children) -> nodes.ModelLine:
        return nodes.ModelLine(name_of(children[0]), tuple(children[1:]), ())

    def train(self, children: Children) -> nodes.ModelLine:
        return nodes.ModelLine(name_of(children[0]), (), children[1])

    def demand(self, children: Children) -> nodes.ModelLine:
        return nodes.ModelLine(
            name_of(children[0]), children[1], children[2] or (), names_laws=True
        )

    def law_names(self, children: Children) -> tuple[Node, ...]:
        return tuple(map(name_of, children))
