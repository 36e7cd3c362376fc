"""Laws: named equations, and named statements that are more than equations.

A `HornLaw` has no `equations`, and a `Comparison` has no `lhs` or `rhs`. So code that was written
for equations cannot take an inequality or a guarded law for one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from algebra_dsl.errors import Span
from algebra_dsl.theory.signature import Parameter
from algebra_dsl.theory.terms import Generator, Term, subterms, transformed

EXACT_RESIDUAL = 1e-10
"""The largest residual, in float64, at which fixed matrices keep a law exactly."""

Sign = Literal["=", "<=", "<", "!="]


@dataclass(frozen=True)
class Equation:
    lhs: Term
    rhs: Term


@dataclass(frozen=True)
class Comparison:
    """It holds in every coordinate, but `!=` in any. `a >= b` is kept as `b <= a`."""

    left: Term
    sign: Sign
    right: Term

    @property
    def is_order(self) -> bool:
        return self.sign in ("<=", "<")


@dataclass(frozen=True)
class Clause:
    """Wherever all premises hold, so do the conclusions, whose signs are `=` and `<=`."""

    conclusions: tuple[Comparison, ...]
    premises: tuple[Comparison, ...] = ()

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        return (*self.conclusions, *self.premises)


class _HasTerms:
    def terms(self) -> Iterator[Term]:
        raise NotImplementedError

    def subterms(self) -> Iterator[Term]:
        return (part for side in self.terms() for part in subterms(side))

    def with_terms(self, change: Callable[[Term], Term]) -> Self:
        raise NotImplementedError

    def renumbered(self, numbers: Sequence[int]) -> Self:
        """With generator `numbers[k - 1]` in place of generator k."""

        def moved(term: Term) -> Term:
            return Generator(numbers[term.index - 1]) if isinstance(term, Generator) else term

        return self.with_terms(lambda term: transformed(term, moved))


@dataclass(frozen=True)
class Law(_HasTerms):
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

    @property
    def size(self) -> int:
        return len(self.equations)

    def terms(self) -> Iterator[Term]:
        return (side for each in self.equations for side in (each.lhs, each.rhs))

    def with_terms(self, change: Callable[[Term], Term]) -> Self:
        equations = (Equation(change(each.lhs), change(each.rhs)) for each in self.equations)
        return replace(self, equations=tuple(equations))


@dataclass(frozen=True)
class HornLaw(_HasTerms):
    """A `law` line with `when`, `<=` or `>=`. A `for` clause may give it several clauses."""

    name: str
    clauses: tuple[Clause, ...]
    variables: tuple[Parameter, ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)

    @property
    def size(self) -> int:
        return len(self.comparisons)

    @property
    def comparisons(self) -> list[Comparison]:
        return [each for clause in self.clauses for each in clause.comparisons]

    def terms(self) -> Iterator[Term]:
        return (side for each in self.comparisons for side in (each.left, each.right))

    def with_terms(self, change: Callable[[Term], Term]) -> Self:
        def changed(comparisons: Sequence[Comparison]) -> tuple[Comparison, ...]:
            return tuple(Comparison(change(x.left), x.sign, change(x.right)) for x in comparisons)

        clauses = (Clause(changed(x.conclusions), changed(x.premises)) for x in self.clauses)
        return replace(self, clauses=tuple(clauses))


AnyLaw = Law | HornLaw
