"""Every real irreducible representation of a listed group: characters first, matrices on demand.

The characters are the eigenvectors of convolution with a random class function (Burnside's
method). A piece is then cut out of the functions on the group with a few dozen vectors, so no
matrix of the regular representation is ever formed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from algebra_dsl.concrete.points import PointMaps, letter_moves, word_map
from algebra_dsl.representations.evaluation import Floats, Integers, nearest_orthogonal
from algebra_dsl.representations.finite.elements import Elements

_MOST_CLASSES = 2_100
_MOST_PRODUCTS = 40_000_000
_PRODUCTS_AT_ONCE = 4_000_000
_ATTEMPTS = 4
_SHIFTS = 16
_KERNEL_GAP = 5e-8
"""Outside its kernel, a character is further than this below its size, relative to that size."""


@dataclass(frozen=True)
class CharacterTable:
    group: Elements
    representatives: Integers
    """One element of each class, the identity first."""
    values: Floats
    """`[irreducibles, classes]`."""
    sizes: Integers
    commutants: Integers
    """1, 2 or 4, for a piece of real, complex or quaternionic type."""

    @classmethod
    def of(cls, group: Elements, rng: np.random.Generator) -> CharacterTable | None:
        """None if the group has too many classes."""
        _, representatives = np.unique(group.real_classes, return_index=True)
        count = len(representatives)
        if count > _MOST_CLASSES or count * group.order > _MOST_PRODUCTS:
            return None
        tables = (_characters(group, representatives, rng) for _ in range(_ATTEMPTS))
        return next(filter(None, tables), None)

    @property
    def class_sizes(self) -> Integers:
        return np.bincount(self.group.real_classes)

    @property
    def kernels(self) -> NDArray[np.bool_]:
        """`[irreducibles, classes]`: whether the class maps to the identity."""
        return self.values > self.sizes[:, None] * (1 - _KERNEL_GAP)

    def occurs_in(self, action: PointMaps) -> NDArray[np.bool_]:
        """Which irreducibles are pieces of the permutation matrices of `action`."""
        moves = letter_moves(action)
        maps = (word_map(moves, self.group.tree.word(x)) for x in self.representatives)
        fixed = np.array([(images == moves[0]).sum() for images in maps])
        return self.values @ (fixed * self.class_sizes) > self.group.order / 2

    def matrices(self, irreducible: int, rng: np.random.Generator) -> Floats:
        """Orthogonal `[generators, size, size]`."""
        group, size = self.group, int(self.sizes[irreducible])
        character = self.values[irreducible, group.real_classes]
        for attempt in range(_ATTEMPTS + 2):
            factors = rng.integers(group.order, size=size + (_SHIFTS << attempt))
            shifts = group.products(np.concatenate([group.generators, factors]))
            summed = shifts[-_SHIFTS << attempt :].astype(np.intp, order="C")
            vector = _eigenvector(character, summed, size // self.commutants[irreducible], rng)
            # Inversion turns an eigenvector of left shifts into one of right shifts, whose left
            # shifts span a single copy of the piece.
            _, lengths, span = np.linalg.svd(vector[group.inverses][shifts], full_matrices=False)
            if (lengths > 1e-7 * lengths[0]).sum() == size:
                basis = span[:size]
                moved = [basis[:, shift] @ basis.T for shift in shifts[: len(group.generators)]]
                return nearest_orthogonal(np.array(moved))
        raise ArithmeticError(f"no random element split an irreducible piece of size {size}")


def _characters(
    group: Elements, representatives: Integers, rng: np.random.Generator
) -> CharacterTable | None:
    """None if two eigenvalues were too close for the characters to come out right."""
    classes = group.real_classes
    class_sizes = np.bincount(classes)
    roots = np.sqrt(class_sizes)
    weights = (rng.normal(size=len(roots)) / class_sizes)[classes]
    convolution, squares = [], []
    chunks = 1 + len(roots) * group.order // _PRODUCTS_AT_ONCE
    for chunk in np.array_split(representatives, chunks):
        for element, row in zip(chunk, group.products(chunk), strict=True):
            convolution.append(np.bincount(classes, weights[row]))
            squares.append(classes[row[element]])
    vectors = np.linalg.eigh(np.array(convolution) * roots[:, None] / roots)[1].T / roots
    relative = vectors / vectors[:, :1]
    # With size d, the Frobenius-Schur indicator is 1/d, 0 or -2/d, and the mean square is
    # 1/d^2, 2/d^2 or 4/d^2.
    spread = np.sqrt(relative**2 @ class_sizes / group.order)
    indicators = np.rint(relative[:, squares] @ class_sizes / group.order / spread)
    commutants = np.select([indicators > 0, indicators < 0], [1, 4], 2)
    measured = np.sqrt(commutants) / spread
    sizes = np.rint(measured).astype(np.int64)
    if np.abs(measured / sizes - 1).max() > _KERNEL_GAP / 20:
        return None
    if (sizes**2 // commutants).sum() != group.order:
        return None
    return CharacterTable(group, representatives, relative * sizes[:, None], sizes, commutants)


def _eigenvector(
    character: Floats, shifts: Integers, eigenvalues: int, rng: np.random.Generator
) -> Floats:
    """Of a random symmetric sum of `shifts`, by Lanczos's method from the character.

    Steps beyond the number of `eigenvalues` shed what rounding lets in from other pieces.
    """
    weights = rng.normal(size=len(shifts)) / len(shifts) ** 0.5
    basis = np.zeros((3 * eigenvalues + 12, len(character)))
    projected = np.zeros((len(basis), len(basis)))
    basis[0] = character / np.linalg.norm(character)
    for step, vector in enumerate(basis):
        image = np.zeros_like(vector)
        for weight, shift in zip(weights, shifts, strict=True):
            image += weight * vector[shift]
            image[shift] += weight * vector
        known = basis[: step + 1]
        projected[step, : step + 1] = known @ image
        for _ in range(2):
            image -= (known @ image) @ known
        remainder = np.linalg.norm(image)
        ritz = np.linalg.eigh(projected[: step + 1, : step + 1])[1]
        errors = (remainder * np.abs(ritz[-1]) + 1e-16) / (ritz[0] ** 2 + 1e-30)
        if errors.min() < 1e-10 or remainder < 1e-10 or step + 1 == len(basis):
            break
        basis[step + 1] = image / remainder
    return ritz[:, errors.argmin()] @ known
