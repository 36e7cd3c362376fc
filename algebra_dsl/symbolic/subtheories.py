"""The direct factors of a theory, as theories."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from algebra_dsl.symbolic.concrete_search import factor_parts
from algebra_dsl.symbolic.presentation import Presentation, project, renumbering
from algebra_dsl.symbolic.solvers.factors import direct_parts
from algebra_dsl.theory import Equation, Law, Theory
from algebra_dsl.theory.realisations import Factors
from algebra_dsl.theory.words import free_reduce, word_term


def direct_factors(theory: Theory) -> list[tuple[tuple[int, ...], Theory]]:
    """Laws with variables tie the generators together, and a semigroup lacks the 1 to split."""
    if isinstance(theory.given_by, Factors) and theory.factors:
        pairs = zip(factor_parts(theory.given_by), theory.factors, strict=True)
        return [(part, factor) for part, factor in pairs if part] or [((), theory)]
    presentation = Presentation.of(theory)
    is_tied = theory.identities or theory.kind == "semigroup" or not theory.presented
    parts = [] if is_tied else direct_parts(presentation)
    if len(parts) < 2:
        return [(tuple(presentation.generators), theory)]
    return [(part, _factor(theory, part, place)) for place, part in enumerate(parts, 1)]


def _factor(theory: Theory, part: tuple[int, ...], place: int) -> Theory:
    """The other factors' generators set to 1."""
    names = renumbering(part)
    equations: dict[str, list[Equation]] = defaultdict(list)
    for relation in theory.relations:
        lhs, rhs = project(relation.lhs, names), project(relation.rhs, names)
        if free_reduce(lhs) != free_reduce(rhs):
            equations[relation.law].append(Equation(word_term(lhs), word_term(rhs)))
    axioms = [law for law in theory.laws if law.variables]
    return replace(
        theory.as_presentation(),
        name=f"factor {place} of {theory.name}",
        generators=tuple(theory.generators[generator - 1] for generator in part),
        laws=(*axioms, *(Law(name, tuple(kept)) for name, kept in equations.items())),
    )
