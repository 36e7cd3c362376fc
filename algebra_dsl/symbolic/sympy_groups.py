"""To and from sympy's finitely presented groups."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING

from algebra_dsl.errors import AlgebraError
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.syntax import parse_theory
from algebra_dsl.theory import Equation, Generator, Law, Power, Product, Term, Theory

if TYPE_CHECKING:
    from sympy.combinatorics.fp_groups import FpGroup


def to_sympy(theory: Theory) -> FpGroup:
    """The same group, with the same generators in the same order."""
    from sympy import Symbol
    from sympy.combinatorics.fp_groups import FpGroup
    from sympy.combinatorics.free_groups import free_group

    relators = Presentation.of_group(theory, "sympy's FpGroup").relators
    free, *generators = free_group([Symbol(name) for name in theory.generators])
    letters = {sign * k: g**sign for k, g in enumerate(generators, 1) for sign in (1, -1)}
    words = [prod((letters[k] for k in word), start=free.identity) for word in relators]
    return FpGroup(free, words)


def from_sympy(group: FpGroup, name: str = "G") -> Theory:
    """The theory of an FpGroup or a FreeGroup. Its laws are r1, r2, ..."""
    from sympy.combinatorics.fp_groups import FpGroup
    from sympy.combinatorics.free_groups import FreeGroup

    if not isinstance(group, FpGroup | FreeGroup):
        raise AlgebraError(
            f"expected sympy's FpGroup or FreeGroup, not {type(group).__name__}",
            hint="A PermutationGroup gives one with `.presentation()`.",
        )
    symbols = [generator.array_form[0][0] for generator in group.generators]
    free = parse_theory(f"<{', '.join(map(str, symbols))} | >" if symbols else "Free(0)")
    if len(free.generators) != len(symbols):
        raise AlgebraError(f"the symbols {symbols} are not all names of single generators")
    generators = {symbol: Generator(index) for index, symbol in enumerate(symbols, 1)}

    def term(syllables: tuple[tuple[object, int], ...]) -> Term:
        factors = tuple(
            generators[symbol] if power == 1 else Power(generators[symbol], int(power))
            for symbol, power in syllables
        )
        return factors[0] if len(factors) == 1 else Product(factors)

    laws = (
        Law(f"r{place}", (Equation(term(relator.array_form), Product()),))
        for place, relator in enumerate(group.relators, 1)
    )
    return replace(free, name=name, laws=(*free.laws, *laws))
