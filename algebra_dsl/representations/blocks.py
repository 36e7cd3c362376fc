"""Take away the scale of a basis, and find the blocks of matrices `[generators, dim, dim]`."""

from __future__ import annotations

from typing import Literal

import numpy as np
from scipy.linalg import matrix_balance
from scipy.sparse.csgraph import connected_components


def diagonal_blocks(
    generators: np.ndarray, connection: Literal["weak", "strong"]
) -> list[np.ndarray]:
    """The blocks of the finest block-diagonal (weak) or block-triangular (strong) form.

    Only the order of the basis may change. Each block of a representation is one too.
    """
    members = members_by_label(block_labels(generators, connection))
    return [generators[:, block[:, None], block] for block in members]


def block_labels(generators: np.ndarray, connection: Literal["weak", "strong"]) -> np.ndarray:
    """For each basis vector, the number of its block."""
    return connected_components((generators != 0).any(0), connection=connection)[1]


def members_by_label(labels: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]


def equilibrated(generators: np.ndarray) -> np.ndarray:
    """The same matrices, with each basis vector scaled by a power of 2 that evens out the entries.

    Entries above a triangular form can be given any size, so they get that of the diagonal.
    """
    labels = block_labels(generators, "strong")
    inside = labels[:, None] == labels
    _, (scales, _) = matrix_balance(
        np.abs(generators).max(0) * inside, permute=False, separate=True
    )
    generators = _rescaled(generators, -np.log2(scales))
    sizes = np.abs(generators)
    diagonal = (sizes * inside).max((1, 2), keepdims=True)
    with np.errstate(divide="ignore"):
        links = (np.log2(sizes * ~inside) - np.log2(np.where(diagonal, diagonal, 1))).max(0)
    # The longest path to each block: its largest link from another block becomes 1.
    heights = np.zeros(len(labels))
    while True:
        reached = np.full(labels.max() + 1, -np.inf)
        np.maximum.at(reached, labels, (heights[:, None] + links.round()).max(0))
        if np.array_equal(heights, heights := np.nan_to_num(reached[labels], neginf=0)):
            return _rescaled(generators, heights)


def _rescaled(generators: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """Entry (i, j) times 2 to the power of exponent i minus exponent j, which never rounds."""
    shifts = (exponents[:, None] - exponents).astype(np.int64)
    real = np.ldexp(generators.real, shifts)
    return real + 1j * np.ldexp(generators.imag, shifts) if np.iscomplexobj(generators) else real
