"""A Lie group given by its matrices: their brackets are computed, and stated ones verified.

Brackets are exact where their coefficients are fractions. With long decimals as entries, or with
irrational coefficients, they are rounded, and hold to EXACT_RESIDUAL like any fixed matrices' laws.
"""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import combinations

import numpy as np

from algebra_dsl.concrete.lie import (
    RationalSpan,
    bracket,
    bracket_error,
    combination,
    in_real_span,
    real_matrices,
    rounded_bracket,
    sparse,
)
from algebra_dsl.syntax.expand.realisations import GivenValues
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.brackets import Vector, bracket_equation, bracket_table
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.names import unused_name
from algebra_dsl.theory.numbers import Irrational, is_long_decimal
from algebra_dsl.theory.printing import format_equation
from algebra_dsl.theory.realisations import Matrices

_NEARLY_CLOSED = 0.01


class _Generators:
    """The matrices of a Lie algebra, exactly and as floats. They are counted from 1."""

    def __init__(self, given: Matrices, at: Node, scope: Scope) -> None:
        self._at, self._scope = at, scope
        floats = real_matrices([*given.generators, *given.discrete], given.size)
        self.basis, self.discrete = np.split(floats, [len(given.generators)])
        self._exact = list(map(sparse, given.generators))
        entries = [entry for matrix in self._exact for entry in matrix.values()]
        self.rounded = any(map(is_long_decimal, entries))
        self.rational = not self.rounded and not any(isinstance(x, Irrational) for x in entries)
        self._span = RationalSpan()

    def first_dependent(self) -> int | None:
        """This comes before `bracket`."""
        for k, matrix in enumerate(self._exact):
            if not (self.rounded or self._span.add(matrix)) or (
                not self.rational and in_real_span(self.basis[:k], self.basis[k, None])
            ):
                return k + 1
        return None

    def bracket(self, i: int, j: int) -> tuple[Vector, float]:
        """Its coefficients, and their error."""
        if not self.rounded:
            value = bracket(self._exact[i - 1], self._exact[j - 1], self._spend)
            self._spend(len(value) * len(self._exact) // 8)
            if (coefficients := self._span.coefficients(value)) is not None:
                return coefficients, 0
        self._spend(50 + 20 * len(self._exact))
        coefficients = rounded_bracket(self.basis, self._dual, i, j)
        error = bracket_error(self.basis, i, j, coefficients)
        return coefficients, np.inf if self.rational else error

    def keeps(self, i: int, j: int, stated: dict[int, Fraction]) -> bool:
        if not self.rounded:
            value = bracket(self._exact[i - 1], self._exact[j - 1], self._spend)
            if value == combination((scale, self._exact[k - 1]) for k, scale in stated.items()):
                return True
        self._spend(30 + 5 * len(stated))
        return not self.rational and bracket_error(self.basis, i, j, stated) <= EXACT_RESIDUAL

    @cached_property
    def _dual(self) -> np.ndarray:
        rows = self.basis.reshape(len(self.basis), -1)
        sizes = np.abs(rows).max(axis=1)
        return np.linalg.pinv(rows / sizes[:, None]) / sizes

    def _spend(self, steps: int) -> None:
        self._scope.spend(steps, self._at)


def with_brackets(theory: Theory, values: GivenValues, at: Node) -> Theory:
    """With the law `brackets` for those that are neither zero nor stated."""
    given, scope, names = theory.given_by, values.scope, theory.generators
    assert isinstance(given, Matrices)
    generators = _Generators(given, at, scope)
    if k := generators.first_dependent():
        is_zero = not generators.basis[k - 1].any()
        fault = "zero" if is_zero else "a combination of the generators before it"
        hint = "The generators of a Lie algebra are linearly independent. Leave it out."
        raise scope.error(f"`{names[k - 1]}` is {fault}", values.places.get(names[k - 1], at), hint)
    stated, equations = bracket_table(theory), []
    for (i, x), (j, y) in combinations(enumerate(names, 1), 2):
        if (i, j) in stated:
            continue
        coefficients, error = generators.bracket(i, j)
        if error > EXACT_RESIDUAL:
            raise scope.error(
                f"the matrices are not closed under the bracket: [{x}, {y}] is no combination "
                "of them",
                values.places.get(y, at),
                f"It is off by {error:.1g}, and must hold to {EXACT_RESIDUAL:g}. Give more digits."
                if error < _NEARLY_CLOSED
                else f"Add the matrix {x} {y} - {y} {x} as a generator.",
            )
        if coefficients:
            equations.append(bracket_equation(i, j, coefficients))
    for matrix, (_, node) in zip(generators.discrete, values.discrete, strict=True):
        _require_normalising(matrix, generators.basis, node or at, scope)
    if not equations:
        return theory
    name = unused_name("brackets", [law.name for law in theory.laws])
    return replace(theory, laws=(*theory.laws, Law(name, tuple(equations), span=theory.span)))


def _require_normalising(matrix: np.ndarray, basis: np.ndarray, at: Node, scope: Scope) -> None:
    if np.linalg.matrix_rank(matrix) < len(matrix):
        raise scope.error("this matrix is singular: it has no inverse", at)
    if not in_real_span(basis, matrix @ basis @ np.linalg.inv(matrix)):
        raise scope.error(
            "this matrix D does not keep the Lie algebra: some D X D^-1 lies outside it",
            at,
            "Add the missing generators, or check the entries of D.",
        )


def broken_bracket(theory: Theory, given: Matrices, at: Node, scope: Scope) -> str | None:
    """The first bracket of `theory` that the matrices miss. Those left out are zero."""
    generators, table = _Generators(given, at, scope), bracket_table(theory)
    for i, j in combinations(range(1, len(given.generators) + 1), 2):
        if not generators.keeps(i, j, stated := table.get((i, j), {})):
            return format_equation(bracket_equation(i, j, stated), theory)[:80]
    return None
