"""Numbers, lists and matrices written out in a model block."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.theory.models import Arithmetic, Call, Constant, Expression, Items, Name

_OPERATORS: dict[tuple[str, int], Callable[..., float]] = {
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): operator.mul,
    ("/", 2): operator.truediv,
    ("^", 2): math.pow,
    ("-", 1): operator.neg,
}
_FUNCTIONS = {"sqrt": math.sqrt, "cos": math.cos, "sin": math.sin, "exp": math.exp}


def read_array(expression: Expression, bindings: Mapping[str, Any]) -> Any:
    """Nested lists of numbers, the images of a `permutation([...])`, or a bound object."""
    match expression:
        case Items(values):
            return [read_array(value, bindings) for value in values]
        case Name(text, _, None) if text in bindings:
            return bindings[text]
        case Call("permutation", positional):
            listed = len(positional) > 1 and not expression.keywords
            images = Items(positional, expression.span) if listed else None
            return _read_images(images or Arguments(expression, "images").expression("images"))
    return _read_number(expression, bindings)


def _read_images(images: Expression) -> list[float]:
    read = [_read_number(each, {}) for each in images.values] if isinstance(images, Items) else []
    first = 0 if 0 in read else 1
    if not read or sorted(read) != list(range(first, first + len(read))):
        raise AlgebraError(
            "a permutation lists the image of every point, each once",
            images.span,
            "The cycle (1 2 3) on four points is `permutation([2, 3, 1, 4])`.",
        )
    return read


def _read_number(expression: Expression, bindings: Mapping[str, Any]) -> float:
    try:
        match expression:
            case Constant(int() | float() as value) if not isinstance(value, bool):
                return float(value)
            case Name(text, _, None) if isinstance(bindings.get(text), int | float):
                return float(bindings[text])
            case Name("pi" | "π", _, None):
                return math.pi
            case Name(text, span):
                hint = f"Give it from Python, with `compile(bind={{'{text}': ...}})`."
                raise AlgebraError(f"`{span.text}` has no value as a number here", span, hint)
            case Arithmetic(symbol, operands) if (symbol, len(operands)) in _OPERATORS:
                values = [_read_number(operand, bindings) for operand in operands]
                return _OPERATORS[symbol, len(operands)](*values)
            case Call(name, _, _, span):
                if name not in _FUNCTIONS:
                    hint = suggest(name, [*_FUNCTIONS, "permutation"])
                    raise AlgebraError(f"there is no function `{name}` for entries", span, hint)
                argument = Arguments(expression, "x").expression("x")
                return _FUNCTIONS[name](_read_number(argument, bindings))
    except AlgebraError:
        raise
    except (ArithmeticError, ValueError):
        raise AlgebraError("this is not a finite real number", expression.span) from None
    raise AlgebraError("expected a number, such as `-1` or `sqrt(3)/2`", expression.span)
