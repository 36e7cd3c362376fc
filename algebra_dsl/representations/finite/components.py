"""The real irreducible pieces of a finite group's matrices, with one copy of each."""

from __future__ import annotations

from dataclasses import dataclass

from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations.balancing import balancing_change
from algebra_dsl.representations.evaluation import (
    Floats,
    in_basis,
    nearest_orthogonal,
)
from algebra_dsl.representations.result import TYPES, Constituent
from algebra_dsl.representations.splitting import split_orthogonally

LARGEST_DECOMPOSED = 600


@dataclass(frozen=True)
class Component:
    """One copy of an irreducible piece."""

    piece: Constituent
    matrices: Floats
    """Orthogonal `[generators, size, size]`."""
    projections: Floats
    """`[dim, size]`: where each basis vector of the whole space falls in this copy."""


def components_of(generators: Floats) -> list[Component] | None:
    """One for each kind of piece, smallest first; None if too large or too inexact."""
    if (
        generators.shape[-1] > LARGEST_DECOMPOSED
        or (change := balancing_change(generators)) is None
    ):
        return None
    try:
        parts = split_orthogonally(nearest_orthogonal(in_basis(generators, change)))
    except AlgebraError:
        return None
    components = []
    for part in sorted(parts, key=lambda part: part.basis.shape[-1]):
        _, copies, size = part.basis.shape
        trivial = size == 1 and bool((part.matrices > 0).all())
        piece = Constituent(size, TYPES[len(part.units)], copies, trivial)
        matrices = nearest_orthogonal(part.matrices)
        components.append(Component(piece, matrices, change @ part.basis[:, 0]))
    return components
