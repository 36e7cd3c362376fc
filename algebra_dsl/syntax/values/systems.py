"""The kinds of number that the evaluator computes with: exact ones, or floats."""

from __future__ import annotations

import cmath
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from algebra_dsl.limits import MAX_DIGITS, MAX_EXACT_SIZE, MAX_MATRIX_SIZE
from algebra_dsl.theory import numbers
from algebra_dsl.theory.arithmetic import power_by_squaring
from algebra_dsl.theory.numbers import IMAGINARY, InexactError, Irrational, Number, simplest

_LARGEST = 10**MAX_DIGITS
_EXACT_FUNCTIONS: dict[str, Callable[[Number], Number]] = {
    "sqrt": numbers.sqrt,
    "cos": numbers.cos,
    "sin": numbers.sin,
    "cosh": lambda x: numbers.cos(IMAGINARY * x),
    "sinh": lambda x: numbers.sin(IMAGINARY * x) * -IMAGINARY,
    "exp": numbers.exp,
}
ELEMENTARY_FUNCTIONS = tuple(_EXACT_FUNCTIONS)


class TooManyDigits(ArithmeticError):
    pass


class WrittenDecimal(Fraction):
    """A fraction that was written with a decimal point, and so may have been rounded."""


class NumberSystem(ABC):
    """Its numbers mix with ints under `+`, `-` and `*`. A failure is an ArithmeticError."""

    pi: Any
    imaginary: Any
    most_rows = MAX_EXACT_SIZE
    largest_exponent = 1_000
    """Of a matrix, or of any other power that is multiplied out."""

    @abstractmethod
    def decimal(self, text: str) -> Any:
        """A number that is written with more than digits."""

    @abstractmethod
    def function(self, name: str, argument: Any) -> Any: ...

    @abstractmethod
    def quotient(self, dividend: Any, divisor: Any) -> Any: ...

    @abstractmethod
    def power(self, base: Any, exponent: Any) -> Any: ...

    @abstractmethod
    def inverse(self, matrix: Any) -> Any:
        """Of a list of rows."""

    def bounded(self, number: Any) -> Any:
        """`number` in its simplest form, unless it is too large to go on with."""
        return number


class ExactNumbers(NumberSystem):
    pi, imaginary = numbers.PI, IMAGINARY

    def decimal(self, text: str) -> Number:
        digits, _, exponent = text.lower().partition("e")
        if len(digits) > MAX_DIGITS or len(exponent) > 3:
            raise TooManyDigits
        # The noise in a float that should be 0, such as 6.123233995736766e-17, has more places.
        if (number := Fraction(text)).denominator >= _LARGEST and len(digits) > 10:
            number = round(number, MAX_DIGITS - 6)
        exact = self.bounded(number)
        return WrittenDecimal(exact) if isinstance(exact, Fraction) else exact

    def function(self, name: str, argument: Number) -> Number:
        return _EXACT_FUNCTIONS[name](argument)

    def quotient(self, dividend: Number, divisor: Number) -> Number:
        if isinstance(divisor, Irrational):
            return dividend * numbers.reciprocal(divisor)
        return dividend * Fraction(1, divisor)

    def power(self, base: Number, exponent: Number) -> Number:
        if isinstance(exponent, Fraction) and exponent.denominator == 2:
            base, exponent = numbers.sqrt(base), exponent.numerator
        if not isinstance(exponent, int):
            raise InexactError("an exponent is a whole number, or half of one")
        if not isinstance(base, Irrational):
            if abs(exponent) > 4 * MAX_DIGITS and base not in (-1, 0, 1):
                raise TooManyDigits
            return Fraction(base) ** exponent
        if abs(exponent) > self.largest_exponent:
            raise InexactError(f"this exponent is past the limit of {self.largest_exponent:,}")
        factor = base if exponent > 0 else numbers.reciprocal(base)
        return power_by_squaring(factor, abs(exponent), 1, lambda x, y: self.bounded(x * y))

    def inverse(self, matrix: Any) -> Any:
        from algebra_dsl.concrete.groups import inverse_matrix  # It waits for NumPy.

        return inverse_matrix(matrix)

    def bounded(self, number: Number) -> Number:
        if isinstance(number, Irrational):
            for _, scale in number.short:
                self.bounded(scale)
            return number
        if abs(number.numerator) >= _LARGEST or number.denominator >= _LARGEST:
            raise TooManyDigits
        return simplest(number)


class FloatNumbers(NumberSystem):
    """Real as long as they can be, and else complex."""

    pi, imaginary = math.pi, 1j
    most_rows = MAX_MATRIX_SIZE

    def of(self, number: complex) -> Any:
        """A number of Python's, in this system."""
        return number if isinstance(number, complex) else float(number)

    def decimal(self, text: str) -> Any:
        return self.of(float(text))

    def function(self, name: str, argument: Any) -> Any:
        if not cmath.isfinite(argument):
            raise OverflowError
        if isinstance(argument, complex) or (name == "sqrt" and argument < 0):
            return getattr(cmath, name)(argument + 0j)  # The sum clears a negative zero.
        return getattr(math, name)(argument)

    def quotient(self, dividend: Any, divisor: Any) -> Any:
        return self.of(dividend) / divisor

    def power(self, base: Any, exponent: Any) -> Any:
        return self.of(base) ** exponent

    def inverse(self, matrix: Any) -> Any:
        import numpy as np

        try:
            return np.linalg.inv(matrix).tolist()
        except np.linalg.LinAlgError:
            raise ZeroDivisionError from None


EXACT, FLOATS = ExactNumbers(), FloatNumbers()
