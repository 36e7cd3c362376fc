"""A sparse basis of fractions for a Lie algebra that is known only roughly."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from scipy.linalg import null_space, qr

from algebra_dsl.discovery.symmetries.closure import CLOSED, openness
from algebra_dsl.discovery.symmetries.spectrum import orthonormal

_SLACKS = (0.4, 0.2, 0.1, 0.03, 0.01, *(10.0**-digits for digits in range(3, 13)))
_NEGLIGIBLE = 1e-6


def simplest_basis(generators: np.ndarray, fits: Callable[[np.ndarray], bool]) -> np.ndarray | None:
    """The closed algebra with the simplest fractions that `fits`, as an array of `Fraction`.

    Its basis is in reduced row echelon form, so each matrix has a 1 where the others have 0.
    """
    rows = orthonormal(generators)
    # Among equal entries, prefer those below the diagonal: a turn then runs anticlockwise.
    size = generators.shape[1]
    pivots = np.sort(qr(rows * (1 + 0.2 * np.tri(size).ravel()), pivoting=True)[2][: len(rows)])
    echelon = np.linalg.solve(rows[:, pivots], rows).reshape(generators.shape)
    for slack in _SLACKS:
        exact = np.vectorize(_simplest_fraction, otypes=[object])(echelon, slack)
        if fits(exact.astype(float)) and openness(exact.astype(float)) <= CLOSED / 1000:
            return exact
    return None


def _simplest_fraction(number: float, slack: float) -> Fraction:
    largest = 1
    while abs((near := Fraction(number).limit_denominator(largest)) - number) > slack:
        largest = 10 ** len(str(largest)) if largest >= 8 else 2 * largest
    return near


def natural_frame(generators: np.ndarray) -> np.ndarray:
    """Columns `[d, d]` in which the bilinear forms that the algebra keeps are as plain as can be.

    In tilted coordinates the entries are arbitrary numbers, and rounding each breaks the closure.
    In this frame, the usual algebras have their textbook matrices.
    """
    size, rng = generators.shape[1], np.random.default_rng(0)
    eye, basis = np.eye(size), orthonormal(generators).reshape(generators.shape)
    keeps = sum(
        (each := np.kron(matrix.T, eye) + np.kron(eye, matrix.T)).T @ each for matrix in basis
    )
    forms = null_space(keeps, 1e-13).T.reshape(-1, size, size)
    metric, other = np.tensordot(rng.normal(size=(2, len(forms))), forms, 1)
    metric = metric + metric.T
    values, vectors = np.linalg.eigh(metric)
    sees = np.abs(values) > _NEGLIGIBLE * np.abs(values).max()
    seen = vectors[:, sees]
    # This map commutes with the algebra, so its eigenspaces are the blocks.
    splitter = (seen.T @ other @ seen) / values[sees][:, None]
    columns, levels = [vectors[:, ~sees]], np.linalg.eigvals(splitter)
    near = np.abs(levels[:, None] - levels) <= _NEGLIGIBLE * np.abs(levels).max(initial=0)
    for place, level in enumerate(levels):
        is_real = abs(level.imag) <= _NEGLIGIBLE * abs(level)
        if near[place, :place].any() or (level.imag < 0 and not is_real):
            continue
        shifted = splitter - (level.real if is_real else level) * np.eye(len(splitter))
        block = seen @ np.linalg.svd(shifted)[2][-near[place].sum() :].conj().T
        lengths, turn = np.linalg.eigh(block.conj().T @ metric @ block)
        block = block @ turn / np.sqrt(np.abs(lengths).clip(min=1e-300))
        columns += [block] if is_real else [block.real, block.imag]
    return np.hstack(columns)


def in_rounded_frame(basis: np.ndarray, frame: np.ndarray, digits: int) -> np.ndarray:
    """`frame @ basis @ frame^-1` in fractions. It is exactly closed however `frame` is rounded."""
    whole: Any = np.round(frame / np.abs(frame).max() * 10**digits).astype(np.int64)
    rounded = sympy.Matrix(whole)
    inverse = np.array([[Fraction(x.p, x.q) for x in row] for row in rounded.inv().tolist()])
    return whole.astype(object) @ basis @ inverse
