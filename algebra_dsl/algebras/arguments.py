"""Read the arguments of a call in a model block, with errors that point at them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, TypeVar

from algebra_dsl.algebras.defaults import kept_default
from algebra_dsl.errors import AlgebraError, Span, suggest
from algebra_dsl.limits import MAX_WIDTH
from algebra_dsl.syntax.values.arguments import value_of
from algebra_dsl.syntax.values.evaluator import FUNCTIONS
from algebra_dsl.theory.models import Arithmetic, Call, Constant, Expression, Name, items_of

_Default = TypeVar("_Default")

REQUIRED: Any = object()


class Arguments:
    """The arguments of `call`, whose parameters are `names`, in positional order.

    Each method reads one argument, and raises an `AlgebraError` that points at a wrong one.
    A saved model keeps the defaults that it was compiled with, so you are free to change them.

    >>> call = ad.parse("model M of Sym(3) { algebra matrices(4) }").compile().spec.algebra
    >>> arguments = Arguments(call, "dim", "channels")
    >>> arguments.integer("dim"), arguments.integer("channels", 1)
    (4, 1)
    """

    def __init__(self, call: Call, *names: str) -> None:
        self.call = call
        if len(call.positional) > len(names):
            raise AlgebraError(
                f"`{call.name}` takes at most {len(names)} arguments",
                call.positional[len(names)].span,
            )
        self.given: dict[str, Expression] = dict(zip(names, call.positional, strict=False))
        for keyword in call.keywords:
            if keyword.name not in names:
                raise AlgebraError(
                    f"`{call.name}` has no argument `{keyword.name}`",
                    keyword.span,
                    suggest(keyword.name, names) if names else "It takes none.",
                )
            if keyword.name in self.given:
                raise AlgebraError(f"`{keyword.name}` is given twice", keyword.span, "Keep one.")
            self.given[keyword.name] = keyword.value

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def span(self, name: str) -> Span:
        """Where the argument stands, or the call if it is left out."""
        return self.given[name].span if name in self.given else self.call.span

    def expression(self, name: str) -> Expression:
        if name not in self.given:
            raise AlgebraError(
                f"`{self.call.name}` needs `{name}`",
                self.call.span,
                f"Write `{self.call.name}({name}=...)`.",
            )
        return self.given[name]

    def integer(
        self, name: str, default: _Default = REQUIRED, least: int = 1, most: int = MAX_WIDTH
    ) -> int | _Default:
        if self._takes_default(name, default):
            return self.default(name, default)
        return read_integer(self.expression(name), name, least, most)

    def integers(
        self, name: str, default: _Default = REQUIRED, least: int = 1, most: int = MAX_WIDTH
    ) -> tuple[int, ...] | _Default:
        """A list of whole numbers; a lone one counts as a list."""
        if self._takes_default(name, default):
            return self.default(name, default)
        items = items_of(self.expression(name))
        return tuple(read_integer(item, name, least, most) for item in items)

    def number(
        self, name: str, default: _Default = REQUIRED, least: float = 0, most: float = 1e30
    ) -> float | _Default:
        if self._takes_default(name, default):
            return self.default(name, default)
        value = self.expression(name)
        number = _constant(value)
        if isinstance(number, bool) or not isinstance(number, int | float):
            raise AlgebraError(
                f"`{name}` must be a number",
                value.span,
                _if_unknown(value) or f"Write `{name}=0.5`.",
            )
        _require_range(number, name, least, most, value.span)
        return float(number)

    def flag(self, name: str, default: _Default = REQUIRED) -> bool | _Default:
        if self._takes_default(name, default):
            return self.default(name, default)
        value = self.expression(name)
        flag = _constant(value)
        if isinstance(value, Name) and value.text.lower() in ("true", "false"):
            return value.text.lower() == "true"
        if not isinstance(flag, bool):
            raise AlgebraError(f"`{name}` must be `true` or `false`", value.span)
        return flag

    def choice(
        self, name: str, choices: Iterable[str], default: _Default = REQUIRED
    ) -> str | _Default:
        """One of `choices`, with or without quotes, in any letter case."""
        if self._takes_default(name, default):
            return self.default(name, default)
        value = self.expression(name)
        text = value.text if isinstance(value, Name) else _constant(value)
        known = list(choices)
        if not isinstance(text, str) or text.lower() not in known:
            raise AlgebraError(
                f"`{name}` cannot be `{value.span.text}`", value.span, suggest(str(text), known)
            )
        return text.lower()

    def default(self, name: str, value: _Default) -> _Default:
        """`value`, or for a saved model what it was when that model was compiled.

        The other methods do this with their `default`. Call it for any other choice of yours.
        """
        return kept_default(self.call, name, value)

    def _takes_default(self, name: str, default: object) -> bool:
        return name not in self.given and default is not REQUIRED


def read_integer(value: Expression, name: str, least: int, most: int) -> int:
    number = _constant(value)
    if isinstance(number, bool) or not isinstance(number, int):
        raise AlgebraError(f"`{name}` must be a whole number", value.span, _if_unknown(value))
    _require_range(number, name, least, most, value.span)
    return number


def as_call(expression: Expression) -> Call:
    """A lone name as a call without arguments."""
    match expression:
        case Call():
            return expression
        case Name(text, span, None):
            return Call(text, (), (), span)
    raise AlgebraError("expected a name with arguments, such as `matrices(dim=4)`", expression.span)


def _if_unknown(value: Expression) -> str | None:
    return f"No `let` or parameter is called `{value.text}`." if isinstance(value, Name) else None


def _constant(value: Expression) -> object:
    if isinstance(value, Constant):
        return value.value
    is_computed = isinstance(value, Arithmetic) or getattr(value, "name", None) in FUNCTIONS
    return value_of(value) if is_computed or getattr(value, "text", None) == "pi" else None


def _require_range(number: float, name: str, least: float, most: float, span: Span) -> None:
    if number < least or (isinstance(number, float) and math.isnan(number)):
        raise AlgebraError(f"`{name}` must be at least {least:,}", span)
    if number > most:
        raise AlgebraError(f"`{name}` is past its limit of {most:,}", span, "Use a smaller value.")
