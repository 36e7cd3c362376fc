"""Words and relations on generator matrices `[generators, dim, dim]`, in float64."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from algebra_dsl.representations.exactness import RelationTest
from algebra_dsl.theory import Theory
from algebra_dsl.theory.polynomials import relation_sums

Floats = NDArray[np.floating]
Integers = NDArray[np.int64]


def word_matrix(letters: Floats, word: Sequence[int]) -> Floats:
    matrix = letters[0]
    for letter, run in groupby(word):
        matrix = matrix @ np.linalg.matrix_power(letters[letter], sum(1 for _ in run))
    return matrix


def residual(theory: Theory, generators: Floats, zero_counts: bool = True) -> float:
    """The largest residual of any relation; infinite if a group's generator is singular."""
    test = RelationTest(generators, theory.kind == "group", zero_counts)
    if theory.kind == "ring":
        return test.worst(relation_sums(theory))
    return test.worst((relation.lhs, relation.rhs) for relation in theory.relations)


def nearest_orthogonal(matrices: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def in_basis(matrices: Floats, basis: Floats) -> Floats:
    """The same maps, in the coordinates of the columns of `basis`."""
    return np.linalg.solve(basis, matrices @ basis)


def realified(matrices: np.ndarray) -> Floats:
    """Complex matrices as real ones of twice the size, on the real parts and then the imaginary."""
    return np.block([[matrices.real, -matrices.imag], [matrices.imag, matrices.real]])


def trace_form(matrices: Floats) -> Floats:
    """The trace of the product of every two. Of structure constants, it is the Killing form."""
    return np.einsum("aij,bji->ab", matrices, matrices, optimize=True)


def block_sum(blocks: Sequence[Floats]) -> Floats:
    """`[generators, dim, dim]` from the blocks `[generators, size, size]` on its diagonal."""
    return np.array([block_diag(*parts) for parts in zip(*blocks, strict=True)])
