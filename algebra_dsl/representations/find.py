"""Find matrices for a presentation: by theory where it applies, and numerically otherwise."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np

from algebra_dsl.budget import OutOfBudget
from algebra_dsl.errors import AlgebraError, require_count
from algebra_dsl.limits import MAX_MATRIX_SIZE, MAX_PARAMETERS
from algebra_dsl.representations.constructions import (
    abelian_representation,
    action_blocks,
    reflection_matrices,
)
from algebra_dsl.representations.describe import with_pieces
from algebra_dsl.representations.evaluation import Floats
from algebra_dsl.representations.facts import DEFAULT_BUDGET, TheoryFacts
from algebra_dsl.representations.finite.characters import CharacterTable
from algebra_dsl.representations.finite.faithful import from_action, from_characters
from algebra_dsl.representations.lie.find import represent_lie
from algebra_dsl.representations.natural import natural_matrices
from algebra_dsl.representations.result import (
    Faithfulness,
    NoRepresentation,
    Representation,
    proved_faithful,
    trivial_blocks,
)
from algebra_dsl.representations.rings.find import represent_ring
from algebra_dsl.representations.search import search
from algebra_dsl.symbolic import Budget
from algebra_dsl.symbolic.presentation import Presentation, embed
from algebra_dsl.symbolic.solvers.factors import is_commutative
from algebra_dsl.symbolic.solvers.identities import identities_of, with_simple_instances
from algebra_dsl.theory import Theory
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.realisations import Permutations, Realisation

_LARGEST_MINIMISED_PRODUCT = 2_000
"""Up to this order, a product gets fewer dimensions than its block sum where that is possible."""

Factor = tuple[Sequence[int], TheoryFacts]


def find_representation(
    theory: Theory, dim: int | None = None, seed: int = 0, budget: Budget | None = None
) -> Representation:
    """Real matrices that satisfy every relation to 1e-10, or every bracket of a Lie algebra.

    The result has `.matrices`, float64 `[generators, dim, dim]`, and `.faithful` says what is known
    of them. A finite group or monoid never gets matrices with a known kernel, and an infinite one
    never the trivial ones: NoRepresentation is raised instead. For a Lie group, `.discrete` holds
    its discrete generators `[m, dim, dim]`.

    Args:
        theory: a group, monoid, ring or Lie algebra with generators.
        dim: the size. By default, a theory that is given by permutations or real or complex
            matrices gets those, and any other the smallest that are found. A ring gets faithful
            ones, and for a given size irreducible ones if there are any.
        seed: the same seed gives the same matrices.
        budget: the time and memory for the search. None is 40 s and 1,500 MB.

    >>> find_representation(ad.theory("Alt(5)"), dim=3).faithful
    True
    >>> find_representation(ad.theory("Lorentz")).matrices.shape
    (6, 4, 4)
    """
    _require_size(theory, 1 if dim is None else dim)
    if theory.kind == "lie":
        return represent_lie(theory, dim, seed, budget=budget or DEFAULT_BUDGET)
    if theory.kind == "ring":
        return represent_ring(theory, dim, seed, budget or DEFAULT_BUDGET)
    facts = TheoryFacts(theory, seed, budget)
    try:
        found = _find(facts, dim)
    except OutOfBudget:
        raise _none_found(facts, dim, "the budget ran out") from None
    if not found.residual <= EXACT_RESIDUAL:
        raise _none_found(facts, dim, f"rounding leaves a residual of {found.residual:.0e}")
    return with_pieces(facts, found)


def _require_size(theory: Theory, dim: int) -> None:
    require_count("dim", dim)
    if dim > MAX_MATRIX_SIZE or len(theory.generators) * dim * dim > MAX_PARAMETERS:
        raise AlgebraError(
            f"{len(theory.generators):,} matrices of size {dim:,} are past the limit",
            hint=f"The size is at most {MAX_MATRIX_SIZE:,}, and all entries at most "
            f"{MAX_PARAMETERS:,}.",
        )


def _find(facts: TheoryFacts, dim: int | None) -> Representation:
    given = _of_given(facts.theory, dim)
    if given is not None and (len(given.blocks) == 1 or facts.size is None):
        return given
    try:
        summed = _of_product(facts, dim)
        if summed is None:
            return _of_whole(facts, dim)
    except NoRepresentation:
        if given is None:
            raise
        return given
    open_size = dim is None and not facts.theory.given_by
    if open_size and summed.faithful is True and _is_small_group(facts):
        whole = _of_whole(facts, None)
        return whole if whole.dim < summed.dim else replace(summed, minimal=whole.minimal)
    return summed


def _of_given(theory: Theory, dim: int | None) -> Representation | None:
    """What defines the group, if it fits in `dim`."""
    given, most = theory.given_by, dim or MAX_MATRIX_SIZE
    if not isinstance(given, Realisation):
        return None
    permutes = isinstance(given, Permutations)
    if isinstance(given, Permutations) and given.degree > most:
        return None
    if (natural := natural_matrices(theory)) is None or natural.size > most:
        return None
    method = f"the {'permutations' if permutes else 'matrices'} that define it"
    return proved_faithful(theory, [natural.elements], method, "they define the group", dim)


def _of_whole(facts: TheoryFacts, dim: int | None) -> Representation:
    theory = facts.theory
    if _is_abelian_group(facts):
        presentation = with_simple_instances(Presentation.of(theory), identities_of(theory))
        return abelian_representation(theory, presentation, dim)
    if facts.size == 1:
        return proved_faithful(
            theory, [], "the identity", "it has one element", dim, dim in (None, 1)
        )
    found = (
        _of_action(facts, dim)
        or _of_listed_group(facts, dim)
        or _of_reflections(facts, dim)
        or _of_large_group(facts, dim)
    )
    if found is not None:
        return found
    if not theory.presented:
        raise _none_found(facts, dim, "a numerical search needs relations that define the group")
    if theory.identities:
        law = theory.identities[0].name
        raise _none_found(facts, dim, f"a numerical search cannot keep `{law}` for all elements")
    found = search(facts, dim)
    if found is None and not facts.seconds_left:
        raise _none_found(facts, dim, "the budget ran out")
    if found is None:
        raise _none_found(facts, dim, "the numerical search found only trivial solutions")
    unproved = found.faithful is not True and facts.ball.whole
    if unproved or (facts.size is not None and found.faithful is False):
        raise _none_found(facts, dim, "every solution of the numerical search had a kernel")
    if facts.one_sided_inverse:
        reason = "no matrices can be, since an inverse on one side is one on both sides"
        return replace(found, verdict=Faithfulness(False, reason, (facts.one_sided_inverse, ())))
    return found


def _is_small_group(facts: TheoryFacts) -> bool:
    small = facts.size is not None and facts.size <= _LARGEST_MINIMISED_PRODUCT
    return small and facts.is_finite_group


def _is_abelian_group(facts: TheoryFacts) -> bool:
    theory = facts.theory
    if not theory.presented:
        return False
    if theory.kind != "group" or not theory.identities:
        return theory.kind == "group" and is_commutative(Presentation.of(theory))
    pairs = combinations(range(1, len(theory.generators) + 1), 2)
    return all(facts.equal(pair, pair[::-1]) for pair in pairs)


def _of_listed_group(facts: TheoryFacts, dim: int | None) -> Representation | None:
    if facts.elements is None or facts.action is None:
        return None
    if (table := CharacterTable.of(facts.elements, facts.rng)) is None:
        return None
    return from_characters(facts.theory, table, facts.action, dim, facts.rng)


def _of_action(facts: TheoryFacts, dim: int | None) -> Representation | None:
    """Zeros and ones, whose products never round: a monoid's, or a group's if just that size."""
    if facts.size is None or (facts.is_finite_group and dim is None):
        return None
    if (action := facts.action) is None or (degree := action.shape[1]) > (dim or MAX_MATRIX_SIZE):
        return None
    if facts.is_finite_group and degree != dim:
        return None
    method = f"an action on {degree} points"
    return proved_faithful(
        facts.theory, action_blocks(action), method, "the action is faithful", dim
    )


def _of_reflections(facts: TheoryFacts, dim: int | None) -> Representation | None:
    theory, rank = facts.theory, len(facts.theory.generators)
    fits = rank <= (dim or rank) and rank**3 <= MAX_PARAMETERS
    plain = theory.kind == "group" and theory.presented and not theory.identities
    if not (fits and plain) or (matrices := reflection_matrices(theory)) is None:
        return None
    reason = "the relations are a Coxeter group's, for which Tits proved it"
    return proved_faithful(theory, [matrices], "reflections", reason, dim)


def _of_large_group(facts: TheoryFacts, dim: int | None) -> Representation | None:
    if not facts.is_finite_group or facts.action is None or facts.size is None:
        return None
    return from_action(facts.theory, facts.action, facts.size, dim, facts.meter)


def _of_product(facts: TheoryFacts, dim: int | None) -> Representation | None:
    """A block for each direct factor, with spare dimensions shared evenly; None if too large."""
    if len(parts := facts.engine.direct_factors()) < 2:
        return None
    factors: list[Factor] = []
    found = []
    for place, (generators, theory) in enumerate(parts):
        factors.append((generators, facts.about(theory, 1 / min(4, len(parts) - place))))
        try:
            found.append((_find if theory.given_by else _of_whole)(factors[-1][1], None))
        except NoRepresentation:
            return None
    spare = (dim or MAX_MATRIX_SIZE) - sum(each.dim for each in found)
    if spare < 0:
        return None
    if dim is not None:
        shares = [len(range(place, spare, len(parts))) for place in range(len(parts))]
        found = list(map(_enlarged, (factor for _, factor in factors), found, shares))
    return _block_sum(facts.theory, [generators for generators, _ in factors], found)


def _enlarged(facts: TheoryFacts, found: Representation, spare: int) -> Representation:
    if spare and found.faithful is True:
        with suppress(NoRepresentation):
            if (larger := _of_whole(facts, found.dim + spare)).faithful is True:
                return larger
    return replace(found, blocks=[*found.blocks, *trivial_blocks(facts.theory, spare)])


def _block_sum(
    theory: Theory, parts: Sequence[Sequence[int]], factors: Sequence[Representation]
) -> Representation:
    blocks: list[Floats] = []
    verdicts = []
    for generators, factor in zip(parts, factors, strict=True):
        for block in factor.blocks:
            blocks.append(np.tile(np.eye(block.shape[-1]), (len(theory.generators), 1, 1)))
            blocks[-1][np.array(generators) - 1] = block
        verdicts.append(_renamed(factor.verdict, generators))
    # The factor with the worst verdict, and then the smallest radius, speaks for the product.
    worst = min(verdicts, key=lambda v: ((False, "unknown", True).index(v.faithful), v.radius or 0))
    if worst.faithful is True:
        worst = Faithfulness(True, "each direct factor is faithful in blocks of its own")
    method = f"a block sum over {len(parts)} direct factors"
    return Representation(theory, blocks, method, worst)


def _renamed(verdict: Faithfulness, generators: Sequence[int]) -> Faithfulness:
    if verdict.witness is None:
        return verdict
    left, right = verdict.witness
    return replace(verdict, witness=(embed(left, generators), embed(right, generators)))


def _none_found(facts: TheoryFacts, dim: int | None, because: str) -> NoRepresentation:
    kind = "faithful " * (facts.size is not None)
    size = f" in {dim} dimension{'s' * (dim > 1)}" if dim else ""
    other = "another dimension (or none), " if dim else ""
    return NoRepresentation(
        f"found no {kind}representation of {facts.theory.name}{size}: {because}",
        hint=f"One may still exist. Try {other}another seed or a larger budget.",
    )
