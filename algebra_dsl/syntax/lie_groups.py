"""A Lie group given by its matrices: their brackets are computed, and stated ones verified."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

import numpy as np

from algebra_dsl.concrete.lie import (
    RationalSpan,
    bracket,
    combination,
    in_real_span,
    real_matrices,
    sparse,
)
from algebra_dsl.syntax.nodes import Node
from algebra_dsl.syntax.realisations import Values
from algebra_dsl.syntax.scope import Scope
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.brackets import bracket_equation, bracket_table
from algebra_dsl.theory.names import unused_name
from algebra_dsl.theory.numbers import Irrational
from algebra_dsl.theory.printing import format_equation
from algebra_dsl.theory.realisations import Matrices


def with_brackets(theory: Theory, values: Values, at: Node) -> Theory:
    """With the law `brackets` for those that are neither zero nor stated."""
    own, scope, names = theory.given_by, values.scope, theory.generators
    assert isinstance(own, Matrices)
    floats = real_matrices([*own.generators, *own.discrete], own.size)
    matrices, basis, span = list(map(sparse, own.generators)), floats[: len(names)], RationalSpan()
    rational = not any(isinstance(x, Irrational) for each in matrices for x in each.values())
    for k, (name, matrix) in enumerate(zip(names, matrices, strict=True)):
        if not span.add(matrix) or (k and not rational and in_real_span(basis[:k], basis[k, None])):
            fault = "a combination of the generators before it" if matrix else "zero"
            hint = "The generators of a Lie algebra are linearly independent. Leave it out."
            raise scope.error(f"`{name}` is {fault}", values.places.get(name, at), hint)
    stated, equations = bracket_table(theory), []
    for i, j in combinations(range(len(names)), 2):
        value = bracket(matrices[i], matrices[j], lambda steps: scope.spend(steps, at))
        scope.spend(len(value) * len(names) // 8, at)
        if (coefficients := span.coefficients(value)) is None:
            pair, place = f"[{names[i]}, {names[j]}]", values.places.get(names[j], at)
            if not rational and in_real_span(
                basis, (basis[i] @ basis[j] - basis[j] @ basis[i])[None]
            ):
                hint = (
                    "Rescale the generators, so that the brackets have fractions as coefficients."
                )
                raise scope.error(f"the bracket {pair} has an irrational coefficient", place, hint)
            raise scope.error(
                f"the matrices are not closed under the bracket: {pair} is no combination of them",
                place,
                f"Add the matrix {names[i]} {names[j]} - {names[j]} {names[i]} as a generator.",
            )
        if coefficients and (i + 1, j + 1) not in stated:
            equations.append(bracket_equation(i + 1, j + 1, coefficients))
    for matrix, (_, node) in zip(floats[len(names) :], values.discrete, strict=True):
        if not in_real_span(basis, matrix @ basis @ np.linalg.inv(matrix)):
            raise scope.error(
                "this matrix D does not keep the Lie algebra: some D X D^-1 lies outside it",
                node or at,
                "Add the missing generators, or check the entries of D.",
            )
    if not equations:
        return theory
    name = unused_name("brackets", [law.name for law in theory.laws])
    return replace(theory, laws=(*theory.laws, Law(name, tuple(equations), span=theory.span)))


def broken_bracket(theory: Theory, own: Matrices, at: Node, scope: Scope) -> str | None:
    """The first bracket of `theory` that the matrices miss. Those left out are zero."""
    matrices, table = list(map(sparse, own.generators)), bracket_table(theory)
    for i, j in combinations(range(1, len(matrices) + 1), 2):
        stated = table.get((i, j), {})
        value = bracket(matrices[i - 1], matrices[j - 1], lambda steps: scope.spend(steps, at))
        if value != combination((scale, matrices[k - 1]) for k, scale in stated.items()):
            return format_equation(bracket_equation(i, j, stated), theory)[:80]
    return None
