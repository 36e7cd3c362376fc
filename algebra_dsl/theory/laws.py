"""Laws: named equations."""

from __future__ import annotations

from dataclasses import dataclass, field

from algebra_dsl.errors import Span
from algebra_dsl.theory.signature import Parameter
from algebra_dsl.theory.terms import Term


@dataclass(frozen=True)
class Equation:
    lhs: Term
    rhs: Term


@dataclass(frozen=True)
class Law:
    """What one `law` line says. A `for` clause or a chain `a = b = c` gives several equations.

    The sorts of the variables carry the inferred extents: any positive sizes for the names
    in them make both sides of every equation well-shaped.
    """

    name: str
    equations: tuple[Equation, ...]
    variables: tuple[Parameter, ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)
