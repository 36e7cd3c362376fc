"""Laws: named equations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from algebra_dsl.errors import Span
from algebra_dsl.theory.signature import Parameter
from algebra_dsl.theory.terms import Generator, Term, children, with_children

EXACT_RESIDUAL = 1e-10
"""The largest residual, in float64, at which fixed matrices keep a law exactly."""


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
    open_chain: bool = field(default=False, compare=False, repr=False)
    """Whether it was written as a chain of words `u = v = w` in which none is the identity."""

    def with_terms(self, change: Callable[[Term], Term]) -> Law:
        equations = (Equation(change(each.lhs), change(each.rhs)) for each in self.equations)
        return replace(self, equations=tuple(equations))

    def renumbered(self, numbers: Sequence[int]) -> Law:
        """With generator `numbers[k - 1]` in place of generator k."""

        def moved(term: Term) -> Term:
            if isinstance(term, Generator):
                return Generator(numbers[term.index - 1])
            return with_children(term, [moved(part) for part in children(term)])

        return self.with_terms(moved)
