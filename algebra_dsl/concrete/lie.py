"""The brackets of exact matrices, and whether a further matrix belongs with them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from fractions import Fraction

import numpy as np

from algebra_dsl.theory.arithmetic import collected
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.numbers import Irrational, Number, conjugate, terms_of
from algebra_dsl.theory.realisations import Matrix

Sparse = dict[tuple[int, int], Number]
Vector = dict[Hashable, Fraction]

_TOLERANCE = 1e-9
_NOISE = 1e-12


def sparse(matrix: Matrix) -> Sparse:
    return {(i, j): entry for i, row in enumerate(matrix) for j, entry in enumerate(row) if entry}


def combination(parts: Iterable[tuple[Number, Sparse]]) -> Sparse:
    return collected((at, scale * entry) for scale, matrix in parts for at, entry in matrix.items())


def bracket(left: Sparse, right: Sparse, spend: Callable[[int], None]) -> Sparse:
    return combination(((1, _product(left, right, spend)), (-1, _product(right, left, spend))))


def _product(left: Sparse, right: Sparse, spend: Callable[[int], None]) -> Sparse:
    rows = defaultdict(list)
    for (j, k), entry in right.items():
        rows[j].append((k, entry))
    spend(2 + sum(len(rows[j]) for _, j in left) // 2)
    return collected(((i, k), a * b) for (i, j), a in left.items() for k, b in rows[j])


def rounded_bracket(basis: np.ndarray, dual: np.ndarray, i: int, j: int) -> dict[int, Fraction]:
    """The coefficients that fit [X_i, X_j] best, all counted from 1. `dual` reads them off."""
    if bracket_error(basis, i, j, {}) <= EXACT_RESIDUAL:
        return {}
    fitted = (basis[i - 1] @ basis[j - 1] - basis[j - 1] @ basis[i - 1]).ravel() @ dual
    terms = np.abs(fitted) * np.abs(basis).max(axis=(1, 2))
    kept = np.flatnonzero(terms > _NOISE * terms.max()).tolist()
    return {k + 1: _simple_fraction(float(fitted[k])) for k in kept}


def _simple_fraction(number: float) -> Fraction:
    near = Fraction(number).limit_denominator(1000)
    return near if abs(near - number) <= _NOISE * abs(number) else Fraction(f"{number:.14g}")


def bracket_error(basis: np.ndarray, i: int, j: int, value: Mapping[int, Fraction]) -> float:
    """How far [X_i, X_j] is from `value`, relative to its largest term, or to |X_i| |X_j|."""
    left, right = basis[i - 1], basis[j - 1]
    terms = [float(scale) * basis[k - 1] for k, scale in value.items()]
    size = np.abs(terms).max(initial=0) or np.abs(left).max() * np.abs(right).max()
    return float(np.abs(left @ right - right @ left - sum(terms)).max() / (size or 1))


class RationalSpan:
    """Rational combinations of matrices, by Gaussian elimination on the terms of their entries."""

    def __init__(self) -> None:
        self._rows: dict[Hashable, Vector] = {}
        """By pivot. The key k of a row stands for matrix number k, and any other for a term."""

    def add(self, matrix: Sparse) -> bool:
        """Whether it is independent of those added before."""
        row = self._reduced(matrix)
        pivot = next((key for key in row if not isinstance(key, int)), None)
        if pivot is not None:
            row[len(self._rows) + 1] = Fraction(-1)
            self._rows[pivot] = {key: value / row[pivot] for key, value in row.items()}
        return pivot is not None

    def coefficients(self, matrix: Sparse) -> dict[int, Fraction] | None:
        """By the number of the matrix, counted from 1; None outside the span."""
        row = self._reduced(matrix)
        found = {key: value for key, value in row.items() if isinstance(key, int)}
        return dict(sorted(found.items())) if len(found) == len(row) else None

    def _reduced(self, matrix: Sparse) -> Vector:
        row: Vector = {
            (place, unit): Fraction(scale)
            for place, entry in matrix.items()
            for unit, scale in terms_of(entry)
        }
        for pivot, known in self._rows.items() if row else ():
            if scale := row.get(pivot):
                for key, value in known.items():
                    row[key] = row.get(key, 0) - scale * value
        return {key: value for key, value in row.items() if value}


def real_matrices(matrices: Sequence[Matrix], size: int) -> np.ndarray:
    """float64 `[matrices, d, d]`. With complex entries, a + bi is the block [[a, -b], [b, a]]."""
    entries = [entry for matrix in matrices for row in matrix for entry in row]
    values = np.array(list(map(complex, entries)), dtype=complex).reshape(-1, size, size)
    if all(entry == conjugate(entry) for entry in set(entries) if isinstance(entry, Irrational)):
        return values.real + 0.0
    return np.kron(values.real, np.eye(2)) + np.kron(values.imag, [[0, -1], [1, 0]]) + 0.0


def in_real_span(basis: np.ndarray, matrices: np.ndarray) -> bool:
    """To within rounding, so it serves only to refuse input and to word a message."""
    if not len(basis):
        return not matrices.any()
    rows, targets = (each.reshape(len(each), matrices[0].size) for each in (basis, matrices))
    rows = rows / np.abs(rows).max(axis=1, keepdims=True)
    misses = targets.T - rows.T @ np.linalg.lstsq(rows.T, targets.T)[0]
    return bool((np.abs(misses).max(axis=0) <= _TOLERANCE * np.abs(targets).max(axis=1)).all())
