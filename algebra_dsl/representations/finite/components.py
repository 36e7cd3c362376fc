"""Split matrices of a finite group into real irreducible pieces.

A random symmetric element of the matrices' algebra has eigenspaces that never mix different
pieces. Other random elements then show which eigenspaces belong together.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from algebra_dsl.representations.evaluation import Floats, nearest_orthogonal
from algebra_dsl.representations.result import TYPES, Constituent

LARGEST_SPLIT = 600

_ATTEMPTS = 4
_MIXERS = 6
_SAME_EIGENVALUE = 1e-8
_NEGLIGIBLE = 1e-5


@dataclass(frozen=True)
class Component:
    """One copy of an irreducible piece."""

    piece: Constituent
    matrices: Floats
    """Orthogonal `[generators, size, size]`."""
    projections: Floats
    """`[dim, size]`: where each basis vector of the whole space falls in this copy."""


def split(generators: Floats, rng: np.random.Generator) -> list[Component] | None:
    """One component for each kind of piece, smallest first; None if too large or too inexact."""
    if generators.shape[-1] > LARGEST_SPLIT or (change := _orthogonaliser(generators, rng)) is None:
        return None
    orthogonal = nearest_orthogonal(np.linalg.solve(change, generators @ change))
    for _ in range(_ATTEMPTS):
        if components := _split_orthogonal(orthogonal, change, rng):
            return sorted(components, key=lambda component: component.piece.size)
    return None


def _random_elements(generators: Floats, rounds: int, rng: np.random.Generator) -> Floats:
    """Product replacement. Words, and so rounding errors, grow about e-fold in each round."""
    pool = np.resize(generators, (max(16, len(generators)), *generators.shape[1:]))
    for _ in range(rounds):
        for place, offset in enumerate(rng.integers(1, len(pool), size=len(pool))):
            pool[place] = pool[place] @ pool[place - offset]
    return np.concatenate([np.eye(pool.shape[-1])[None], generators, pool])


def _orthogonaliser(generators: Floats, rng: np.random.Generator) -> Floats | None:
    """C such that every C^-1 M C is orthogonal, from an inner product averaged over the group."""
    form, pool = np.eye(generators.shape[-1]), None
    for _ in range(200):
        if np.abs(generators @ form @ generators.mT - form).max() < 1e-11:
            break
        pool = _random_elements(generators, 7, rng) if pool is None else pool
        form = (pool @ form @ pool.mT).mean(axis=0)
        form /= np.trace(form) / len(form)
    if not np.abs(generators @ form @ generators.mT - form).max() < 1e-8:
        return None
    return np.linalg.cholesky(form) if np.linalg.eigvalsh(form)[0] > 1e-12 else None


def _split_orthogonal(
    generators: Floats, change: Floats, rng: np.random.Generator
) -> list[Component] | None:
    pool = _random_elements(generators, 3, rng)
    sums = np.tensordot(rng.normal(size=(2, _MIXERS + 1, len(pool))), pool, 1) / len(pool) ** 0.5
    first, *others = sums[0] @ sums[1] + sums[0]
    values, vectors = np.linalg.eigh(first + first.T)
    spaces = np.cumsum(np.diff(values, prepend=values[0]) > _SAME_EIGENVALUE)
    mixers = vectors.T @ np.array(others) @ vectors
    linked = (np.abs(mixers).max(axis=0) > _NEGLIGIBLE) | (spaces[:, None] == spaces)
    count, kinds = connected_components(linked, directed=False)
    components = []
    for kind in range(count):
        own = [np.flatnonzero(spaces == space) for space in np.unique(spaces[kinds == kind])]
        # The images of one eigenvector meet each eigenspace in a line over R, C or H.
        parts = [vectors[:, rows] @ _column_span(mixers[:, rows, own[0][0]].T) for rows in own]
        basis, commutant = np.hstack(parts), parts[0].shape[1]
        matrices = basis.T @ generators @ basis
        multiplicity, rest = divmod(int((kinds == kind).sum()), basis.shape[1])
        leak = np.abs(generators @ basis - basis @ matrices).max()
        if rest or commutant not in TYPES or leak > _NEGLIGIBLE / 100:
            return None
        trivial = basis.shape[1] == 1 and bool((matrices > 0).all())
        piece = Constituent(basis.shape[1], TYPES[commutant], multiplicity, trivial)
        components.append(Component(piece, nearest_orthogonal(matrices), change @ basis))
    return components


def _column_span(columns: Floats) -> Floats:
    span, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return span[:, lengths > _NEGLIGIBLE * lengths[0]]
