"""Equivariant maps between tensors whose axes a full symmetric group permutes.

Such a map takes diagonals, averages over some axes, and spreads the result over new axes and
diagonals. There is one for each partition of the axes, whatever their length. So these *free*
axes are never split, and `vector*vector` costs `Sym(100)` no basis at all.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations, product

import numpy as np

from algebra_dsl.concrete.points import are_odd
from algebra_dsl.representations.evaluation import Integers
from algebra_dsl.representations.spaces.space import Atom, Monomial
from algebra_dsl.symbolic.permutations.structure import contains_alternating

MOST_FREE_AXES = 4


Axes = tuple[str, ...]
"""The name of the atom on each free axis, sorted."""


@dataclass(frozen=True)
class Diagram:
    """One side of a map. Axes with the same label are on a diagonal, and `kept` labels pass."""

    labels: tuple[int, ...]
    """For each axis, the first axis that it is tied to."""
    kept: tuple[int, ...]


def diagrams(axes: Axes, ordered: bool) -> Iterator[tuple[Axes, Diagram]]:
    """Each diagram, with the axes that pass. If `ordered`, they pass in every order too."""
    ties = [[t for t in range(at + 1) if axes[t] == name] for at, name in enumerate(axes)]
    choose = permutations if ordered else combinations
    for labels in product(*ties):
        if all(labels[label] == label for label in labels):
            distinct = sorted(set(labels))
            for count in range(len(distinct) + 1):
                for kept in choose(distinct, count):
                    names = tuple(axes[label] for label in kept)
                    if list(names) == sorted(names):
                        yield names, Diagram(labels, kept)


def free_atoms(sources: Sequence[Monomial], targets: Sequence[Monomial]) -> list[Atom]:
    """The atoms for whose axes the diagrams are a basis of all maps from sources to targets."""
    atoms = list(dict.fromkeys(atom for monomial in (*sources, *targets) for atom in monomial))
    free: list[Atom] = []
    for atom in atoms:
        if not atom.permuted or _most_axes([*sources, *targets], [*free, atom]) > MOST_FREE_AXES:
            continue
        movers = np.flatnonzero(atom.moved_by)
        others = [other for other in atoms if other is not atom and other.moved_by[movers].any()]
        # Signs elsewhere do no harm, since squares have none and give every even permutation.
        if all(_only_signs(other, movers) for other in others):
            moves = atom.moves[movers].astype(np.int64)
            whole = not others and are_odd(moves).any()
            needed = _most_axes(sources, [atom]) + _most_axes(targets, [atom]) + 2 * (not whole)
            if needed <= atom.size and contains_alternating(moves):
                free.append(atom)
    return free


def _most_axes(monomials: Iterable[Monomial], atoms: Sequence[Atom]) -> int:
    return max((sum(atom in atoms for atom in monomial) for monomial in monomials), default=0)


def _only_signs(atom: Atom, generators: Integers) -> bool:
    if atom.permuted:
        return False
    matrices = atom.matrices(generators)
    return np.array_equal(matrices, np.sign(matrices[:, :1, :1]) * np.eye(atom.size))
