"""What the Killing form tells a search for the matrices of a semisimple Lie algebra."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from algebra_dsl.representations.exactness import bracket_residual
from algebra_dsl.representations.lie.points import rank
from algebra_dsl.theory.laws import EXACT_RESIDUAL

_TOLERANCE = 1e-8


def killing_form(constants: np.ndarray) -> np.ndarray:
    return np.einsum("iab,jba->ij", constants, constants)


def cartan_starts(
    constants: np.ndarray, dim: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Random matrices, skew where the form is negative and else symmetric, as solutions can be."""
    values, vectors = np.linalg.eigh(killing_form(constants))
    while np.abs(values).min() > _TOLERANCE * np.abs(values).max():
        drawn = rng.standard_normal((len(constants), dim, dim)) / np.sqrt(2 * dim)
        yield np.tensordot(vectors, drawn + np.sign(values)[:, None, None] * drawn.mT, 1)


def real_partner(matrices: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """For complex matrices written as real ones, a real piece of their tensor square of that size.

    The Lorentz brackets have two solutions of size 4. A search finds the spinor, and this makes
    the vector of it. Where there is no such piece, the matrices come back as they are.
    """
    if _only_scalars_commute(matrices):
        return matrices
    dim = matrices.shape[-1]
    one = np.eye(dim)
    square = np.kron(matrices, one) + np.kron(one, matrices)
    casimir = (np.tensordot(np.linalg.inv(killing_form(constants)), square, 1) @ square).sum(0)
    swap = np.eye(dim * dim).reshape(dim, dim, -1).swapaxes(0, 1).reshape(dim * dim, -1)
    # Both commute with the square, so each eigenspace of their sum is a piece of it.
    separator = casimir + np.pi * swap
    for value in np.unique(np.linalg.eigvals(separator).real.round(10)):
        _, lengths, rows = np.linalg.svd(separator - value * np.eye(dim * dim))
        basis = rows[lengths < _TOLERANCE]
        piece = basis @ square @ basis.T
        fits = len(basis) == dim and rank(piece) == len(piece) and _only_scalars_commute(piece)
        if fits and bracket_residual(piece, constants) <= EXACT_RESIDUAL:
            return piece
    return matrices


def _only_scalars_commute(matrices: np.ndarray) -> bool:
    one = np.eye(matrices.shape[-1])
    equations = (np.kron(matrices, one) - np.kron(one, matrices.mT)).reshape(-1, one.size)
    return bool(np.linalg.matrix_rank(equations, rtol=_TOLERANCE) == one.size - 1)
