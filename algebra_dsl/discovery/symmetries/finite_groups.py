"""From rounded matrices that nearly generate a finite group to exact ones that do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import sympy

MOST_ELEMENTS = 1200

_SAME = 0.2
"""Two turns this close are one. That tells apart the powers of a rotation of order 44."""
_AVERAGINGS = 3
_LARGEST_DENOMINATOR = 120
_MOST_DIGITS = 25
"""Of the determinant of P, since the language limits the length of a number."""


class ExactMatrix(NamedTuple):
    formulas: list[list[str]]
    values: np.ndarray

    def times(self, fractions: np.ndarray) -> ExactMatrix:
        """Entry by entry."""
        formulas = [
            [text if by == 1 else f"({by})*({text})" for text, by in zip(*rows, strict=True)]
            for rows in zip(self.formulas, fractions, strict=True)
        ]
        return ExactMatrix(formulas, self.values * fractions.astype(float))


class RoundedGroup:
    """What some matrices generate, listed in `coordinates` in which they are nearly orthogonal."""

    def __init__(self, generators: Sequence[np.ndarray], coordinates: np.ndarray) -> None:
        self._to, self._back = coordinates, np.linalg.inv(coordinates)
        self._elements = np.eye(len(coordinates))[None]
        self._words: list[tuple[int, int]] = []
        """Each element but the identity is a generator times an earlier element."""
        self._products: list[list[int]] = [[] for _ in generators]
        turns, place = [self._to @ each @ self._back for each in generators], 0
        while place < len(self._elements) <= MOST_ELEMENTS:
            for letter, turn in enumerate(turns):
                if (found := self._place(product := turn @ self._elements[place])) is None:
                    found = len(self._elements)
                    self._elements = np.concatenate([self._elements, product[None]])
                    self._words.append((letter, place))
                self._products[letter].append(found)
            place += 1
        self.is_finite = all(len(set(row)) == len(self._elements) for row in self._products)

    def __contains__(self, matrix: np.ndarray) -> bool:
        return self._place(self._to @ matrix @ self._back) is not None

    def exact_forms(self) -> Iterator[list[ExactMatrix]]:
        """Generators of exactly this group near the given ones, the simplest first.

        In tilted coordinates they are P C P^-1, where C has cosines as entries. Their formulas
        round P to whole numbers, which tilts the group a little and keeps it the same group.
        """
        elements, unit = self._averaged(), np.eye(len(self._to))
        for angles, n in self._as_cosines(self._back @ elements @ self._to):
            yield [_conjugate(unit, unit, each, n) for each in angles]
        lower = np.linalg.cholesky((elements.mT @ elements).mean(0))
        basis = np.linalg.inv(lower.T)
        basis = basis @ _adapted_axes(lower.T @ elements @ basis)
        tilt = self._back @ basis
        whole = (tilt / np.abs(tilt).max() * 10 ** min(_MOST_DIGITS // len(tilt), 9)).round()
        for angles, n in self._as_cosines(np.linalg.inv(basis) @ elements @ basis):
            yield [_conjugate(tilt, whole, each, n) for each in angles]

    def _place(self, matrix: np.ndarray) -> int | None:
        distances = np.linalg.norm(self._elements - matrix, axis=(1, 2))
        return int(distances.argmin()) if distances.min() < _SAME else None

    def _averaged(self) -> np.ndarray:
        """The mean of M(g h) M(h)^-1 over h is far nearer to a representation than M(g) is."""
        products, table = np.array(self._products), [np.arange(len(self._elements))]
        for letter, earlier in self._words:
            table.append(products[letter, table[earlier]])
        elements = self._elements
        for _ in range(_AVERAGINGS):
            inverses = np.linalg.inv(elements) / len(elements)
            elements = np.array(
                [np.tensordot(elements[row], inverses, ((0, 2), (0, 1))) for row in table]
            )
        return elements

    def _as_cosines(self, elements: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """Whole k and n for generators with the entries cos(k pi / n), if there are any."""
        products = np.array(self._products)
        for n in range(2, _LARGEST_DENOMINATOR + 1, 2):
            if 2 * len(elements) % n or np.abs(elements).max() > 1 + _SAME:
                continue
            cosines = np.cos(np.arange(n + 1) * np.pi / n)
            angles = np.searchsorted(-(cosines[1:] + cosines[:-1]) / 2, -elements)
            exact = cosines[angles]
            is_kept = np.allclose(exact[products[:, :1]] @ exact, exact[products], 0, 1e-12)
            if is_kept and np.abs(exact - elements).max() < _SAME:
                yield angles[products[:, 0]], n
                return


def _adapted_axes(elements: np.ndarray) -> np.ndarray:
    """Of an orthogonal group: within its invariant subspaces, along commuting mirrors and axes."""
    rng, size = np.random.default_rng(0), elements.shape[1]
    random = rng.normal(size=(size, size))
    chosen = (elements @ (random + random.T) @ elements.mT).mean(0, keepdims=True)
    for each in elements:
        if np.abs([each - each.T, *(each @ chosen - chosen @ each)]).max() < 1e-6:
            chosen = np.concatenate([chosen, each[None]])
    return np.linalg.eigh(np.tensordot(rng.normal(size=len(chosen)), chosen, 1))[1]


def _conjugate(tilt: np.ndarray, whole: np.ndarray, angles: np.ndarray, n: int) -> ExactMatrix:
    """tilt @ cos(angles pi / n) @ tilt^-1, with `whole` for `tilt` in the formulas."""
    exact = sympy.Matrix(whole.astype(np.int64).tolist())
    back, formulas = exact.inv(), [["0"] * len(tilt) for _ in tilt]
    for k in np.unique(angles[2 * angles != n]).tolist():
        scales = exact * sympy.Matrix((1 * (angles == k)).tolist()) * back
        for (i, j), scale in scales.todok().items():
            formulas[i][j] += f" + ({scale})*cos({Fraction(k, n)}*pi)"
    cosines = np.where(2 * angles == n, 0, np.cos(angles * np.pi / n))
    return ExactMatrix(formulas, tilt @ cosines @ np.linalg.inv(tilt))
