"""A sparse basis, with simple fractions where they fit, for a Lie algebra that is known roughly."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

import numpy as np
from scipy.linalg import qr

from algebra_dsl.discovery.symmetries.closure import CLOSED, closed, openness
from algebra_dsl.discovery.symmetries.spectrum import orthonormal

TIDYING_COST = 2.5
"""Tidy matrices may change the function so many times more than those that fit best."""

_SLACKS = (0.4, 0.2, 0.1, 0.03, 0.01, *(10.0**-digits for digits in range(3, 13)))


def tidy_basis(
    rough: np.ndarray, whitening: np.ndarray, fits: Callable[[np.ndarray], bool]
) -> np.ndarray | None:
    """The simplest closed algebra near `rough` that `fits`, as fractions or else as floats.

    In tilted coordinates the entries are arbitrary numbers, and rounding each breaks the closure.
    """
    echelon = _echelon(rough)
    for slack in _SLACKS:
        exact = np.vectorize(_simplest_fraction, otypes=[object])(echelon, slack)
        if fits(exact.astype(float)) and openness(exact.astype(float)) <= CLOSED / 1000:
            return exact
    back = np.linalg.inv(whitening)
    white = closed(whitening @ rough @ back)
    near = None if white is None else closed(back @ white @ whitening)
    return _echelon(near) if near is not None and fits(near) else None


def _echelon(generators: np.ndarray) -> np.ndarray:
    """The basis in which each matrix has a 1 where the others have 0."""
    rows = orthonormal(generators)
    # Among equal entries, prefer those below the diagonal: a turn then runs anticlockwise.
    bias = 1 + 0.2 * np.tri(generators.shape[1]).ravel()
    pivots = np.sort(qr(rows * bias, pivoting=True)[2][: len(rows)])
    echelon = np.linalg.solve(rows[:, pivots], rows)
    echelon[:, pivots] = np.eye(len(rows))
    return echelon.reshape(generators.shape)


def _simplest_fraction(number: float, slack: float) -> Fraction:
    largest = 1
    while abs((near := Fraction(number).limit_denominator(largest)) - number) > slack:
        largest = 10 ** len(str(largest)) if largest >= 8 else 2 * largest
    return near
