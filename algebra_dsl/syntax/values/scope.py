"""Parameters and loop indices, and the arithmetic on them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from typing import Any

from algebra_dsl.errors import AlgebraError, Source, suggest
from algebra_dsl.limits import MAX_DIGITS, MAX_EXPANSION_STEPS, MAX_NESTING
from algebra_dsl.syntax.parse.nodes import Loops, Node
from algebra_dsl.syntax.parse.parser import grammar_file
from algebra_dsl.theory.numbers import Rational, simplest
from algebra_dsl.theory.theory import Theory

Value = Rational | float | Theory | tuple["Value", ...]
"""The only float is infinity, for Coxeter matrices."""

INFINITY_NAMES = ("inf", "∞")
FUNCTIONS = ("len", "min", "max", "abs")
_LARGEST = 10**MAX_DIGITS
_ARITHMETIC: dict[str, Callable[[Any, Any], Rational]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "·": operator.mul,
    "×": operator.mul,
    "/": Fraction,
    "//": operator.floordiv,
    "%": operator.mod,
}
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

    @property
    def in_prelude(self) -> bool:
        return self.source is prelude_source()

    def error(self, message: str, node: Node, hint: str | None = None) -> AlgebraError:
        return AlgebraError(message, node.span(self.source), hint)

    def quoted(self, node: Node) -> str:
        text = " ".join(self.source.text[node.start : min(node.end, node.start + 61)].split())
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
            return node.text in self.values
        if node.kind in ("brackets", "tuple") or (
            node.kind == "call" and node.text not in FUNCTIONS
        ):
            return False
        return all(map(self.is_number, node.parts))

    def integer(self, node: Node) -> int:
        value = self.value(node)
        if not isinstance(value, int):
            raise self._not_a("whole number", node, value)
        return value

    def rational(self, node: Node) -> Rational:
        value = self.value(node)
        if not isinstance(value, int | Fraction):
            raise self._not_a("finite number", node, value)
        return value

    def value(self, node: Node) -> Value:
        self.spend(1, node)
        match node.kind:
            case "name":
                return self._named(node)
            case "number":
                return self._literal(node)
            case "infix" | "juxtaposition":
                return self._folded(node)
            case "subscripted":
                return self._entry(node)
            case "brackets":
                return tuple(map(self.value, node.parts))
            case "prefix":
                return self._combined(node.symbols[0].text, 0, self.rational(node.parts[0]), node)
            case "power":
                return self._power(node)
            case "call" if node.text in FUNCTIONS:
                return self._function(node)
        raise self.error(f"{self.quoted(node)} is not a number", node)

    def bounded(self, number: Rational, node: Node) -> Rational:
        if abs(number.numerator) >= _LARGEST or number.denominator >= _LARGEST:
            raise self._too_long(node)
        return simplest(number)

    def holds(self, comparison: Node) -> bool:
        left, right = (self._number(side) for side in comparison.parts)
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

    def _number(self, node: Node) -> Rational | float:
        value = self.value(node)
        if isinstance(value, tuple | Theory):
            raise self._not_a("number", node, value)
        return value

    def _named(self, node: Node) -> Value:
        if node.text in self.values:
            return self.values[node.text]
        if node.text in INFINITY_NAMES:
            return math.inf
        hint = f"Make it a parameter, or add `for {node.text} in 1..3`."
        if self.values:
            hint = f"{suggest(node.text, self.values)} Or add `for {node.text} in 1..3`."
        raise self.error(f"`{node.text}` has no value here", node, hint)

    def _literal(self, node: Node) -> Rational:
        digits, _, exponent = node.text.lower().partition("e")
        if len(digits) > MAX_DIGITS or len(exponent) > 3:
            raise self._too_long(node)
        return int(node.text) if node.text.isdigit() else self.bounded(Fraction(node.text), node)

    def _folded(self, node: Node) -> Rational:
        total = self.rational(node.parts[0])
        for place, part in enumerate(node.parts[1:]):
            symbol = node.symbols[place].text if node.symbols else "*"
            total = self._combined(symbol, total, self.rational(part), node)
        return total

    def _combined(self, symbol: str, left: Rational, right: Rational, node: Node) -> Rational:
        if symbol not in _ARITHMETIC or (node.kind == "prefix" and symbol not in "+-"):
            raise self.error(
                f"`{symbol}` means nothing for numbers", node, "Use + - * / // % or ^."
            )
        if right == 0 and symbol in ("/", "//", "%"):
            raise self.error("division by zero", node)
        return self.bounded(_ARITHMETIC[symbol](left, right), node)

    def ambiguous_power(self, node: Node) -> AlgebraError:
        hint = "Add brackets: `(a^m)^n` or `a^(m^n)`."
        return self.error(f"{self.quoted(node)} is ambiguous", node, hint)

    def _power(self, node: Node) -> Rational:
        if node.parts[0].kind == "power" and not node.parts[0].enclosed:
            raise self.ambiguous_power(node)
        base, exponent = self.rational(node.parts[0]), self.integer(node.parts[1])
        if base == 0 and exponent < 0:
            raise self.error("division by zero", node)
        if abs(exponent) > 4 * MAX_DIGITS and base not in (-1, 0, 1):
            raise self._too_long(node)
        return self.bounded(Fraction(base) ** exponent, node)

    def _entry(self, node: Node) -> Value:
        value = self._named(node)
        for index in indices_of(node):
            place = self.integer(index)
            if not isinstance(value, tuple):
                raise self.error(
                    f"{self.quoted(node)} needs a list, but finds {shown(value)}",
                    node,
                    "A list is `[1, 2]`, and a matrix is `[[1, 3], [3, 1]]`.",
                )
            if not 1 <= place <= len(value):
                raise self.error(f"index {place} is outside 1..{len(value)}", index)
            value = value[place - 1]
        return value

    def _function(self, node: Node) -> Value:
        if not node.parts or (node.text in ("len", "abs") and len(node.parts) > 1):
            raise self.error(f"`{node.text}` can't take {len(node.parts)} arguments", node)
        if node.text != "len":
            numbers = [self.rational(part) for part in node.parts]
            if node.text == "abs":
                numbers.append(-numbers[0])
            return min(numbers) if node.text == "min" else max(numbers)
        value = self.value(node.parts[0])
        if not isinstance(value, tuple):
            raise self._not_a("list such as `[1, 2]` or `[[1, 3], [3, 1]]`", node.parts[0], value)
        return len(value)

    def _not_a(self, wanted: str, node: Node, value: Value) -> AlgebraError:
        return self.error(f"{self.quoted(node)} must be a {wanted}, not {shown(value)}", node)

    def _too_long(self, node: Node) -> AlgebraError:
        return self.error(f"this number has more digits than the limit of {MAX_DIGITS}", node)


def indices_of(subscripted: Node) -> Iterable[Node]:
    """`m[i][j]` and `m[i, j]` have the same indices."""
    return (index for group in subscripted.parts for index in group.parts)


def shown(value: Value, room: int = 60) -> str:
    """`value` as it could be typed, cut short if it is long."""
    if not isinstance(value, tuple):
        return value.name[:room] if isinstance(value, Theory) else str(value)
    entries: list[str] = []
    for entry in value:
        if room <= 0:
            entries.append("...")
            break
        entries.append(shown(entry, room - 2))
        room -= len(entries[-1]) + 2
    return f"[{', '.join(entries)}]"
