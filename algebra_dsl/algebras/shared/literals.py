"""Numbers, lists and matrices written out in a model block."""

from __future__ import annotations

import cmath
import math
import numbers
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.theory.models import Arithmetic, Call, Constant, Expression, Items, Name

_OPERATORS: dict[tuple[str, int], Callable[..., Any]] = {
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): operator.mul,
    ("/", 2): operator.truediv,
    ("^", 2): operator.pow,
    ("-", 1): operator.neg,
}
_FUNCTIONS = ("sqrt", "cos", "sin", "exp")
_CONSTANTS = {"pi": math.pi, "π": math.pi, "I": 1j}


class Literals:
    """Reads entries as floats, real or complex. A name in `bindings` wins over `pi` and `I`."""

    def __init__(self, bindings: Mapping[str, Any]) -> None:
        self.bindings = bindings

    def array(self, expression: Expression) -> Any:
        """Nested lists of numbers, the images of a `permutation([...])`, or a bound object."""
        match expression:
            case Items(values):
                return [self.array(value) for value in values]
            case Name(text, _, None) if text in self.bindings:
                bound = self.bindings[text]
                return bound if as_number(bound) is None else self.number(expression)
            case Call("permutation", positional):
                listed = len(positional) > 1 and not expression.keywords
                images = Items(positional, expression.span) if listed else None
                return _read_images(images or Arguments(expression, "images").expression("images"))
        return self.number(expression)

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

    def number(self, expression: Expression) -> Any:
        try:
            match expression:
                case Constant(int() | float() as value) if not isinstance(value, bool):
                    return self.constant(value)
                case Name():
                    return self.named(expression)
                case Call("learned") if unnamed(expression) in self.bindings:
                    return self.named(Name(unnamed(expression), expression.span))
                case Arithmetic(symbol, operands) if (symbol, len(operands)) in _OPERATORS:
                    return _OPERATORS[symbol, len(operands)](*map(self.number, operands))
                case Call(name, _, _, span):
                    if name not in _FUNCTIONS:
                        hint = suggest(name, [*_FUNCTIONS, "permutation"])
                        raise AlgebraError(f"there is no function `{name}` for entries", span, hint)
                    argument = Arguments(expression, "x").expression("x")
                    return self.function(name, self.number(argument))
        except AlgebraError:
            raise
        except (ArithmeticError, ValueError):
            raise AlgebraError(
                "this is not a finite real number, nor a complex one", expression.span
            ) from None
        raise AlgebraError("expected a number, such as `-1` or `sqrt(3)/2`", expression.span)

    def constant(self, value: complex) -> Any:
        return value if isinstance(value, complex) else float(value)

    def function(self, name: str, argument: Any) -> Any:
        if isinstance(argument, complex) or (name == "sqrt" and argument < 0):
            return getattr(cmath, name)(argument + 0j)  # The sum clears a negative zero.
        return getattr(math, name)(argument)

    def named(self, name: Name) -> Any:
        text, span = name.text, name.span
        if name.member is None and text in self.bindings:
            if (value := as_number(self.bindings[text])) is not None:
                return self.constant(value)
            if text not in _CONSTANTS or text == "I":
                bound = self.bindings[text]
                shape = f" of shape {list(bound.shape)}" if hasattr(bound, "shape") else ""
                message = f"`{text}` is bound to a {type(bound).__name__}{shape}, not to a number"
                raise AlgebraError(message, span, "An entry of a matrix is one number.")
        if name.member is None and text in _CONSTANTS:
            return _CONSTANTS[text]
        raise AlgebraError(
            f"`{span.text}` has no value as a number here",
            span,
            f"After the matrices, add `{text}=0.5` or `{text}=learned(real)`. "
            f"Or give it from Python, with `compile(bind={{'{text}': ...}})`.",
        )


def read_array(expression: Expression, bindings: Mapping[str, Any]) -> Any:
    return Literals(bindings).array(expression)


def unnamed(call: Call) -> str:
    """The name of a `learned(...)` that stands as an entry itself: where it stands."""
    return f"learned@{call.span.start}"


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


def parts_of(expression: Expression) -> Iterator[Expression]:
    """`expression` and everything inside it."""
    yield expression
    inner: tuple[Expression, ...] = ()
    match expression:
        case Items(values) | Arithmetic(_, values):
            inner = values
        case Call(_, positional, keywords):
            inner = (*positional, *(keyword.value for keyword in keywords))
    for part in inner:
        yield from parts_of(part)


def _read_images(images: Expression) -> list[float]:
    read = list(map(Literals({}).number, images.values)) if isinstance(images, Items) else []
    first = 0 if 0 in read else 1
    if not read or set(read) != set(range(first, first + len(read))):
        raise AlgebraError(
            "a permutation lists the image of every point, each once",
            images.span,
            "The cycle (1 2 3) on four points is `permutation([2, 3, 1, 4])`.",
        )
    return read
