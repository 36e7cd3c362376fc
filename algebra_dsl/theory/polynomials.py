"""The terms of a ring multiplied out: linear combinations of words."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import MAX_MONOMIALS, MAX_RING_WORD
from algebra_dsl.theory.arithmetic import collected, power_by_squaring
from algebra_dsl.theory.laws import Law
from algebra_dsl.theory.numbers import InexactError, Irrational
from algebra_dsl.theory.terms import Combination, Generator, Power, Product, Term
from algebra_dsl.theory.theory import Theory
from algebra_dsl.theory.words import Letters, Pair, word_term

Polynomial = dict[Letters, Any]
"""The coefficient of each word, exact and not zero."""

_MOST_BITS = 20_000


@dataclass(frozen=True)
class Vanishing:
    """A relation of any kind, as a sum of words that is zero."""

    terms: tuple[tuple[Letters, Any], ...]


AnyRelation = Pair | Vanishing


def polynomial(term: Term, spend: Callable[[int], None] = lambda _: None) -> Polynomial:
    """`spend` is told of the work, and may stop it."""

    one: Polynomial = {(): 1}

    def times(left: Polynomial, right: Polynomial) -> Polynomial:
        pairs = len(left) * len(right)
        longest = max(map(len, left), default=0) + max(map(len, right), default=0)
        if pairs > MAX_MONOMIALS or longest > MAX_RING_WORD:
            raise AlgebraError(
                f"multiplied out, this is past the limit of {MAX_MONOMIALS:,} words "
                f"of {MAX_RING_WORD:,} letters"
            )
        spend(pairs * (4 + longest // 16))
        product = collected((u + v, a * b) for u, a in left.items() for v, b in right.items())
        if any(_bits(each) > _MOST_BITS for each in product.values()):
            raise AlgebraError("multiplied out, this has a coefficient of too many digits")
        return product

    def of(term: Term) -> Polynomial:
        match term:
            case Generator(index):
                return {(index,): 1}
            case Combination(summands):
                return collected(
                    (word, scale * each)
                    for scale, part in summands
                    for word, each in of(part).items()
                )
            case Product(factors):
                return reduce(times, map(of, factors), one)
            case Power(base, exponent) if exponent >= 0:
                return power_by_squaring(of(base), exponent, one, times)
        raise AlgebraError("this term is not a sum of words in the generators")

    try:
        return of(term)
    except InexactError as error:
        raise AlgebraError(str(error)) from None


def difference(lhs: Term, rhs: Term) -> Term:
    return Combination(((Fraction(1), lhs), (Fraction(-1), rhs)))


def law_polynomials(law: Law) -> list[Polynomial]:
    """Each is zero where its equation holds."""
    return [polynomial(difference(each.lhs, each.rhs)) for each in law.equations]


def ring_relations(theory: Theory) -> dict[str, list[Polynomial]]:
    """By law. The ring is the free algebra on its generators, divided by these."""
    laws = (law for law in theory.equational_laws if not law.variables)
    return {law.name: law_polynomials(law) for law in laws}


def vanishing_sums(law: Law) -> tuple[Vanishing, ...]:
    return tuple(Vanishing(tuple(each.items())) for each in law_polynomials(law))


def law_relations(theory: Theory, law: Law) -> tuple[AnyRelation, ...]:
    """What `law` says of the words of a ring, a group or a monoid."""
    return vanishing_sums(law) if theory.kind == "ring" else tuple(theory.word_pairs(law))


def relation_sums(theory: Theory) -> list[Vanishing]:
    """The relations of a ring, a group or a monoid."""
    if theory.kind == "ring":
        return _ring_sums(theory)
    return [Vanishing(((each.lhs, 1), (each.rhs, -1))) for each in theory.relations]


@lru_cache(maxsize=16)
def _ring_sums(theory: Theory) -> list[Vanishing]:
    relations = ring_relations(theory).values()
    return [Vanishing(tuple(each.items())) for of_law in relations for each in of_law if each]


def polynomial_term(value: Polynomial) -> Term:
    """The longest words first."""
    words = sorted(value, key=lambda word: (-len(word), word))
    scales = (
        x if isinstance(x, Irrational) else Fraction(x) for x in map(value.__getitem__, words)
    )
    return Combination(tuple(zip(scales, map(word_term, words), strict=True)))


def _bits(number: Any) -> int:
    if isinstance(number, Irrational):
        return max(_bits(scale) for _, scale in number.terms)
    return number.numerator.bit_length() + number.denominator.bit_length()
