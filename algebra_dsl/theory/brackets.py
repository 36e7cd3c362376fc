"""Lie algebras: structure constants, and the exact checks that make them one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from fractions import Fraction
from itertools import combinations
from typing import TYPE_CHECKING

from algebra_dsl.errors import AlgebraError
from algebra_dsl.theory.arithmetic import collected
from algebra_dsl.theory.laws import Equation, Law
from algebra_dsl.theory.printing import format_equation, format_term
from algebra_dsl.theory.signature import Operation, Parameter
from algebra_dsl.theory.terms import Apply, Combination, Generator, Term, Variable, summands_of
from algebra_dsl.theory.theory import BRACKET, ZERO_BRACKETS, Theory

if TYPE_CHECKING:
    import numpy as np

Vector = dict[int, Fraction]
"""The nonzero coefficients, by the number of the generator."""
Table = dict[tuple[int, int], Vector]


def _bracket(left: Term, right: Term) -> Term:
    return Apply(BRACKET, (left, right))


def _axioms() -> Theory:
    x, y, z = map(Variable, "xyz")
    antisymmetry = Equation(_bracket(x, y), Combination(((Fraction(-1), _bracket(y, x)),)))
    turns = ((x, y, z), (y, z, x), (z, x, y))
    cyclic = Combination(tuple((Fraction(1), _bracket(a, _bracket(b, c))) for a, b, c in turns))
    laws = (
        Law("antisymmetry", (antisymmetry,), tuple(map(Parameter, "xy"))),
        Law("jacobi", (Equation(cyclic, Combination()),), tuple(map(Parameter, "xyz"))),
    )
    return Theory("Lie", (Operation(BRACKET, tuple(map(Parameter, "xy"))),), laws, kind="lie")


LIE_AXIOMS = _axioms()


def structure_constants(theory: Theory) -> np.ndarray:
    """c with [X_i, X_j] = sum over k of c[i, j, k] X_k, counted from 0, in float64."""
    import numpy as np  # Reading a presentation does not wait for it.

    if theory.kind != "lie":
        raise AlgebraError(f"{theory.name} is not a Lie algebra")
    constants = np.zeros((len(theory.generators),) * 3)
    for (i, j), value in bracket_table(theory).items():
        for k, coefficient in value.items():
            constants[i - 1, j - 1, k - 1] = coefficient
    return constants


def completed_lie_algebra(theory: Theory, spend: Callable[[int], None]) -> Theory:
    """`theory` with a law for the brackets left out, once it is known to be a Lie algebra.

    `spend` is told of the work, and may stop it.
    """
    table = bracket_table(theory)
    if theory.given_by is None:  # Commutators of matrices obey it.
        _check_jacobi(theory, table, spend)
    zeros = tuple(
        bracket_equation(i, j, {})
        for i, j in combinations(range(1, len(theory.generators) + 1), 2)
        if (i, j) not in table
    )
    spend(4 * len(zeros))
    if not zeros:
        return replace(theory, empty_laws=(*theory.empty_laws, ZERO_BRACKETS))
    empty = tuple(name for name in theory.empty_laws if name != ZERO_BRACKETS)
    return replace(theory, laws=(*theory.laws, Law(ZERO_BRACKETS, zeros)), empty_laws=empty)


def bracket_equation(i: int, j: int, value: Vector) -> Equation:
    summands = tuple((scale, Generator(generator)) for generator, scale in value.items())
    lone = len(summands) == 1 and summands[0][0] == 1
    return Equation(
        _bracket(Generator(i), Generator(j)), summands[0][1] if lone else Combination(summands)
    )


def is_linear(term: Term) -> bool:
    """Whether `term` is a combination of generators."""
    return all(isinstance(part, Generator) for _, part in summands_of(term))


def _sum(parts: Iterable[tuple[int, Fraction]]) -> Vector:
    return dict(sorted(collected(parts).items()))


def _shown(vector: Vector, theory: Theory) -> str:
    summands = tuple((scale, Generator(generator)) for generator, scale in vector.items())
    return format_term(Combination(summands), theory)


def bracket_table(theory: Theory) -> Table:
    """The stated brackets, in both orders."""
    table: Table = {}
    written: set[tuple[int, int]] = set()
    for law in theory.equational_laws:
        for equation in () if law.variables else law.equations:
            (i, j), value = _declared(equation, law, theory)
            if (i == j and value) or table.get((i, j), value) != value:
                x, y = theory.generators[i - 1], theory.generators[j - 1]
                cause = "is declared twice" if (i, j) in written else "breaks antisymmetry"
                raise AlgebraError(
                    f"[{x}, {y}] = {_shown(value, theory)} {cause}: "
                    f"it is {_shown(table.get((i, j), {}), theory)} already",
                    law.span,
                    "State each pair once: [Y, X] is -[X, Y], and [X, X] is 0.",
                )
            written.add((i, j))
            table[i, j] = value
            table[j, i] = {generator: -scale for generator, scale in value.items()}
    return table


def _declared(equation: Equation, law: Law, theory: Theory) -> tuple[tuple[int, int], Vector]:
    for side, other in ((equation.lhs, equation.rhs), (equation.rhs, equation.lhs)):
        match summands_of(side):
            case [(scale, Apply(_, (Generator(i), Generator(j))))] if is_linear(other):
                return (i, j), _sum(
                    (part.index, coefficient / scale)
                    for coefficient, part in summands_of(other)
                    if isinstance(part, Generator)
                )
    raise AlgebraError(
        f"`{format_equation(equation, theory)[:80]}` does not give a bracket of two generators",
        law.span,
        "Each equation has the form `[X, Y] = 2 Z - 1/2 X`.",
    )


def _check_jacobi(theory: Theory, table: Table, spend: Callable[[int], None]) -> None:
    numbers = range(1, len(theory.generators) + 1)
    pairs = [pair for pair, value in table.items() if value and pair[0] < pair[1]]
    spend(4 * len(pairs) * len(numbers))
    triples = {tuple(sorted((*pair, k))) for pair in pairs for k in numbers if k not in pair}
    for i, j, k in sorted(triples):
        parts = [
            (generator, inner * outer)
            for a, b, c in ((i, j, k), (j, k, i), (k, i, j))
            for middle, inner in table.get((b, c), {}).items()
            for generator, outer in table.get((a, middle), {}).items()
        ]
        spend(4 * len(parts))
        if excess := _sum(parts):
            x, y, z = (theory.generators[number - 1] for number in (i, j, k))
            raise AlgebraError(
                f"the Jacobi identity fails for {x}, {y}, {z}: [{x}, [{y}, {z}]] + "
                f"[{y}, [{z}, {x}]] + [{z}, [{x}, {y}]] is {_shown(excess, theory)}, not 0",
                theory.span,
                "Check the signs of their brackets. Brackets that are left out are zero.",
            )
