"""What the Killing form tells a search for the matrices of a semisimple Lie algebra."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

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
