"""Whether given matrices represent a group whose laws are not known to define it."""

from __future__ import annotations

import numpy as np

from algebra_dsl.answers import Answer
from algebra_dsl.budget import OutOfBudget
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.groups import PermutationGroup
from algebra_dsl.limits import MAX_MATRIX_SIZE
from algebra_dsl.representations.evaluation import Floats
from algebra_dsl.representations.facts import TheoryFacts
from algebra_dsl.representations.natural import natural_matrices
from algebra_dsl.symbolic.permutations.structure import proved_order
from algebra_dsl.theory.realisations import Permutations

_ROUNDING = 1e-14


def is_representation(facts: TheoryFacts, generators: Floats) -> bool:
    """Whether that is proved of matrices that keep the laws."""
    return represents_group(facts, generators) is Answer.YES


def represents_group(facts: TheoryFacts, generators: Floats) -> Answer:
    """It is decided for the natural matrices, and for signed permutations of a finite group."""
    if facts.theory.presented or _are_natural(facts, generators):
        return Answer.YES
    signed = _signed_permutations(generators)
    if signed is None or facts.action is None:
        return Answer.UNKNOWN
    # The map is a homomorphism exactly if its graph is no larger than the group.
    graph = np.hstack([facts.action, facts.action.shape[1] + signed])
    try:
        order, _ = facts.meter.finish(proved_order(StabiliserChain(PermutationGroup(graph))))
    except OutOfBudget:
        return Answer.UNKNOWN
    return Answer.of(order == facts.size)


def _are_natural(facts: TheoryFacts, generators: Floats) -> bool:
    given = facts.theory.given_by
    if isinstance(given, Permutations) and given.degree > MAX_MATRIX_SIZE:
        return False
    natural = natural_matrices(facts.theory)
    if natural is None or (elements := natural.elements).shape != generators.shape:
        return False
    sizes = np.abs(elements).max(axis=(1, 2), keepdims=True)
    return bool((np.abs(elements - generators) <= _ROUNDING * sizes).all())


def _signed_permutations(generators: Floats) -> np.ndarray | None:
    """How they permute the basis vectors and then their negatives, if that is what they do."""
    sizes = np.abs(generators)
    if not (np.isin(sizes, (0, 1)).all() and (sizes.sum(1) == 1).all() & (sizes.sum(2) == 1).all()):
        return None
    dim = generators.shape[-1]
    images = sizes.argmax(axis=2) + dim * (generators.sum(axis=2) < 0)
    return np.hstack([images, (images + dim) % (2 * dim)])
