"""Formulas as z3 terms over the extended reals, coordinate by coordinate."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

import z3

from algebra_dsl.symbolic.prover.effort import ProofEffort
from algebra_dsl.symbolic.prover.formulas import MATRIX_FUNCTIONS, Formula

Flag = Any
"""A z3 condition, or a Python bool where it is known: finite formulas then stay plain algebra."""

MAX_DEGREE = 64
_MOST_COMPARED = 8
_SECONDS_FOR_AN_OPERAND = 30e-6
UNINTERPRETED = frozenset({"exp", "log", "tanh"})
"""z3 knows only the range of these, so what it proves holds, but what it finds may not be real."""


def _any(*flags: Flag) -> Flag:
    open_flags = [flag for flag in flags if flag is not False]
    if any(flag is True for flag in open_flags):
        return True
    return z3.Or(open_flags) if open_flags else False


def _not(flag: Flag) -> Flag:
    return not flag if isinstance(flag, bool) else z3.Not(flag)


def _all(*flags: Flag) -> Flag:
    return _not(_any(*map(_not, flags)))


def _choose(condition: Flag, first: Any, second: Any) -> Any:
    if first is second or isinstance(condition, bool):
        return second if condition is False else first
    return z3.If(condition, first, second)


@dataclass(frozen=True)
class Number:
    """`real`, unless it is `top` (inf), `bottom` (-inf) or `undefined` (as 1/0 and inf - inf)."""

    real: Any
    top: Flag = False
    bottom: Flag = False
    undefined: Flag = False

    @property
    def infinite(self) -> Flag:
        return _any(self.top, self.bottom)

    @property
    def zero(self) -> Flag:
        return _all(_not(self.infinite), self.real == 0)

    @property
    def negative(self) -> Flag:
        return _any(self.bottom, _all(_not(self.top), self.real < 0))

    def literal(self, value: int) -> Any:
        """`value` in the z3 context of this number."""
        return z3.RealVal(value, self.real.ctx)

    def reaches(self, infinity: float) -> Flag:
        return _all(_not(self.undefined), self.top if infinity > 0 else self.bottom)

    def differs(self, other: Number) -> Flag:
        finite_gap = _all(_not(self.infinite), self.real != other.real)
        flags = (self.top != other.top, self.bottom != other.bottom)
        return _any(self.undefined, other.undefined, *flags, finite_gap)

    def relates(self, sign: str, other: Number) -> Flag:
        """Whether both are defined, and stand in this relation."""
        finite = _all(_not(self.infinite), _not(other.infinite), self.real <= other.real)
        at_most, differs = _any(self.bottom, other.top, finite), self.differs(other)
        holds = {"=": _not(differs), "!=": differs, "<=": at_most, "<": _all(at_most, differs)}
        return _all(_not(self.undefined), _not(other.undefined), holds[sign])


def _constant(value: Fraction | float, context: z3.Context) -> Number:
    if isinstance(value, Fraction):
        return Number(z3.RealVal(value, context))
    return Number(z3.RealVal(0, context), value > 0, value < 0)


def _negate(x: Number) -> Number:
    return Number(-x.real, x.bottom, x.top, x.undefined)


def _add(x: Number, y: Number) -> Number:
    top, bottom = _any(x.top, y.top), _any(x.bottom, y.bottom)
    return Number(x.real + y.real, top, bottom, _any(x.undefined, y.undefined, _all(top, bottom)))


def _multiply(x: Number, y: Number) -> Number:
    infinite, undefined = _any(x.infinite, y.infinite), _any(x.undefined, y.undefined)
    if infinite is False:
        return Number(x.real * y.real, undefined=undefined)
    negative = x.negative != y.negative
    return Number(
        x.real * y.real,
        _all(infinite, _not(negative)),
        _all(infinite, negative),
        _any(undefined, _all(infinite, _any(x.zero, y.zero))),
    )


def _reciprocal(x: Number) -> Number:
    # z3 lets 1/0 be any number, which would prove laws that the model cannot compute.
    real = _choose(x.infinite, x.literal(0), 1 / x.real)
    return Number(real, undefined=_any(x.undefined, x.zero))


def _power(x: Number, exponent: int) -> Number:
    if exponent < 0:
        return _reciprocal(_power(x, -exponent))
    if exponent < 2:  # In floats even NaN to the power 0 is 1, which a premise would see.
        return x if exponent else Number(x.literal(1))
    half = _power(x, exponent // 2)
    square = _multiply(half, half)
    return _multiply(square, x) if exponent % 2 else square


def _minimum(x: Number, y: Number) -> Number:
    first = _any(x.bottom, y.top, _all(_not(x.top), _not(y.bottom), x.real <= y.real))
    return Number(
        _choose(first, x.real, y.real),
        _all(x.top, y.top),
        _any(x.bottom, y.bottom),
        _any(x.undefined, y.undefined),
    )


def _maximum(x: Number, y: Number) -> Number:
    return _negate(_minimum(_negate(x), _negate(y)))


_POINTWISE: dict[str, Callable[..., Number]] = {
    "+": _add,
    "-": lambda x, y: _add(x, _negate(y)),
    "*": _multiply,
    "/": lambda x, y: _multiply(x, _reciprocal(y)),
    "negate": _negate,
    "min": _minimum,
    "max": _maximum,
    "abs": lambda x: _maximum(x, _negate(x)),
}


def telling_coordinates(*formulas: Formula) -> Sequence[int]:
    """Coordinates that stand for all: a symmetry of the formulas takes each other one to them.

    Rolling every vector commutes with `roll`, and permuting the rows and columns of every
    matrix alike commutes with the matrix functions. Together they leave no symmetry.
    """
    functions = set().union(*(formula.functions for formula in formulas))
    everything = range(formulas[0].width)
    if not functions & MATRIX_FUNCTIONS:
        return everything[:1]
    return everything if "roll" in functions else everything[:2]


def is_tractable(formula: Formula) -> bool:
    """z3 multiplies powers out before it counts its steps, so high ones are kept from it."""

    def degree(node: Formula, degrees: list[int]) -> int:
        if node.function == "^":
            return degrees[0] * max(1, abs(node.value))
        return sum(degrees) if node.function in ("*", "/", "@") else max(degrees, default=1)

    return formula.fold(lambda *part: min(degree(*part), MAX_DEGREE + 1)) <= MAX_DEGREE


class Query:
    """Coordinates of formulas in common arguments, and a search for values of those."""

    def __init__(
        self, infinities: Sequence[Collection[float]], effort: ProofEffort, ordered: bool = False
    ) -> None:
        """`infinities` lists for each argument the infinite values that it may take.

        If `ordered`, z3 is told that exp, log and tanh increase.
        """
        self.infinities, self._effort, self._context = infinities, effort, effort.context
        self._numbers: dict[tuple[Formula, int], Number] = {}
        self._unknowns: dict[tuple[int, int], Number] = {}
        self._facts: list[Flag] = []
        self._model: Any = None
        self._applied: dict[str, list[tuple[Any, Any]]] | None = {} if ordered else None

    def at(self, node: Formula, place: int) -> Number:
        self._effort.spend(_SECONDS_FOR_AN_OPERAND)
        if (node, place) not in self._numbers:
            self._numbers[node, place] = self._compute(node, place)
        return self._numbers[node, place]

    def holds(self, left: Formula, sign: str, right: Formula, places: Iterable[int]) -> Flag:
        """In all these coordinates; `!=`, in any."""
        flags = (self.at(left, place).relates(sign, self.at(right, place)) for place in places)
        return (_any if sign == "!=" else _all)(*flags)

    def assume(self, fact: Flag) -> None:
        self._facts.append(fact)

    def abstract(self, node: Formula) -> Any:
        """A real unknown that stands for `node`, which must be one finite number."""
        self._numbers[node, 0] = Number(z3.FreshReal(ctx=self._context))
        return self._numbers[node, 0].real

    def can_fail(self, condition: Flag) -> bool:
        return self.can_hold(_not(condition))

    def can_hold(self, condition: Flag) -> bool:
        """Whether some arguments meet `condition`; raises OutOfBudget if z3 cannot tell."""
        self._model = self._effort.solve([condition, *self._facts])
        return self._model is not None

    def found(self, x: Number) -> float:
        """The value of `x` at the arguments that `can_hold` found; NaN if it is undefined."""
        for flag, value in ((x.undefined, math.nan), (x.top, math.inf), (x.bottom, -math.inf)):
            if flag if isinstance(flag, bool) else z3.is_true(self._model.eval(flag, True)):
                return value
        real = self._model.eval(x.real, True)
        return float((real.approx(20) if z3.is_algebraic_value(real) else real).as_fraction())

    def found_arguments(self) -> dict[tuple[int, int], float]:
        """By argument and coordinate; those left out do not matter."""
        return {key: self.found(unknown) for key, unknown in self._unknowns.items()}

    def _compute(self, node: Formula, place: int) -> Number:
        side = node.side
        row, column = divmod(place, side)
        match node.function, node.operands:
            case "argument", _:
                return self._unknown(node.value, place)
            case "number", _:
                return _constant(node.value, self._context)
            case "eye", _:
                return _constant(Fraction(row == column), self._context)
            case "broadcast", (x,):
                return self.at(x, 0)
            case "roll", (x,):
                return self.at(x, (place - node.value) % node.width)
            case "transpose", (x,):
                return self.at(x, column * side + row)
            case "sum", (x,):
                return reduce(_add, (self.at(x, each) for each in range(x.width)))
            case "^", (x,):
                return _power(self.at(x, place), node.value)
            case "@", (x, y):
                products = (
                    _multiply(self.at(x, row * side + k), self.at(y, k * side + column))
                    for k in range(side)
                )
                return reduce(_add, products)
        operands = [self.at(operand, place) for operand in node.operands]
        if node.function in _POINTWISE:
            return _POINTWISE[node.function](*operands)
        return self._special(node.function, *operands)

    def _unknown(self, argument: int, place: int) -> Number:
        if (argument, place) not in self._unknowns:
            name, infinities = f"{argument}[{place}]", self.infinities[argument]
            top = math.inf in infinities and z3.Bool(f"top {name}", self._context)
            bottom = -math.inf in infinities and z3.Bool(f"bottom {name}", self._context)
            self._facts.append(_not(_all(top, bottom)))
            self._unknowns[argument, place] = Number(z3.Real(name, self._context), top, bottom)
        return self._unknowns[argument, place]

    def _special(self, function: str, x: Number) -> Number:
        real = z3.Function(function, x.real.sort(), x.real.sort())(x.real)
        if self._applied is not None and function in UNINTERPRETED:
            earlier = self._applied.setdefault(function, [])
            for point, value in earlier[:_MOST_COMPARED]:
                rises = z3.And(
                    (point < x.real) == (value < real), (point > x.real) == (value > real)
                )
                is_outside = z3.Or(point <= 0, x.real <= 0) if function == "log" else False
                self._facts.append(_any(is_outside, rises))
            earlier.append((x.real, real))
        if function == "exp":
            self._facts.append(real > 0)
            return Number(_choose(x.bottom, x.literal(0), real), x.top, False, x.undefined)
        if function == "tanh":
            self._facts += [real > -1, real < 1]
            ends = _choose(x.top, x.literal(1), _choose(x.bottom, x.literal(-1), real))
            return Number(ends, undefined=x.undefined)
        undefined = _any(x.undefined, x.negative)
        if function == "log":
            return Number(real, x.top, x.zero, undefined)
        root = z3.FreshReal(ctx=self._context)
        self._facts.append(z3.And(root >= 0, z3.Or(x.real < 0, root * root == x.real)))
        return Number(root, x.top, False, undefined)
