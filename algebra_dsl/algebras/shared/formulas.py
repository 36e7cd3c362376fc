"""Entries as sympy formulas in the scalars, and their values in torch.

Formulas are built from the syntax tree and evaluated node by node: no text is ever executed.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
import sympy
import torch
from sympy import Expr
from torch import Tensor

from algebra_dsl.algebras.shared.literals import Literals, as_array
from algebra_dsl.limits import MAX_EXACT_SIZE
from algebra_dsl.syntax.values.systems import FloatNumbers
from algebra_dsl.theory.models import Expression
from algebra_dsl.theory.numbers import InexactError

_HIGHEST_DEGREE = 1_000
_LARGEST_INVERTED = 9

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: reduce(operator.add, terms),
    "Mul": lambda *factors: reduce(operator.mul, factors),
    "Pow": operator.pow,
    "reciprocal": torch.reciprocal,
    **{name: getattr(torch, name) for name in ("exp", "cos", "sin", "cosh", "sinh")},
}


class FormulaNumbers(FloatNumbers):
    pi, imaginary = sympy.pi, sympy.I
    most_rows, largest_exponent = MAX_EXACT_SIZE, 16

    def of(self, number: Any) -> Expr:
        """A float is the decimal that it prints as, so that 0.1 is a tenth."""
        if isinstance(number, Expr):
            return number
        parts = (number, 0) if isinstance(number, int) else (float(number.real), float(number.imag))
        real, imaginary = (sympy.Rational(Fraction(repr(part))) for part in parts)
        return real + sympy.I * imaginary

    def function(self, name: str, argument: Any) -> Expr:
        return getattr(sympy, name)(self.of(argument))

    def power(self, base: Any, exponent: Any) -> Expr:
        base, exponent = self.of(base), self.of(exponent)
        if exponent.is_Rational and abs(exponent) * _degree(base) > _HIGHEST_DEGREE:
            raise InexactError(f"this power is past the limit of degree {_HIGHEST_DEGREE:,}")
        return base**exponent

    def inverse(self, matrix: Any) -> Any:
        if len(matrix) > _LARGEST_INVERTED:
            raise InexactError(f"the limit for inverting formulas is {_LARGEST_INVERTED} rows")
        return sympy.Matrix([list(map(self.of, row)) for row in matrix]).inv().tolist()


class FormulaReader(Literals):
    """Reads entries as exact formulas. A name that is bound to a formula stands for it."""

    numbers = FormulaNumbers()

    def _number(self, value: Any) -> Any:
        return value if isinstance(value, Expr) else super()._number(value)

    def matrix(self, name: str, value: Any) -> np.ndarray:
        """For a value that `Literals.matrix` has accepted in floats."""
        array = as_array(value)
        array = np.array(value, dtype=object) if array is None else array
        if array.ndim == 1:
            array = super().matrix(name, array.astype(float))
        return np.frompyfunc(self.numbers.of, 1, 1)(array)


class Formulas:
    """An array of formulas, laid out once as steps that torch can follow."""

    def __init__(self, formulas: np.ndarray, names: Sequence[str]) -> None:
        self.shape = formulas.shape
        self._places: dict[Expr, int] = {sympy.Symbol(name): k for k, name in enumerate(names)}
        self._steps: list[complex | tuple[str, list[int]]] = []
        self._first_step = len(names)
        distinct = dict.fromkeys(formulas.flat)
        fixed = [each for each in distinct if each.is_number]
        varying = [each for each in distinct if not each.is_number]
        self._constants = [_as_float(each) for each in fixed]
        self._results = [self._place(each) for each in varying]
        rows = {each: row for row, each in enumerate(fixed + varying)}
        self._rows = [rows[each] for each in formulas.flat]
        self.is_complex = any(isinstance(x, complex) for x in (*self._constants, *self._steps))

    def __call__(self, scalars: Tensor) -> Tensor:
        """`[*shape, channels]`, from `[names, channels]`; complex if anything in it is."""
        if self.is_complex:
            scalars = scalars.to(torch.promote_types(scalars.dtype, torch.complex64))
        values: list[Any] = list(scalars.unbind())
        for step in self._steps:
            if isinstance(step, tuple):
                values.append(_OPERATIONS[step[0]](*(values[k] for k in step[1])))
            else:
                values.append(step)
        constants = scalars.new_tensor(self._constants)[:, None].expand(-1, scalars.shape[1])
        rows = torch.cat([constants, *(values[place][None] for place in self._results)])
        chosen = torch.tensor(self._rows, device=rows.device)
        return rows.index_select(0, chosen).view(*self.shape, -1)

    def _place(self, formula: Expr) -> int:
        if formula not in self._places:
            self._steps.append(self._step(formula))
            self._places[formula] = self._first_step + len(self._steps) - 1
        return self._places[formula]

    def _step(self, formula: Expr) -> complex | tuple[str, list[int]]:
        if formula.is_number:
            return _as_float(formula)
        if formula.is_Pow and formula.exp.is_Integer:
            # By products, since torch's complex power goes through a logarithm and fails at 0.
            base, power = formula.base, int(formula.exp)
            if power < 0:
                return "reciprocal", [self._place(base**-power)]
            return "Mul", [self._place(base**part) for part in (power // 2, power - power // 2)]
        return type(formula).__name__, [self._place(part) for part in formula.args]


def exact_values(written: Mapping[str, Expression], bindings: Mapping[str, Any]) -> dict[str, Expr]:
    return {name: FormulaReader(bindings).number(value) for name, value in written.items()}


def _as_float(formula: Expr) -> complex:
    number = complex(formula.evalf(20))
    return number if number.imag else number.real


def _degree(formula: Expr) -> float:
    """A number counts by its digits, which grow in a power as a polynomial's terms do."""
    if formula.is_Rational:
        return max(1, max(abs(formula.p), formula.q).bit_length() // 64)
    if formula.is_Pow and formula.exp.is_Rational:
        return abs(float(formula.exp)) * _degree(formula.base)
    return (sum if formula.is_Mul else max)([_degree(part) for part in formula.args] or [1])
