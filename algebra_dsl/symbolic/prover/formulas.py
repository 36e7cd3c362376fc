"""Expressions over vectors, such as `max(x, y)` or `roll(x) + y`: their reading and their values.

One evaluator serves NumPy and torch, so the model computes the very formula that was proved.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, reduce
from types import ModuleType
from typing import Any

from algebra_dsl.errors import AlgebraError, Span, listing, suggest
from algebra_dsl.limits import MAX_EXPONENT
from algebra_dsl.theory.models import Arithmetic, Call, Constant, Expression, Name

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_OF_ONE = ("abs", "exp", "log", "sqrt", "tanh")
_ARGUMENT_COUNTS: dict[str, tuple[int, float]] = {
    "min": (2, math.inf),
    "max": (2, math.inf),
    "matmul": (2, math.inf),
    "roll": (1, 2),
    **dict.fromkeys(("transpose", "sum", *_OF_ONE), (1, 1)),
}
_COUNT_WORDS = {1: "one argument", 2: "a vector and a shift", math.inf: "two arguments or more"}
MATRIX_FUNCTIONS = frozenset({"@", "transpose", "eye"})


@dataclass(frozen=True, eq=False)
class Formula:
    """A vector of `width` numbers. Operands have that width, but in `broadcast`, `sum` and `call`.

    `value` is the place of an `argument`, a `number`, the exponent of `^`, the shift of `roll`,
    or the name of the Python function of a `call`.
    """

    function: str
    width: int
    operands: tuple[Formula, ...] = ()
    value: Any = None

    @cached_property
    def nodes(self) -> tuple[Formula, ...]:
        """Every distinct part once, operands before what uses them."""
        seen: dict[Formula, None] = {}
        pending: list[tuple[Formula, Iterator[Formula]]] = [(self, iter(self.operands))]
        while pending:
            operand = next((each for each in pending[-1][1] if each not in seen), None)
            if operand is None:
                seen[pending.pop()[0]] = None
            else:
                pending.append((operand, iter(operand.operands)))
        return tuple(seen)

    @property
    def functions(self) -> set[str]:
        return {node.function for node in self.nodes}

    @property
    def side(self) -> int:
        """The size of the square matrix that the vector holds, row by row."""
        return math.isqrt(self.width)

    def fold(self, compute: Callable[[Formula, list[Any]], Any]) -> Any:
        """The result of `compute(node, results of its operands)` at the root."""
        results: dict[Formula, Any] = {}
        for node in self.nodes:
            results[node] = compute(node, [results[operand] for operand in node.operands])
        return results[self]

    def on(self, arguments: Sequence[Formula]) -> Formula:
        """This formula with `arguments` put in."""
        return self.fold(
            lambda node, operands: (
                arguments[node.value]
                if node.function == "argument"
                else Formula(node.function, node.width, tuple(operands), node.value)
            )
        )


def number(value: Fraction | float, width: int = 1) -> Formula:
    return widened(Formula("number", 1, value=value), width)


def evaluate(
    formula: Formula,
    arguments: Sequence[Any],
    library: ModuleType,
    like: Any,
    call: Callable[[Formula, list[Any]], Any] | None = None,
) -> Any:
    """The value `[batch, width]`, in `numpy` or `torch`, with the dtype and device of `like`."""
    placement = {"dtype": like.dtype, "device": like.device}

    def compute(node: Formula, operands: list[Any]) -> Any:
        square = (-1, node.side, node.side)
        match node.function, operands:
            case "argument", _:
                return arguments[node.value]
            case "number", _:
                return library.full((1, 1), float(node.value), **placement)
            case "eye", _:
                return library.eye(node.side, **placement).reshape(1, node.width)
            case "broadcast", [x]:
                return library.broadcast_to(x, (x.shape[0], node.width))
            case "min" | "max", _:
                return getattr(library, f"{node.function}imum")(*operands)
            case "negate", [x]:
                return -x
            case "^", [x]:
                return x**node.value
            case "roll", [x]:
                return library.roll(x, node.value, -1)
            case "sum", [x]:
                return x.sum(-1)[:, None]
            case "@", [x, y]:
                return (x.reshape(square) @ y.reshape(square)).reshape(-1, node.width)
            case "transpose", [x]:
                return x.reshape(square).mT.reshape(-1, node.width)
            case "call", _ if call is not None:
                return call(node, operands)
        return (_OPERATORS.get(node.function) or getattr(library, node.function))(*operands)

    return formula.fold(compute)


def read_formula(
    expression: Expression, arguments: Mapping[str, int], width: int, bound: Collection[str] = ()
) -> Formula:
    """`arguments` gives the width of each argument in order, and `bound` names Python functions."""
    formula = _Reader(arguments, width, bound).read(expression)
    if formula.width not in (1, width):
        message = f"this has {formula.width} coordinates, and the result must have {width}"
        raise AlgebraError(message, expression.span)
    return widened(formula, width)


def widened(formula: Formula, width: int) -> Formula:
    return formula if formula.width == width else Formula("broadcast", width, (formula,))


class _Reader:
    def __init__(self, arguments: Mapping[str, int], width: int, bound: Collection[str]) -> None:
        self.arguments = {
            name: Formula("argument", size, value=place)
            for place, (name, size) in enumerate(arguments.items())
        }
        self.width, self.bound = width, bound

    def read(self, expression: Expression) -> Formula:
        match expression:
            case Constant(int() | float() as value) if not isinstance(value, bool):
                if not abs(value) < 1e38:
                    hint = "For infinity, write `inf`."
                    raise AlgebraError("this number is too large", expression.span, hint)
                return number(Fraction(str(value)))
            case Name(text, span, None):
                return self._name(text, span)
            case Arithmetic("-", (operand,)):
                return _apply("negate", [self.read(operand)], expression.span)
            case Arithmetic("^", (base, exponent)):
                return _apply("^", [self.read(base)], expression.span, _whole(exponent, "a power"))
            case Arithmetic(symbol, operands):
                return _apply(symbol, [self.read(each) for each in operands], expression.span)
            case Call():
                return self._call(expression)
        hint = "Write a formula in the operation's arguments, such as `max(x, y)`."
        raise AlgebraError(f"`{expression.span.text}` is not a vector", expression.span, hint)

    def _name(self, name: str, span: Span) -> Formula:
        if name in self.arguments:
            return self.arguments[name]
        if name in self.bound:
            return Formula("call", self.width, tuple(self.arguments.values()), name)
        if name == "inf":
            return number(math.inf)
        if name == "eye":
            return _require_square(Formula("eye", self.width), span)
        quoted = listing(f"`{argument}`" for argument in self.arguments)
        hint = (
            f"This operation's arguments are {quoted}."
            if quoted
            else "Use a number, `inf` or `eye`."
        )
        if name in _ARGUMENT_COUNTS:
            hint = f"Give it its arguments: `{name}({', '.join(self.arguments)})`."
        raise AlgebraError(f"`{name}` has no value here", span, f"{hint}\n{_binding_hint(name)}")

    def _call(self, call: Call) -> Formula:
        name, given = call.name, call.positional
        if name not in self.bound and name not in _ARGUMENT_COUNTS:
            hint = suggest(name, [*_ARGUMENT_COUNTS, *self.bound])
            message = f"there is no function `{name}`"
            raise AlgebraError(message, call.span, f"{hint}\n{_binding_hint(name)}")
        if call.keywords:
            raise AlgebraError(f"`{name}` takes no keywords", call.keywords[0].span)
        if name in self.bound:
            return Formula("call", self.width, tuple(map(self.read, given)), name)
        least, most = _ARGUMENT_COUNTS[name]
        if not least <= len(given) <= most:
            wanted = _COUNT_WORDS[most]
            raise AlgebraError(f"`{name}` takes {wanted}, not {len(given)}", call.span)
        if name == "roll":
            shift = _whole(given[1], "a shift") if len(given) > 1 else 1
            return _apply(name, [self.read(given[0])], call.span, shift)
        operands = [self.read(each) for each in given]
        if name == "sum":
            return Formula(name, 1, tuple(operands))
        if most == 1:
            return _apply(name, operands, call.span)
        function = "@" if name == "matmul" else name
        return reduce(lambda left, right: _apply(function, [left, right], call.span), operands)


def _apply(function: str, operands: Sequence[Formula], span: Span, value: Any = None) -> Formula:
    width = max(operand.width for operand in operands)
    for operand in operands:
        if operand.width not in (1, width):
            raise AlgebraError(f"this joins vectors of {operand.width} and {width} numbers", span)
    formula = Formula(function, width, tuple(widened(each, width) for each in operands), value)
    return _require_square(formula, span) if function in MATRIX_FUNCTIONS else formula


def _require_square(formula: Formula, span: Span) -> Formula:
    if formula.side**2 != formula.width:
        raise AlgebraError(
            f"{formula.width} numbers do not fill a square matrix",
            span,
            f"Use dim={formula.side**2} or dim={(formula.side + 1) ** 2}.",
        )
    return formula


def _whole(expression: Expression, role: str) -> int:
    value = expression.value if isinstance(expression, Constant) else None
    if isinstance(value, bool) or not isinstance(value, int) or abs(value) > MAX_EXPONENT:
        message = f"{role} must be a whole number of at most {MAX_EXPONENT:,}"
        raise AlgebraError(message, expression.span)
    return value


def _binding_hint(name: str) -> str:
    return f'A Python function is given as `compile(bind={{"{name}": ...}})`.'
