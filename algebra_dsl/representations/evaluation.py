"""Words and relations on generator matrices `[generators, dim, dim]`, in float64."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from algebra_dsl.theory import Relation, Theory
from algebra_dsl.theory.letter_matrices import letter_matrices

Floats = NDArray[np.floating]
Integers = NDArray[np.int64]


def word_matrix(letters: Floats, word: Sequence[int]) -> Floats:
    matrix = letters[0]
    for letter, run in groupby(word):
        matrix = matrix @ np.linalg.matrix_power(letters[letter], sum(1 for _ in run))
    return matrix


def relation_error(letters: Floats, relation: Relation) -> float:
    """The largest entry of lhs - rhs; infinite if the products overflow."""
    with np.errstate(all="ignore"):
        difference = word_matrix(letters, relation.lhs) - word_matrix(letters, relation.rhs)
    return float(np.nan_to_num(np.abs(difference).max(), nan=np.inf, posinf=np.inf))


def residual(theory: Theory, generators: Floats) -> float:
    """The largest error of any relation; infinite if a group's generator is singular."""
    try:
        letters = letter_matrices(generators, theory.kind == "group")
    except np.linalg.LinAlgError:
        return float("inf")
    return max((relation_error(letters, relation) for relation in theory.relations), default=0.0)


def nearest_orthogonal(matrices: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def block_sum(blocks: Sequence[Floats]) -> Floats:
    """`[generators, dim, dim]` from the blocks `[generators, size, size]` on its diagonal."""
    return np.array([block_diag(*parts) for parts in zip(*blocks, strict=True)])
