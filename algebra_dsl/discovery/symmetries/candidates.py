"""Symmetries along the coordinate axes to try, and which of them add to what is known."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np
from scipy.linalg import expm
from sympy.combinatorics import Permutation, PermutationGroup

_ORDERS = (16, 13, 11, 9, 8, 7, 5, 3)


def of_coordinates(size: int) -> Iterator[np.ndarray]:
    """Changes of one, all or two signs, then swaps of two coordinates with any signs."""
    pairs = list(combinations(range(size), 2))
    for flipped in [*zip(range(size)), tuple(range(size)), *pairs]:
        yield np.diag([-1.0 if place in flipped else 1.0 for place in range(size)])
    for one, other in ((1, 1), (-1, -1), (1, -1)):
        for i, j in pairs:
            swap = np.eye(size)
            swap[[i, j, j, i], [i, j, i, j]] = 0, 0, one, other
            yield swap


def of_planes(size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Turns of two coordinates by a fraction of a circle, each after the generator of all such."""
    unit = np.eye(size)
    for i, j in combinations(range(size), 2):
        generator = np.outer(unit[j], unit[i]) - np.outer(unit[i], unit[j])
        yield from ((generator, expm(generator * 2 * np.pi / order)) for order in _ORDERS)


def of_vectors(vectors: int, size: int) -> Iterator[np.ndarray]:
    """Swaps of two vectors, as matrices of a whole row."""
    for i, j in combinations(range(vectors), 2):
        order = list(range(vectors))
        order[i], order[j] = j, i
        yield np.kron(np.eye(vectors)[order], np.eye(size))


class SignedPermutations:
    """Those that the generators so far are known to reach."""

    def __init__(self, generators: np.ndarray) -> None:
        turns = [expm(each * quarters * np.pi / 2) for each in generators for quarters in (1, 2)]
        self._members = list(map(_as_permutation, filter(_is_signed_permutation, turns)))
        self._group: PermutationGroup | None = None

    def __contains__(self, matrix: np.ndarray) -> bool:
        if self._members and self._group is None:
            self._group = PermutationGroup(self._members)
        return self._group is not None and self._group.contains(_as_permutation(matrix))

    def add(self, matrix: np.ndarray) -> None:
        self._members.append(_as_permutation(matrix))
        self._group = None


def _is_signed_permutation(matrix: np.ndarray) -> bool:
    whole = matrix.round()
    sums: Iterable[np.ndarray] = (np.abs(whole).sum(axis) for axis in (0, 1))
    return np.allclose(matrix, whole, atol=1e-9) and all((each == 1).all() for each in sums)


def _as_permutation(matrix: np.ndarray) -> Permutation:
    """Of the 2d ends of the axes."""
    return Permutation(np.block([[matrix, -matrix], [-matrix, matrix]]).argmax(0).tolist())
