"""A `model` block as plain data. Its expressions get their meaning from the compiler."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from algebra_dsl.errors import Span
from algebra_dsl.theory.theory import Theory


@dataclass(frozen=True)
class Constant:
    """A number (with its sign), `true`, `false` or a quoted text."""

    value: bool | int | float | str
    span: Span


@dataclass(frozen=True)
class Name:
    """`tanh`, or with a member, `Axes.x`. A family member `s[1]` is spelled `s1`."""

    text: str
    span: Span
    member: str | None = None


@dataclass(frozen=True)
class Items:
    """`[a, b, c]`."""

    values: tuple[Expression, ...]
    span: Span


@dataclass(frozen=True)
class Arithmetic:
    """`+ - * / @ ^` on two operands, or `-` on one."""

    symbol: str
    operands: tuple[Expression, ...]
    span: Span


@dataclass(frozen=True)
class Keyword:
    """`name=value`. The span is that of the name."""

    name: str
    value: Expression
    span: Span


@dataclass(frozen=True)
class Call:
    """`name(positional, keyword=value)`."""

    name: str
    positional: tuple[Expression, ...]
    keywords: tuple[Keyword, ...]
    span: Span


Expression = Constant | Name | Items | Arithmetic | Call


def parts_of(expression: Expression, within_learned: bool = True) -> Iterator[Expression]:
    """`expression` and everything inside it."""
    yield expression
    inner: tuple[Expression, ...] = ()
    match expression:
        case Items(values) | Arithmetic(_, values):
            inner = values
        case Call(name, positional, keywords) if within_learned or name != "learned":
            inner = (*positional, *(keyword.value for keyword in keywords))
    for part in inner:
        yield from parts_of(part, within_learned)


def items_of(expression: Expression) -> tuple[Expression, ...]:
    """The entries of a list. Anything else counts as a list of one."""
    return expression.values if isinstance(expression, Items) else (expression,)


@dataclass(frozen=True)
class Demand:
    """`exact all`, `regularize far, braid with weight=0.1` or `check braid with tolerance=0.01`."""

    verb: Literal["exact", "regularize", "check"]
    laws: tuple[Name, ...] | None
    """None for `all`."""
    options: tuple[Keyword, ...]
    span: Span


@dataclass(frozen=True)
class ModelSpec:
    """Where a clause takes a call, a lone name (`task regression`) is a call without arguments."""

    name: str
    theory: Theory
    algebra: Call
    span: Span
    demands: tuple[Demand, ...] = ()
    invariants: tuple[Call, ...] = ()
    readout: Call | None = None
    task: Call | None = None
    train: Call | None = None
    """`train epochs=70, batch=128` as the call `train(epochs=70, batch=128)`."""
    arguments: tuple[tuple[str, Any], ...] = ()
    """The value that each parameter of the block took."""
