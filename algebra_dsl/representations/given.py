"""Read and verify matrices or permutations that a user gives."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain, compress
from textwrap import shorten
from typing import Any

import numpy as np

from algebra_dsl.answers import Answer
from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.limits import MAX_MATRIX_SIZE
from algebra_dsl.representations.evaluation import (
    Floats,
    residual,
)
from algebra_dsl.representations.exactness import RelationTest, bracket_residual
from algebra_dsl.representations.facts import TheoryFacts
from algebra_dsl.representations.homomorphisms import represents_group
from algebra_dsl.representations.lie.search import bracket_errors, constants_of
from algebra_dsl.symbolic.other_relations import other_relations
from algebra_dsl.symbolic.solvers.identities import Identity
from algebra_dsl.theory import Relation, Theory
from algebra_dsl.theory.brackets import bracket_equation, bracket_table
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.printing import format_equation, format_word
from algebra_dsl.theory.theory import ALL_RELATIONS

_SHOWN_LETTERS = 60
_INSTANCES = 200
_ROUNDED = 0.01


class BrokenLaw(AlgebraError):
    """Well-formed matrices that are not a representation."""


def read_generators(theory: Theory, matrices: Any) -> Floats:
    """`[generators, dim, dim]`. A list of whole numbers is a permutation, by its images."""
    names = theory.generators
    if isinstance(matrices, Mapping):
        for name in matrices:
            if name not in names and not (name == "discrete" and theory.discrete_count):
                message = f"`{name}` is not a generator of {theory.name}"
                raise AlgebraError(message, hint=suggest(str(name), names))
        if missing := [f"`{name}`" for name in names if name not in matrices]:
            raise AlgebraError(f"no matrix is given for {listing(missing)}")
        matrices = [matrices[name] for name in names]
    listed = _plain(matrices)
    if not isinstance(listed, list | tuple | np.ndarray) or len(listed) != len(names):
        raise AlgebraError(f"expected a matrix for each of {listing(f'`{n}`' for n in names)}")
    read = [
        read_matrix(name, matrix, permutations=theory.kind != "lie")
        for name, matrix in zip(names, listed, strict=True)
    ]
    for name, matrix in zip(names, read, strict=True):
        if len(matrix) != len(read[0]):
            raise AlgebraError(
                f"`{name}` has size {len(matrix)}, but `{names[0]}` has size {len(read[0])}",
                hint="All generators need the same size. A permutation lists its fixed points too.",
            )
    return np.array(read)


def read_matrix(name: str, value: Any, permutations: bool = True) -> Floats:
    try:
        array = np.asarray(_plain(value))
    except ValueError:
        raise AlgebraError(f"the rows of `{name}` differ in length") from None
    if array.dtype.kind == "c":
        hint = "Write each entry a + bi as the block [[a, -b], [b, a]]."
        raise AlgebraError(f"`{name}` has complex entries, and matrices here are real", hint=hint)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise AlgebraError(f"the entries of `{name}` must be finite numbers")
    if (
        not array.size
        or array.shape not in (array.shape[:1], array.shape[:1] * 2)
        or array.ndim < 2 - permutations
    ):
        raise AlgebraError(f"`{name}` must be a square matrix, not of shape {list(array.shape)}")
    if len(array) > MAX_MATRIX_SIZE:
        raise AlgebraError(f"`{name}` is past the limit of {MAX_MATRIX_SIZE:,} rows")
    return array.astype(np.float64) if array.ndim == 2 else _map_matrix(name, array)


def require_laws(theory: Theory, generators: Floats) -> None:
    """Raise BrokenLaw, naming the first relation or bracket that `generators` miss."""
    if theory.kind == "lie":
        _require_brackets(theory, generators)
        return
    test = RelationTest(generators, theory.kind == "group")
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


def _map_matrix(name: str, images: np.ndarray) -> Floats:
    first = 0 if images.min() == 0 else 1
    if (images % 1).any() or images.min() < 0 or images.max() >= len(images) + first:
        raise AlgebraError(
            f"`{name}` is neither a matrix nor a permutation",
            hint=f"A permutation lists the images of the points 1 to {len(images)}, as [2, 3, 1].",
        )
    return np.eye(len(images))[images.astype(np.int64) - first]


def _plain(value: Any) -> Any:
    """A torch tensor as an array, without importing torch."""
    return np.array(value.tolist()) if hasattr(value, "detach") else value
