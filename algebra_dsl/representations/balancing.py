"""The basis in which matrices are as short as they can be.

It exists just when the space is a sum of irreducible pieces, and there the orthogonal complement
of an invariant subspace is invariant. A compact group's matrices are orthogonal in it.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from algebra_dsl.representations.evaluation import Floats

_ROUNDING = 1e-14
_SETTLED_STEP = 1e-3
_WORST_CONDITION = 1e5
_MOST_STEPS = 60


def is_balanced(matrices: Floats) -> bool:
    """Whether the sum of the commutators of each matrix with its transpose is zero."""
    return bool(np.linalg.norm(_imbalance(matrices)) <= _noise(matrices))


def balancing_change(matrices: Floats) -> Floats | None:
    """C such that the matrices C^-1 M C are balanced, by Newton's method; None if there is none.

    Where there is none, as for translations, the imbalance shrinks too, but the steps do not.
    """
    change, step = np.eye(matrices.shape[-1]), 0.0
    for _ in range(_MOST_STEPS):
        if is_balanced(matrices):
            return change if step < _SETTLED_STEP else None
        values, vectors = np.linalg.eigh(_newton_step(matrices))
        step = float(np.abs(values).max())
        stretches = np.exp(values / max(step, 1.0))
        forward, back = (vectors * stretches) @ vectors.T, (vectors / stretches) @ vectors.T
        matrices, change = back @ matrices @ forward, change @ forward
        if np.linalg.cond(change) > _WORST_CONDITION:
            break
    return None


def _noise(matrices: Floats) -> float:
    return _ROUNDING * max(float(np.square(matrices).sum()), 1.0)


def _imbalance(matrices: Floats) -> Floats:
    return (matrices @ matrices.mT - matrices.mT @ matrices).sum(axis=0)


def _newton_step(matrices: Floats) -> Floats:
    size = matrices.shape[-1]

    def curvature(flat: Floats) -> Floats:
        direction = flat.reshape(size, size)
        brackets = direction @ matrices - matrices @ direction
        total = (brackets @ matrices.mT - matrices.mT @ brackets).sum(axis=0)
        return (total + total.T).ravel()

    operator = LinearOperator((size * size, size * size), curvature, dtype=float)
    gradient = _imbalance(matrices).ravel()
    step, _ = cg(operator, gradient, rtol=1e-6, atol=_noise(matrices) / 4, maxiter=20 * size)
    return step.reshape(size, size)
