"""To and from sympy's finitely presented groups and permutation groups."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING

from algebra_dsl.errors import AlgebraError
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.syntax import parse_theory
from algebra_dsl.syntax.arrays import permutation_group
from algebra_dsl.theory import Equation, Generator, Law, Power, Product, Term, Theory
from algebra_dsl.theory.realisations import Permutations

if TYPE_CHECKING:
    from sympy.combinatorics import PermutationGroup
    from sympy.combinatorics.fp_groups import FpGroup


def to_sympy(theory: Theory) -> FpGroup | PermutationGroup:
    """The same group in sympy, with the same generators in the same order.

    Args:
        theory: a group. One that is given by permutations becomes a `PermutationGroup`, on points
            counted from 0. Any other becomes an `FpGroup`, for which its laws must define it.

    >>> to_sympy(ad.theory("Alt(5)")).order()
    60
    """
    from sympy import Symbol
    from sympy.combinatorics import Permutation, PermutationGroup
    from sympy.combinatorics.fp_groups import FpGroup
    from sympy.combinatorics.free_groups import free_group

    if isinstance(given := theory.given_by, Permutations):
        images = given.generators or [range(given.degree)]
        return PermutationGroup([Permutation(list(each)) for each in images], dups=False)
    relators = Presentation.of_group(theory, "sympy's FpGroup").relators
    free, *generators = free_group([Symbol(name) for name in theory.generators])
    letters = {sign * k: g**sign for k, g in enumerate(generators, 1) for sign in (1, -1)}
    words = [prod((letters[k] for k in word), start=free.identity) for word in relators]
    return FpGroup(free, words)


def from_sympy(group: FpGroup | PermutationGroup, name: str = "G") -> Theory:
    """The theory of one of sympy's groups. Its laws are r1, r2, ...

    Args:
        group: an `FpGroup`, a `FreeGroup`, or a `PermutationGroup`, whose generators are then
            named a, b, c, ...
        name: what messages call the group.

    >>> from sympy.combinatorics.named_groups import DihedralGroup
    >>> ad.Engine(from_sympy(DihedralGroup(4))).order()
    8
    """
    from sympy.combinatorics import PermutationGroup
    from sympy.combinatorics.fp_groups import FpGroup
    from sympy.combinatorics.free_groups import FreeGroup

    if isinstance(group, PermutationGroup):
        return replace(permutation_group(group.generators, group.degree), name=name)
    if not isinstance(group, FpGroup | FreeGroup):
        kind = type(group).__name__
        raise AlgebraError(f"expected sympy's FpGroup, FreeGroup or PermutationGroup, not {kind}")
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
