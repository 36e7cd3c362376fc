"""Prove equations between words of matrices for all values of the scalars in their entries."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import sympy

from algebra_dsl.representations.formulas.fields import RationalFunctions
from algebra_dsl.theory import Letters
from algebra_dsl.theory.numbers import Irrational
from algebra_dsl.theory.polynomials import AnyRelation, Vanishing
from algebra_dsl.theory.words import Pair


def proves(
    field: RationalFunctions, generators: Sequence[np.ndarray], equations: Iterable[AnyRelation]
) -> bool:
    """Whether the sides are the same matrix of rational functions. May raise TooLarge."""

    @cache
    def product(word: Letters) -> np.ndarray:
        if len(word) > 1:  # By halves, so that a power costs as little as repeated squaring.
            return field.product(product(word[: len(word) // 2]), product(word[len(word) // 2 :]))
        if not word:
            return field.array(np.eye(len(generators[0]), dtype=int))
        return generators[word[0] - 1] if word[0] > 0 else field.inverse(product((-word[0],)))

    def holds(equation: AnyRelation) -> bool:
        if not isinstance(equation, Vanishing):
            return field.equal(*map(product, equation))
        if any(isinstance(scale, Irrational) for _, scale in equation.terms):
            return False
        total = zero = field.array(np.zeros(generators[0].shape, dtype=int))
        for word, scale in equation.terms:
            total = total + product(word) * field.array([sympy.Rational(scale)])
        return field.equal(total, zero)

    return all(map(holds, equations))


def differ_by_distant_swaps(lhs: Letters, rhs: Letters) -> bool:
    """Whether swaps of letters two or more apart turn one side into the other.

    That is so exactly if every two neighbouring generators stand in the same order in both.
    """
    return all(
        [x for x in lhs if abs(x) in (k, k + 1)] == [x for x in rhs if abs(x) in (k, k + 1)]
        for k in set(map(abs, lhs + rhs))
    )


def on_fewest_strands(lhs: Letters, rhs: Letters) -> Pair:
    """The equation between local letters, without the strands that neither side touches."""
    used = sorted(set(map(abs, lhs + rhs)))
    places = dict.fromkeys(used[:1], 1)
    for lower, upper in pairwise(used):
        places[upper] = places[lower] + min(upper - lower, 2)
    left, right = (tuple(places[x] if x > 0 else -places[-x] for x in side) for side in (lhs, rhs))
    return left, right
