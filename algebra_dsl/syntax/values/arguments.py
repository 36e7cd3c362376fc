"""The value of an argument in a model block, by the evaluator that definitions have."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from algebra_dsl.errors import AlgebraError
from algebra_dsl.syntax.parse.nodes import Node, NodeKind
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.syntax.values.systems import FLOATS, FloatNumbers
from algebra_dsl.theory.models import Arithmetic, Call, Constant, Expression, Items, Name


def value_of(
    expression: Expression, values: dict[str, Any] | None = None, numbers: FloatNumbers = FLOATS
) -> Any:
    """A number or nested tuples. `values` holds what names and `learned(...)` stand for."""
    scope = Scope(expression.span.source, values=values or {}, numbers=numbers)
    return scope.value(_node(expression))


def plain_value(expression: Expression) -> Any:
    """A real number, a truth, a quoted text, or nested tuples of those."""
    if isinstance(expression, Items):
        return tuple(map(plain_value, expression.values))
    value = expression.value if isinstance(expression, Constant) else value_of(expression)
    if not isinstance(value, int | float | str) or value in (math.inf, -math.inf):
        raise AlgebraError("this is not a plain value", expression.span)
    return value


def name_of_learned(call: Call) -> str:
    """The name of a `learned(...)` that stands as an entry itself: where it stands."""
    return f"learned@{call.span}"


def _node(expression: Expression) -> Node:
    def node(kind: NodeKind, text: str = "", *parts: Expression) -> Node:
        span, inner = expression.span, tuple(map(_node, parts))
        return Node(kind, span.start, span.end, text, inner, (), kind == "power", span.source)

    match expression:
        case Constant(int() | float() as value) if not isinstance(value, bool):
            number = node("number", repr(abs(value)))
            negative = replace(node("prefix"), parts=(number,), symbols=(node("symbol", "-"),))
            return negative if value < 0 else number
        case Constant(str() as text):
            return node("text", text)
        case Name(text, _, None):
            return node("name", text)
        case Items(values):
            return node("brackets", "", *values)
        case Call("learned"):
            return node("name", name_of_learned(expression))
        case Call(name, positional, keywords):
            return node("call", name, *positional, *(keyword.value for keyword in keywords))
        case Arithmetic(symbol, operands):
            kind: NodeKind = "power" if symbol == "^" else "infix" if operands[1:] else "prefix"
            return replace(node(kind, "", *operands), symbols=(node("symbol", symbol),))
    return node("member")
