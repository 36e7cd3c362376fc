"""Break a large product of permuted atoms into its orbits, which are small and often alike."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from algebra_dsl.concrete.orbits import orbit_action
from algebra_dsl.concrete.points import orbit_labels
from algebra_dsl.representations.evaluation import Integers
from algebra_dsl.representations.spaces.diagrams import free_atoms
from algebra_dsl.representations.spaces.pieces import LARGEST_SPLIT, require_splittable
from algebra_dsl.representations.spaces.space import Atom, Monomial, Space, gathered, size_of

_SMALL_PRODUCT = 256


def in_orbits(source: Space, target: Space) -> tuple[Space, Space]:
    """The same two spaces, written with an atom for each kind of orbit."""
    free = free_atoms(list(source.terms), list(target.terms))
    kinds: dict[bytes, Atom] = {}
    orbits_of = cache(_orbits)

    def rewritten(space: Space) -> Space:
        terms: list[tuple[Monomial, Integers]] = []
        for atoms, places in space.terms.items():
            bound = [at for at, atom in enumerate(atoms) if atom.permuted and atom not in free]
            factors = tuple(atoms[at] for at in bound)
            orbits = (
                orbits_of(factors) if len(bound) > 1 and size_of(factors) > _SMALL_PRODUCT else []
            )
            if sum(len(points) for points, _ in orbits) < 2:
                terms.append((atoms, places))
                continue
            rest = [at for at in range(len(atoms)) if at not in bound]
            grid = places.reshape(-1, *(atom.size for atom in atoms))
            grid = grid.transpose(0, *(at + 1 for at in (*bound, *rest)))
            grid = grid.reshape(len(places), size_of(factors), -1)
            for points, moves in orbits:
                name = f"orbit {len(kinds) + 1} of {'*'.join(atom.name for atom in factors)}"
                atom = kinds.setdefault(moves.tobytes(), Atom(name, moves, atoms[0].continuous))
                terms.append(((atom, *(atoms[at] for at in rest)), grid[:, points]))
        return gathered(terms).named(space.text)

    return rewritten(source), rewritten(target)


def _require_small_orbits(factors: Monomial) -> None:
    """Follows one random point, whose orbit is likely the largest, before all are listed."""

    def images(points: Integers) -> Integers:
        return np.stack(
            [atom.moves[:, points[:, at]] for at, atom in enumerate(factors)], -1, dtype=np.int64
        )

    start = np.random.default_rng(0).integers([atom.size for atom in factors])
    if orbit_action(start, images, np.asarray, LARGEST_SPLIT) is None:
        require_splittable(factors)


def count_orbits(factors: Sequence[Atom]) -> int:
    """On the product of these permuted atoms."""
    return int(orbit_labels(_product_moves(factors)).max()) + 1


def _product_moves(factors: Sequence[Atom]) -> np.ndarray:
    moves = factors[0].moves.astype(np.int32)
    for atom in factors[1:]:
        moves = moves[:, :, None] * atom.size + atom.moves[:, None, :].astype(np.int32)
        moves = moves.reshape(len(moves), -1)
    return moves


def _orbits(factors: Monomial) -> list[tuple[Integers, Integers]]:
    """For each kind of orbit, the points `[orbits, size]` and the moves.

    Points are numbered as the generators reach them from the least, so like orbits agree.
    """
    _require_small_orbits(factors)
    moves = _product_moves(factors)
    labels = orbit_labels(moves)
    least = np.full(labels.max() + 1, len(labels))
    np.minimum.at(least, labels, np.arange(len(labels)))
    is_new, levels = np.ones(len(labels), bool), [np.sort(least)]
    while len(levels[-1]):  # Breadth first, in all orbits at once.
        is_new[levels[-1]] = False
        images = moves[:, levels[-1]].T.ravel()
        images = images[is_new[images]]
        levels.append(images[np.sort(np.unique(images, return_index=True)[1])])
    reached = np.concatenate(levels)
    points = reached[np.argsort(least[labels[reached]], kind="stable")]
    sizes = np.bincount(labels)[labels[levels[0]]]
    starts, numbers = sizes.cumsum() - sizes, np.empty(len(points), np.int64)
    numbers[points] = np.arange(len(points)) - starts.repeat(sizes)
    renumbered = numbers[moves[:, points]]
    alike: dict[bytes, tuple[list[int], Integers]] = {}
    for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
        table = renumbered[:, start : start + size]
        alike.setdefault(table.tobytes(), ([], table))[0].append(start)
    return [
        (points[np.add.outer(firsts, np.arange(table.shape[1]))], table.copy())
        for firsts, table in alike.values()
    ]
