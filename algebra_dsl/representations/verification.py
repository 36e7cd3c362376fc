"""Whether given matrices keep the laws, and represent a group that those may not define."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, compress
from textwrap import shorten

import numpy as np

from algebra_dsl.answers import Answer
from algebra_dsl.budget import OutOfBudget
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.groups import PermutationGroup
from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import MAX_MATRIX_SIZE
from algebra_dsl.representations.evaluation import (
    Floats,
    residual,
)
from algebra_dsl.representations.exactness import RelationTest, bracket_residual
from algebra_dsl.representations.facts import TheoryFacts
from algebra_dsl.representations.lie.search import bracket_errors, constants_of
from algebra_dsl.representations.natural import natural_matrices
from algebra_dsl.symbolic.other_relations import other_relations
from algebra_dsl.symbolic.permutations.structure import proved_order
from algebra_dsl.symbolic.solvers.identities import Identity
from algebra_dsl.theory import Relation, Theory
from algebra_dsl.theory.brackets import bracket_equation, bracket_table
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.polynomials import vanishing_sums
from algebra_dsl.theory.printing import format_equation, format_word
from algebra_dsl.theory.realisations import Permutations
from algebra_dsl.theory.theory import ALL_RELATIONS

_SHOWN_LETTERS = 60
_INSTANCES = 200
_ROUNDED = 0.01
_ROUNDING = 1e-14


class BrokenLaw(AlgebraError):
    """Well-formed matrices that are not a representation."""


def _require_sums(theory: Theory, test: RelationTest) -> None:
    for law in (law for law in theory.equational_laws if not law.variables):
        for equation, relation in zip(law.equations, vanishing_sums(law), strict=True):
            if (error := test.sum_residual(relation)) > EXACT_RESIDUAL:
                shown = shorten(format_equation(equation, theory), 2 * _SHOWN_LETTERS)
                raise BrokenLaw(
                    f"the matrices break the law `{law.name}`: {shown} is off by {error:.2g} "
                    "of its smallest term"
                )


def require_laws(theory: Theory, generators: Floats) -> None:
    """Raise BrokenLaw, naming the first relation or bracket that `generators` miss."""
    if theory.kind == "lie":
        _require_brackets(theory, generators)
        return
    test = RelationTest(generators, theory.kind == "group")
    if theory.kind == "ring":
        _require_sums(theory, test)
        return
    for name in compress(theory.generators, test.faulty):
        raise BrokenLaw(f"the matrix of `{name}` has no inverse, and {theory.name} is a group")
    for relation in chain(theory.relations, _instances(theory), other_relations(theory)):
        if (error := test.residual(relation.lhs, relation.rhs)) > EXACT_RESIDUAL:
            sides = (format_word(word, theory) for word in (relation.lhs, relation.rhs))
            equation = " = ".join(
                shorten(side, _SHOWN_LETTERS, placeholder=" ...") for side in sides
            )
            what = "a relation" if relation.law == ALL_RELATIONS else f"the law `{relation.law}`"
            message = (
                f"the matrices break {what}: {equation} is off by {error:.2g} "
                "times the size of its sides"
            )
            raise BrokenLaw(message, hint=_mend(theory, generators, error))
    if not theory.presented and represents_group(TheoryFacts(theory), generators) is Answer.NO:
        raise BrokenLaw(f"the matrices keep the laws, but break a relation of {theory.name}")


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


def _require_brackets(theory: Theory, generators: Floats) -> None:
    constants = constants_of(theory)
    if (error := bracket_residual(generators, constants)) <= EXACT_RESIDUAL:
        return
    sizes = np.abs(generators).max(axis=(1, 2))
    first, second = np.triu_indices(len(generators), 1)
    scales = sizes[first] * sizes[second] + np.abs(constants[first, second]) @ sizes
    errors = np.abs(bracket_errors(generators, constants)).max(axis=(1, 2))
    worst = np.argmax(errors / np.where(scales, scales, 1))
    i, j = int(first[worst]) + 1, int(second[worst]) + 1
    equation = bracket_equation(i, j, bracket_table(theory).get((i, j), {}))
    hint = _mend(theory, generators, error) if error < _ROUNDED else None
    if bracket_residual(-generators, constants) <= EXACT_RESIDUAL:
        hint = "Their negatives would do: [X, Y] is X @ Y - Y @ X."
    raise BrokenLaw(
        f"the matrices break the bracket {format_equation(equation, theory)[:120]}: it is off by "
        f"{error:.2g} times the size of its terms",
        hint=hint,
    )


def _instances(theory: Theory) -> Iterator[Relation]:
    """Of the laws with variables, on random words. They can refute a law, but never prove it."""
    rng, first = np.random.default_rng(0), len(theory.generators) + 1
    for law in theory.identities:
        variables = range(first, first + len(law.variables))
        for identity in (Identity(*pair, variables) for pair in theory.word_pairs(law)):
            for attempt in range(_INSTANCES):
                shape = (len(identity.variables), 1 + attempt * 5 // _INSTANCES)
                words = list(map(tuple, rng.choice(theory.alphabet, shape).tolist()))
                yield Relation(law.name, *identity.instance(words))


def _mend(theory: Theory, generators: Floats, error: float) -> str | None:
    if error < _ROUNDED:
        return (
            f"A relation must hold to {EXACT_RESIDUAL:.0e}. Give entries in float64, "
            "or in a model as formulas such as `sqrt(3)/2` and `cos(2*pi/5)`. "
            "A badly conditioned basis magnifies their rounding."
        )
    if (
        theory.presented
        and not theory.identities
        and residual(theory, generators.mT) <= EXACT_RESIDUAL
    ):
        return "Their transposes would do: `u v` is M(u) @ M(v), and permutations apply u first."
    return None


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
