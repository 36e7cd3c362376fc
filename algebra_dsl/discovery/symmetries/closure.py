"""Move matrices to the nearest ones whose span is closed under the bracket, to rounding."""

from __future__ import annotations

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from algebra_dsl.discovery.symmetries.spectrum import orthonormal

CLOSED = 1e-11

_STEPS = 30
_INNER_STEPS = 100


def openness(generators: np.ndarray) -> float:
    """The largest part of a bracket that lies outside the span, for an orthonormal basis."""
    return float(np.abs(_Brackets(generators).outside).max())


def closed(generators: np.ndarray) -> np.ndarray | None:
    """By damped Gauss-Newton steps. None if they reach no Lie algebra."""
    for _ in range(_STEPS):
        here = _Brackets(generators)
        if (error := np.abs(here.outside).max()) <= CLOSED / 100:
            break
        # Closed algebras are not isolated, so an undamped step would slide along them.
        step = lsqr(here.derivative(), -here.outside.ravel(), damp=error, iter_lim=_INNER_STEPS)[0]
        generators = here.basis + step.reshape(here.basis.shape)
    return generators if openness(generators) <= CLOSED else None


class _Brackets:
    def __init__(self, generators: np.ndarray) -> None:
        self._rows = orthonormal(generators)
        self.basis = self._rows.reshape(generators.shape)
        brackets = _skew(self.basis[:, None] @ self.basis)
        self._constants = np.tensordot(brackets, self.basis, ((2, 3), (1, 2)))
        self.outside = self._across(brackets)

    def derivative(self) -> LinearOperator:
        """Of `outside`, for a change of the basis at right angles to its span."""
        basis, constants, shape = self.basis, self._constants, self.outside.shape

        def forward(flat: np.ndarray) -> np.ndarray:
            step = self._across(flat.reshape(basis.shape))
            moved = _skew(step[:, None] @ basis + basis[:, None] @ step)
            return self._across(moved - np.tensordot(constants, step, 1)).ravel()

        def backward(flat: np.ndarray) -> np.ndarray:
            weights = self._across(flat.reshape(shape))
            skew = _skew(weights)
            moved = (skew @ basis.mT).sum(1) + (basis.mT[:, None] @ skew).sum(0)
            return self._across(moved - np.tensordot(constants, weights, ((0, 1), (0, 1)))).ravel()

        return LinearOperator((self.outside.size, basis.size), forward, backward, dtype=float)

    def _across(self, matrices: np.ndarray) -> np.ndarray:
        flat = matrices.reshape(-1, self._rows.shape[1])
        return (flat - flat @ self._rows.T @ self._rows).reshape(matrices.shape)


def _skew(pairs: np.ndarray) -> np.ndarray:
    return pairs - pairs.swapaxes(0, 1)
