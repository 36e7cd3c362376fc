"""Break a large product of permuted atoms into its orbits, which are small and often alike."""

from __future__ import annotations

import numpy as np

from algebra_dsl.concrete.orbits import orbit_action
from algebra_dsl.representations.evaluation import Integers
from algebra_dsl.representations.spaces.diagrams import free_atoms
from algebra_dsl.representations.spaces.pieces import LARGEST_SPLIT, require_splittable
from algebra_dsl.representations.spaces.space import Atom, Monomial, Space, gathered, size_of

_SMALL_PRODUCT = 256


def in_orbits(source: Space, target: Space) -> tuple[Space, Space]:
    """The same two spaces, written with an atom for each kind of orbit."""
    free = free_atoms(list(source.terms), list(target.terms))
    kinds: dict[bytes, Atom] = {}

    def rewritten(space: Space) -> Space:
        terms: list[tuple[Monomial, Integers]] = []
        for atoms, places in space.terms.items():
            bound = [at for at, atom in enumerate(atoms) if atom.permuted and atom not in free]
            factors = [atoms[at] for at in bound]
            orbits = (
                _orbits(factors) if len(bound) > 1 and size_of(factors) > _SMALL_PRODUCT else []
            )
            if len(orbits) < 2:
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


def _require_small_orbits(factors: list[Atom]) -> None:
    """Follows one random point, whose orbit is likely the largest, before all are listed."""

    def images(points: Integers) -> Integers:
        return np.stack(
            [atom.moves[:, points[:, at]] for at, atom in enumerate(factors)], -1, dtype=np.int64
        )

    start = np.random.default_rng(0).integers([atom.size for atom in factors])
    if orbit_action(start, images, np.asarray, LARGEST_SPLIT) is None:
        require_splittable(tuple(factors))


def _orbits(factors: list[Atom]) -> list[tuple[Integers, Integers]]:
    """Each orbit's points and moves, numbered as the generators reach them, so like ones agree.

    One pass finds them all, where a `SchreierTree` for each would read the whole table each time.
    """
    _require_small_orbits(factors)
    moves = factors[0].moves.astype(np.int64)
    for atom in factors[1:]:
        moves = (moves[:, :, None] * atom.size + atom.moves[:, None, :]).reshape(len(moves), -1)
    images, numbers = moves.T.tolist(), [-1] * moves.shape[1]
    orbits = []
    for start in range(len(numbers)):
        if numbers[start] < 0:
            numbers[start], points = 0, [start]
            for point in points:
                for image in images[point]:
                    if numbers[image] < 0:
                        numbers[image] = len(points)
                        points.append(image)
            orbits.append(np.array(points))
    renumbered = np.array(numbers)
    return [(points, renumbered[moves[:, points]]) for points in orbits]
