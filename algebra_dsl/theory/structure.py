"""Recognise a semigroup, monoid or group from its laws, whatever its operations are called."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from algebra_dsl.theory.laws import Equation, Law
from algebra_dsl.theory.signature import Operation, Parameter, Sort
from algebra_dsl.theory.terms import Apply, Term, Variable, substitute, variables_of
from algebra_dsl.theory.words import WordOperations


def find_word_operations(
    operations: Sequence[Operation], laws: Sequence[Law]
) -> WordOperations | None:
    """The product, identity and inverse, if the only binary operation is stated associative."""
    binary = [operation for operation in operations if operation.arity == 2]
    if len(binary) != 1 or binary[0].result.extents:
        return None
    return _roles(binary[0].name, tuple(operations), tuple(law for law in laws if law.variables))


@lru_cache(maxsize=64)  # Nearly every theory has the prelude's axioms.
def _roles(
    product: str, operations: tuple[Operation, ...], laws: tuple[Law, ...]
) -> WordOperations | None:
    stated = {
        canonical_equation(*sides)
        for law in laws
        for equation in law.equations
        for sides in ((equation.lhs, equation.rhs), (equation.rhs, equation.lhs))
    }

    def states(lhs: Term, rhs: Term) -> bool:
        return canonical_equation(lhs, rhs) in stated

    def times(left: Term, right: Term) -> Term:
        return Apply(product, (left, right))

    a, b, c = map(Variable, "abc")
    if not states(times(times(a, b), c), times(a, times(b, c))):
        return None
    commutes = states(times(a, b), times(b, a))
    for identity in (operation.name for operation in operations if operation.arity == 0):
        one = Apply(identity)
        left, right = states(times(one, a), a), states(times(a, one), a)
        two_sided = (left and right) or (commutes and (left or right))
        for inverse in (operation.name for operation in operations if operation.arity == 1):
            undo = Apply(inverse, (a,))
            # An identity and inverses on the same side already make a group.
            if ((left or two_sided) and states(times(undo, a), one)) or (
                (right or two_sided) and states(times(a, undo), one)
            ):
                return WordOperations(product, identity, inverse)
        if two_sided:
            return WordOperations(product, identity)
    return WordOperations(product)


def associativity(operation: str, sort: Sort) -> Law:
    a, b, c = map(Variable, "abc")
    lhs = Apply(operation, (Apply(operation, (a, b)), c))
    rhs = Apply(operation, (a, Apply(operation, (b, c))))
    return Law("associativity", (Equation(lhs, rhs),), tuple(Parameter(x, sort) for x in "abc"))


def canonical_equation(lhs: Term, rhs: Term) -> Term:
    """The equation as one term, with its variables numbered in order of first use."""
    equation = Apply("=", (lhs, rhs))
    numbered = {name: Variable(str(place)) for place, name in enumerate(variables_of(equation))}
    return substitute(equation, numbered)
