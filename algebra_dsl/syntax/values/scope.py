"""Where a value is evaluated: among parameters and loop indices, and within the limits."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from typing import Any

from algebra_dsl.errors import AlgebraError, Source
from algebra_dsl.limits import MAX_DIGITS, MAX_EXPANSION_STEPS, MAX_NESTING
from algebra_dsl.syntax.parse.nodes import Loops, Node
from algebra_dsl.syntax.parse.parser import grammar_file
from algebra_dsl.syntax.values.evaluator import INDEX_FUNCTIONS, evaluate, shown
from algebra_dsl.syntax.values.systems import EXACT, NumberSystem, TooManyDigits
from algebra_dsl.theory.numbers import Irrational, Number, Rational
from algebra_dsl.theory.theory import Theory

Value = Number | float | Theory | tuple["Value", ...]
"""In a definition, the only float is infinity, for Coxeter matrices."""

_COMPARISONS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@cache
def prelude_source() -> Source:
    return Source("prelude.alg", grammar_file("prelude.alg"))


@dataclass
class Allowance:
    """The work left for expanding one text, however its definitions and loops multiply it."""

    steps: int = MAX_EXPANSION_STEPS


@dataclass
class Scope:
    source: Source
    allowance: Allowance = field(default_factory=Allowance)
    values: dict[str, Value] = field(default_factory=dict)
    numbers: NumberSystem = EXACT
    read_decimal: Callable[[Fraction], Number] | None = None
    """What a positive decimal stands for, where that is not simply itself."""

    @property
    def in_prelude(self) -> bool:
        return self.source is prelude_source()

    def error(self, message: str, node: Node, hint: str | None = None) -> AlgebraError:
        return AlgebraError(message, node.span(self.source), hint)

    def quoted(self, node: Node) -> str:
        written = (node.origin or self.source).text
        text = " ".join(written[node.start : min(node.end, node.start + 61)].split())
        return f"`{text}`" if node.end - node.start <= 60 else f"`{text}...`"

    def spend(self, steps: int, node: Node) -> None:
        self.allowance.steps -= steps
        if self.allowance.steps < 0:
            raise self.error(
                f"expanding this takes more than the limit of {MAX_EXPANSION_STEPS:,} steps",
                node,
                "Look for a parameter or a range that is larger than you meant.",
            )

    def is_number(self, node: Node) -> bool:
        """Whether `node` holds only numbers and parameters."""
        if node.kind in ("name", "subscripted"):
            return node.text in self.values or bool(node.symbols)
        if (node.kind, node.text) == ("call", "len") and node.parts[:1] and node.parts[0].origin:
            return True  # The length of a list that a `let` names.
        if node.kind in ("brackets", "tuple") or (
            node.kind == "call" and node.text not in INDEX_FUNCTIONS
        ):
            return False
        return all(map(self.is_number, node.parts))

    def integer(self, node: Node) -> int:
        value = self.value(node)
        if not isinstance(value, int):
            raise self.not_a("whole number", node, value)
        return value

    def rational(self, node: Node) -> Rational:
        value = self.value(node)
        if not isinstance(value, int | Fraction):
            raise self.not_a(
                "fraction" if isinstance(value, Irrational) else "finite number", node, value
            )
        return value

    def value(self, node: Node) -> Any:
        return evaluate(node, self)

    def bounded(self, number: Rational, node: Node) -> Any:
        try:
            return self.numbers.bounded(number)
        except TooManyDigits:
            raise self.too_long(node) from None

    def holds(self, comparison: Node) -> bool:
        left, right = (self._comparable(side) for side in comparison.parts)
        return bool(_COMPARISONS[comparison.text](left, right))

    def members(self, node: Node) -> Sequence[Value]:
        """What a range `1..n`, a list or a single number runs through."""
        if node.kind != "range":
            value = self.value(node)
            return value if isinstance(value, tuple) else (value,)
        first, last = map(self.integer, node.parts)
        if last - first > MAX_EXPANSION_STEPS:
            return range(first, first + MAX_EXPANSION_STEPS + 1)  # Refused before its end is met.
        return range(first, last + 1)

    def iterate(self, loops: Loops) -> Iterator[Scope]:
        """A scope for each turn of the loops."""
        if len(loops.ranges) > MAX_NESTING:
            raise self.error(f"more loops than the limit of {MAX_NESTING}", loops.ranges[-1][0])
        if not loops.ranges:
            if all(map(self.holds, loops.conditions)):
                yield self
            return
        name, values = loops.ranges[0]
        if name.text in self.values:
            raise self.error(
                f"`{name.text}` already has a value", name, "Give the index a new name."
            )
        inner = Loops(loops.ranges[1:], loops.conditions)
        for value in self.members(values):
            self.spend(6 + len(self.values) // 16, values)
            scope = Scope(self.source, self.allowance, self.values | {name.text: value})
            yield from scope.iterate(inner)

    def ambiguous_power(self, node: Node) -> AlgebraError:
        hint = "Add brackets: `(a^m)^n` or `a^(m^n)`."
        return self.error(f"{self.quoted(node)} is ambiguous", node, hint)

    def not_a(self, wanted: str, node: Node, value: Value) -> AlgebraError:
        return self.error(f"{self.quoted(node)} must be a {wanted}, not {shown(value)}", node)

    def too_long(self, node: Node) -> AlgebraError:
        return self.error(f"this number has more digits than the limit of {MAX_DIGITS}", node)

    def _comparable(self, node: Node) -> Rational | float:
        value = self.value(node)
        if not isinstance(value, int | Fraction | float):
            raise self.not_a("number", node, value)
        return value
