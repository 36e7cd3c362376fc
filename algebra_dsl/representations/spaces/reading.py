"""Read a space, such as `5*scalar + vector*vector`, from a text or from a model block."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial, reduce
from math import prod
from operator import add, mul
from typing import Any

from algebra_dsl.errors import AlgebraError, Span, listing, pointing_at, suggest
from algebra_dsl.representations.spaces.irreps import irreps_as_text, read_irreps
from algebra_dsl.representations.spaces.named import NamedSpaces
from algebra_dsl.representations.spaces.space import Space, scalars
from algebra_dsl.syntax import parse_expression, parse_theory
from algebra_dsl.theory import Theory
from algebra_dsl.theory.models import Arithmetic, Call, Constant, Expression, Name

LARGEST_SPACE = 2**22
MOST_FACTORS = 12

_EXAMPLE = "A space is written like `5*scalar + 2*vector + vector*vector` or `2x0e + 1x1o`."


def named_spaces(theory: Theory | str, given: Mapping[str, Any] | None = None) -> NamedSpaces:
    """The names of `theory`, and those `given`: each a space's text, or its matrices."""
    if not isinstance(theory, Theory):
        theory = parse_theory(theory)
    names = NamedSpaces(theory)
    for name, value in (given or {}).items():
        names.define(name, partial(_given, value, names))
    return names


def read_space(source: str | Expression, names: NamedSpaces) -> Space:
    """The space that a text, an expression or an `Irreps` of e3nn describes."""
    if isinstance(source, Constant) and isinstance(source.value, str):
        return _read_quoted(source.value, source.span, names)
    if not isinstance(source, Expression):
        source = irreps_as_text(source)
    if not isinstance(source, str | Expression):
        raise AlgebraError(f"a space is a text, not {type(source).__name__}", hint=_EXAMPLE)
    try:
        expression = parse_expression(source) if isinstance(source, str) else source
    except AlgebraError as error:
        raise AlgebraError(error.message, error.span, error.hint or _EXAMPLE) from None
    space = _read(expression, names)
    if not space.size:
        raise AlgebraError("this space has no coordinates", expression.span, _EXAMPLE)
    return space.named(" ".join((source if isinstance(source, str) else source.span.text).split()))


def layout_of(source: Expression, names: NamedSpaces) -> str:
    """Which columns hold what, in words."""
    if isinstance(source, Constant) and isinstance(source.value, str):
        source = parse_expression(source.value)
    parts, end = [], 0
    for summand in _chain(source, "+"):
        if size := _read(summand, names).size:
            first = _chain(summand, "*")[0]
            each = size // _count(first) if isinstance(first, Constant) else size
            columns = f"columns {end + 1}-{end + size}" if size > 1 else f"column {end + 1}"
            detail = f" ({each} numbers each)" if 1 < each < size else ""
            parts.append(f"`{' '.join(summand.span.text.split())}` in {columns}{detail}")
            end += size
    return listing(parts)


def _given(value: Any, names: NamedSpaces) -> Any:
    value = irreps_as_text(value)
    return read_space(value, names) if isinstance(value, str) else value


def _read_quoted(text: str, span: Span, names: NamedSpaces) -> Space:
    """An error points into the file that holds the text."""
    try:
        return read_space(text, names)
    except AlgebraError as error:
        inner = error.span
        if inner and inner.source.text != text:
            raise
        if inner and span.text[1:-1] == text:
            span = Span(span.source, span.start + 1 + inner.start, span.start + 1 + inner.end)
        raise type(error)(error.message, span, error.hint) from None


def _read(expression: Expression, names: NamedSpaces) -> Space:
    match expression:
        case Name(text, span, None) if text[0].isdigit():
            with pointing_at(span):
                copies, irrep = read_irreps(text)
                _require_room(copies * (2 * irrep.degree + 1), span)
                return scalars(copies) * names.harmonics(irrep)
        case Name(text, span, None):
            with pointing_at(span):
                space = names.get(text)
            if space is None:
                hint = f"{suggest(text, names.names)} Other names are given by keyword."
                raise AlgebraError(f"there is no space `{span.text}`", span, hint)
            return space
        case Call("dual", (inner,), ()):
            return names.dual(_read(inner, names))
        case Arithmetic("+", (_, _)):
            summands = [_read(each, names) for each in _chain(expression, "+")]
            _require_room(sum(each.size for each in summands), expression.span)
            return reduce(add, summands)
        case Arithmetic("*", (_, _)):
            return _product(_chain(expression, "*"), expression.span, names)
        case Arithmetic("^", (base, exponent)):
            factors = [base] * min(_count(exponent), MOST_FACTORS + 1)
            return _product(factors, expression.span, names) if factors else scalars(1)
        case Constant(int() as count) if count > 0:
            hint = f"For {count} numbers that stay put, write `{count}*scalar`."
            raise AlgebraError("a number alone is not a space", expression.span, hint)
    raise AlgebraError(f"`{expression.span.text}` is not a space", expression.span, _EXAMPLE)


def _product(factors: list[Expression], span: Span, names: NamedSpaces) -> Space:
    """A number counts copies of what follows it, and at the end, of all that went before."""
    if all(isinstance(factor, Constant) for factor in factors):
        raise AlgebraError("a number alone is not a space", span, _EXAMPLE)
    while isinstance(factors[-1], Constant):
        factors = [factors[-1], *factors[:-1]]
    parts = [_count(each) if isinstance(each, Constant) else _read(each, names) for each in factors]
    _require_room(
        prod(max(each if isinstance(each, int) else each.size, 1) for each in parts), span
    )
    spaces = [scalars(each) if isinstance(each, int) else each for each in parts]
    if sum(max(map(len, space.terms), default=0) for space in spaces) > MOST_FACTORS:
        raise AlgebraError(f"a tensor product has at most {MOST_FACTORS} factors", span)
    return reduce(mul, spaces)


def _chain(expression: Expression, symbol: str) -> list[Expression]:
    """The operands of `a + b + c`."""
    later: list[Expression] = []
    while isinstance(expression, Arithmetic) and expression.symbol == symbol:
        expression, last = expression.operands
        later.append(last)
    return [expression, *reversed(later)]


def _count(expression: Expression) -> int:
    count = expression.value if isinstance(expression, Constant) else None
    if isinstance(count, bool) or not isinstance(count, int) or count < 0:
        raise AlgebraError("a count must be a whole number from 0", expression.span, _EXAMPLE)
    return count


def _require_room(size: int, span: Span) -> None:
    if size > LARGEST_SPACE:
        message = f"this space has {size:,} coordinates, and the limit is {LARGEST_SPACE:,}"
        raise AlgebraError(message, span, "Use fewer copies, or a smaller tensor product.")
