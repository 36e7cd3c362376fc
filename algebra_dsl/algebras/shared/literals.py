"""Numbers, lists and matrices written out in a model block."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any, TypeGuard

import numpy as np

from algebra_dsl.errors import AlgebraError, Span
from algebra_dsl.syntax.values.arguments import name_of_learned, value_of
from algebra_dsl.syntax.values.evaluator import CONSTANT_NAMES
from algebra_dsl.syntax.values.systems import FLOATS, FloatNumbers
from algebra_dsl.theory.models import Call, Expression, Name, parts_of


class Literals:
    """Reads entries as floats, real or complex. A name in `bindings` wins over `pi` and `I`."""

    numbers: FloatNumbers = FLOATS

    def __init__(self, bindings: Mapping[str, Any]) -> None:
        self.bindings = bindings

    def array(self, expression: Expression) -> Any:
        """A number, nested tuples of them, or a bound object."""
        if (
            isinstance(expression, Name)
            and self._number(self.bindings.get(expression.text, 0)) is None
        ):
            return self.bindings[expression.text]
        values = {}
        for part in parts_of(expression, within_learned=False):
            name = name_of_learned(part) if declares_scalar(part) else getattr(part, "text", "")
            is_bound = name in self.bindings and not callable(self.bindings[name])
            if is_bound or (isinstance(part, Name) and name not in CONSTANT_NAMES):
                values[name] = self._bound(name, part.span)
        return value_of(expression, values, self.numbers)

    def number(self, expression: Expression) -> Any:
        if (number := self._number(self.array(expression))) is None:
            raise AlgebraError("expected a number, such as `-1` or `sqrt(3)/2`", expression.span)
        return number

    def matrix(self, name: str, value: Any) -> np.ndarray:
        """What `array` gave, as a square matrix. A list of whole numbers is a permutation."""
        # This brings in much of scipy, for which a model with learned matrices should not wait.
        from algebra_dsl.representations.given import read_matrix

        array = as_array(value)
        if array is None or array.dtype.kind != "c":
            return read_matrix(name, value)
        parts = [read_matrix(name, part) for part in (array.real, array.imag)[: array.ndim or 1]]
        if array.ndim == 1:
            raise AlgebraError(f"`{name}` must be a square matrix, not a list of numbers")
        return parts[0] + 1j * parts[1]

    def _bound(self, name: str, span: Span) -> Any:
        if name not in self.bindings:
            hint = (
                f"After the matrices, add `{name}=0.5` or `{name}=learned(real)`. "
                f"Or give it from Python, with `compile(bind={{'{name}': ...}})`."
            )
            raise AlgebraError(f"`{span.text}` has no value as a number here", span, hint)
        if (number := self._number(bound := self.bindings[name])) is not None:
            return number
        if (array := as_array(bound)) is None:
            message = f"`{name}` is bound to a {type(bound).__name__}, not to a number or a matrix"
            raise AlgebraError(message, span)
        return self._nested(array.tolist())

    def _number(self, value: Any) -> Any:
        """None if `value` is no number."""
        return None if (number := as_number(value)) is None else self.numbers.of(number)

    def _nested(self, value: Any) -> Any:
        is_list = isinstance(value, list)
        return tuple(map(self._nested, value)) if is_list else self.numbers.of(value)


def read_array(expression: Expression, bindings: Mapping[str, Any]) -> Any:
    return Literals(bindings).array(expression)


def as_number(value: Any) -> complex | None:
    """A number of Python, NumPy, torch or sympy as a float or a complex; None for anything else."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, numbers.Number) or getattr(value, "is_number", False) is True:
        number = complex(value)
        return number if number.imag else number.real
    return None


def as_array(value: Any) -> np.ndarray | None:
    """Nested lists, an array or a tensor as an array of numbers; None for anything else."""
    try:
        array = np.array(value.tolist() if hasattr(value, "detach") else value)
    except (ValueError, TypeError, RuntimeError):
        return None
    return array if array.dtype.kind in "biufc" else None


def declares_scalar(expression: Expression) -> TypeGuard[Call]:
    return isinstance(expression, Call) and expression.name == "learned"
