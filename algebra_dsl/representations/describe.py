"""Say what given or learned matrices are: their residual, kernel and irreducible pieces."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from algebra_dsl.budget import OutOfBudget
from algebra_dsl.representations.blocks import equilibrated
from algebra_dsl.representations.evaluation import Floats, residual
from algebra_dsl.representations.facts import TheoryFacts
from algebra_dsl.representations.faithfulness import decide_faithfulness
from algebra_dsl.representations.finite.components import components_of
from algebra_dsl.representations.given import read_generators
from algebra_dsl.representations.lie.result import LieRepresentation
from algebra_dsl.representations.lie.search import project_brackets
from algebra_dsl.representations.projection import project
from algebra_dsl.representations.result import Faithfulness, Representation
from algebra_dsl.representations.rings.find import describe_ring
from algebra_dsl.representations.verification import BrokenLaw, is_representation, require_laws
from algebra_dsl.symbolic import Budget
from algebra_dsl.theory import Theory
from algebra_dsl.theory.laws import EXACT_RESIDUAL

_NEARBY = 0.15
"""How far matrices may be, relative to their norm, from the exact ones described for them."""
_LARGEST_PROJECTED = 64


def describe_representation(
    theory: Theory, matrices: Any, budget: Budget | None = None
) -> Representation:
    """Verify matrices of your own, and find whether they are faithful and what their pieces are.

    Matrices that nearly satisfy the relations are described by the exact ones nearest to them.

    Args:
        theory: a group or monoid.
        matrices: one for each generator: an array `[generators, dim, dim]`, a list, or a mapping
            by name.
        budget: the time and memory for proofs. By default it is that of `find_representation`.

    >>> parity = describe_representation(ad.theory("Sym(3)"), [[[-1]], [[-1]]])
    >>> parity.faithful, parity.kernel_order
    (False, 3)
    """
    if theory.kind == "ring":
        return describe_ring(theory, read_generators(theory, matrices), budget)
    if theory.kind == "lie":
        return _describe_lie(theory, read_generators(theory, matrices))
    facts = TheoryFacts(theory, budget=budget)
    exact = generators = read_generators(theory, matrices)
    if (
        residual(theory, generators) > EXACT_RESIDUAL / 100
        and generators.shape[-1] <= _LARGEST_PROJECTED
    ):
        exact, _ = project(theory, generators, seconds=facts.seconds_left / 4)
    exact = _if_nearby(exact, generators)
    try:
        require_laws(theory, exact)
        if not is_representation(facts, exact):
            verdict = Faithfulness("unknown", "the laws are not known to define the group")
            return Representation(theory, [generators], "given", verdict, doubtful=True)
        verdict = decide_faithfulness(facts, exact)
    except BrokenLaw as error:
        verdict = Faithfulness("unknown", error.message)
        return Representation(theory, [generators], "given", verdict, doubtful=not theory.presented)
    except OutOfBudget:
        verdict = Faithfulness("unknown", "the budget ran out", radius=0)
    method = "given" if residual(theory, generators) <= EXACT_RESIDUAL else _via(exact, generators)
    described = with_pieces(facts, Representation(theory, [exact], method, verdict))
    return replace(described, blocks=[generators])


def _describe_lie(theory: Theory, generators: Floats) -> Representation:
    given = LieRepresentation.of(theory, generators, "given")
    if given.residual <= EXACT_RESIDUAL:
        return given
    exact = _if_nearby(project_brackets(theory, generators)[0], generators)
    try:
        require_laws(theory, exact)
    except BrokenLaw as error:
        return replace(given, verdict=Faithfulness("unknown", error.message))
    return replace(
        LieRepresentation.of(theory, exact, _via(exact, generators)), blocks=[generators]
    )


def _if_nearby(exact: Floats, generators: Floats) -> Floats:
    is_near = np.linalg.norm(exact - generators) <= _NEARBY * np.linalg.norm(generators)
    return exact if is_near else generators


def _via(exact: Floats, generators: Floats) -> str:
    return f"given; described by exact matrices within {np.abs(exact - generators).max():.1g}"


def with_pieces(facts: TheoryFacts, found: Representation) -> Representation:
    """`found` with its irreducible pieces, if the group is finite."""
    if not facts.is_finite_group:
        return found
    verdict = replace(found.verdict, kernel_order=1) if found.faithful is True else found.verdict
    components = components_of(equilibrated(found.matrices))
    pieces = sorted((each.piece for each in components or ()), reverse=True)
    return replace(found, verdict=verdict, pieces=tuple(pieces) or None)
