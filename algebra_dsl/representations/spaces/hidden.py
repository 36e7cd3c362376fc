"""Choose the hidden features of a network from its inputs and outputs.

A feature is a piece, its *fibre*, at each of some *sites* that the group permutes. Whatever is
done to the fibres of one site is done at every site alike, which keeps equivariance.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations, combinations_with_replacement
from math import factorial, prod

import numpy as np

from algebra_dsl.concrete.orbits import orbit_action
from algebra_dsl.representations.spaces.pieces import Catalogue, Piece
from algebra_dsl.representations.spaces.space import Atom, Monomial, size_of

LARGEST_PRODUCT = 400
"""Two fibres are multiplied only if their tensor product has at most this many dimensions."""

_LARGEST_REGULAR = 120
_LARGEST_EXTRA = 10
_MOST_EXTRAS = 4
_MOST_SEARCHED = 12


def sites_of(atoms: Monomial) -> Monomial:
    return tuple(atom for atom in atoms if atom.permuted)


def fibre_of(atoms: Monomial) -> Monomial:
    return tuple(atom for atom in atoms if not atom.permuted)


def with_fewer_axes(monomials: Iterable[Monomial]) -> list[Monomial]:
    """The sites of these monomials, and all that are left of them when axes are pooled away."""
    sites = [(), *map(sites_of, monomials)]
    subsets = (
        each for axes in sites for n in range(len(axes) + 1) for each in combinations(axes, n)
    )
    return list(dict.fromkeys(subsets))


def small_regular(atoms: Sequence[Atom]) -> Atom | None:
    """The regular representation of the group that moves `atoms`, if it is small and would help.

    Pointwise activations on it approximate every equivariant function. Full symmetric groups
    need no such help.
    """
    if not atoms or any(atom.moved_by[: atom.continuous].any() for atom in atoms):
        return None
    continuous, ends = atoms[0].continuous, np.cumsum([atom.size for atom in atoms])

    def images(rows: np.ndarray) -> np.ndarray:
        moved = [
            part[:, atom.moves[continuous:]].swapaxes(0, 1)
            if atom.permuted
            else part @ atom.moves[continuous:].mT
            for atom, part in zip(atoms, np.split(rows, ends[:-1], axis=1), strict=True)
        ]
        return np.concatenate(moved, axis=-1)

    # No element but the identity keeps a random point, so its orbit is a copy of the group.
    start = np.random.default_rng(0).normal(size=ends[-1])
    with np.errstate(all="ignore"):
        table = orbit_action(start, images, lambda rows: rows.round(6) + 0.0, _LARGEST_REGULAR)
    if table is None or (np.sort(table) != np.arange(order := table.shape[1])).any():
        return None
    if all(atom.permuted for atom in atoms) and (
        order == prod(factorial(atom.size) for atom in atoms)
        or any(order == atom.size for atom in atoms)
    ):
        return None
    still = np.tile(np.arange(order), (continuous, 1))
    return Atom("elements", np.vstack([still, np.argsort(table)]), continuous)


def extra_fibres(catalogue: Catalogue, given: Sequence[Piece]) -> list[Piece]:
    """The few smallest pieces in products of two given ones, such as a cross product's.

    The largest of several is left out, since the others and the forms all but determine it.
    """
    found: dict[Piece, None] = {}
    for pair in combinations_with_replacement(given, 2):
        if size_of(pair) <= LARGEST_PRODUCT:
            pieces = sorted(catalogue.split(pair).rows, key=lambda piece: piece.size)
            found |= dict.fromkeys(pieces[:-1] or pieces)
    found.pop(catalogue.scalar, None)
    new = [piece for piece in found if piece not in given and piece.size <= _LARGEST_EXTRA]
    return sorted(new, key=lambda piece: piece.size)[:_MOST_EXTRAS]


def stepping_stones(
    catalogue: Catalogue, given: Sequence[Piece], wanted: Sequence[Piece], rounds: int
) -> list[Piece]:
    """The pieces through which `rounds` of products lead from the given pieces to the wanted."""
    parents: dict[Piece, tuple[Piece, ...]] = dict.fromkeys(given, ())
    for _ in range(rounds):
        if all(piece in parents for piece in wanted):
            break
        smallest = sorted(parents, key=lambda piece: piece.size)[:_MOST_SEARCHED]
        for piece, pair in _products(catalogue, smallest):
            parents.setdefault(piece, pair)
    stones = [parent for piece in wanted for parent in parents.get(piece, ())]
    for stone in stones:
        stones.extend(parents[stone])
    return list(dict.fromkeys(stones))


def _products(
    catalogue: Catalogue, pieces: Sequence[Piece]
) -> list[tuple[Piece, tuple[Piece, ...]]]:
    return [
        (piece, pair)
        for pair in combinations_with_replacement(pieces, 2)
        if size_of(pair) <= LARGEST_PRODUCT
        for piece in catalogue.split(pair).rows
        if piece is not catalogue.scalar
    ]
