"""Solve brackets for matrices by Levenberg-Marquardt, holding the matrices apart."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from algebra_dsl.representations.lie_actions import find_action, nilpotency

_STARTS = 8
_STEPS = 80
_MOST_UNKNOWNS = 1_000
_SOLVED = 1e-12
_LONGEST = 100
"""Matrices this many times their expected size are running off towards a mere limit."""


def bracket_errors(matrices: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """[X_i, X_j] - sum over k of c_ijk X_k, for each i < j."""
    first, second = np.triu_indices(len(matrices), 1)
    left, right = matrices[first], matrices[second]
    return left @ right - right @ left - np.tensordot(constants[first, second], matrices, 1)


def independence_floor(constants: np.ndarray) -> float:
    """How far apart to hold the matrices: a bound on the least singular value of their stack.

    Zero satisfies every bracket. The bound is below the size that the brackets themselves force.
    """
    return 0.5 * float(np.abs(constants[constants != 0]).min(initial=1))


def search_brackets(constants: np.ndarray, dim: int, seed: int) -> np.ndarray | None:
    """Independent matrices of size `dim`, or None if no start leads to any."""
    rng = np.random.default_rng(seed)
    scale = np.abs(constants).max()
    for pattern in _patterns(constants, dim):
        free = np.broadcast_to(pattern, (len(constants), dim, dim))
        if pattern.sum() < len(constants) or free.sum() > _MOST_UNKNOWNS:
            continue
        for _ in range(_STARTS):
            start = free * rng.standard_normal(free.shape) / np.sqrt(dim)
            if (found := _solve(start, free.ravel(), constants / scale)) is not None:
                return _tidy(found * scale)
    return None


def _patterns(constants: np.ndarray, dim: int) -> Iterator[np.ndarray]:
    """Which entries may be nonzero. Triangular and affine matrices have the simpler groups."""
    full = np.ones((dim, dim), dtype=bool)
    if nilpotency(constants.transpose(0, 2, 1)) is not None:
        yield np.triu(full, 1)
    yield full & (np.arange(dim) < dim - 1)[:, None]
    yield full


def _solve(matrices: np.ndarray, free: np.ndarray, constants: np.ndarray) -> np.ndarray | None:
    damping, floor = 0.1, independence_floor(constants)
    errors = _errors(matrices, constants, floor)
    for _ in range(_STEPS):
        if np.abs(errors[: -len(matrices)]).max() < _SOLVED and errors.max() < floor / 2:
            return matrices
        if damping > 1e6 or np.abs(matrices).max() > _LONGEST:
            break
        jacobian = _jacobian(matrices, constants, floor)[:, free]
        normal = (jacobian.T @ jacobian).toarray()
        normal[np.diag_indices_from(normal)] += damping * np.linalg.norm(errors) + 1e-13
        trial = matrices.copy()
        trial.ravel()[free] -= np.linalg.solve(normal, jacobian.T @ errors)
        trial_errors = _errors(trial, constants, floor)
        if np.linalg.norm(trial_errors) < np.linalg.norm(errors):
            matrices, errors, damping = trial, trial_errors, damping / 3
        else:
            damping *= 8
    return None


def _errors(matrices: np.ndarray, constants: np.ndarray, floor: float) -> np.ndarray:
    """The errors of the brackets, then how far each singular value falls short of the floor."""
    spread = np.linalg.svd(matrices.reshape(len(matrices), -1), compute_uv=False)
    return np.append(bracket_errors(matrices, constants), np.maximum(floor - spread, 0))


def _jacobian(matrices: np.ndarray, constants: np.ndarray, floor: float) -> sparse.csc_array:
    count, dim, _ = matrices.shape
    first, second = np.triu_indices(count, 1)
    one, pick = np.eye(dim), sparse.eye_array(count).tocsr()
    # Row by row, [X, Y] = (X (x) 1 - 1 (x) X^T) Y.
    commutators = [sparse.coo_array(np.kron(x, one) - np.kron(one, x.T)) for x in matrices]
    entries = sparse.eye_array(dim * dim)

    def varying(fixed: np.ndarray, varied: np.ndarray) -> sparse.sparray:
        blocks = sparse.block_diag([commutators[index] for index in fixed])
        return blocks @ sparse.kron(pick[varied], entries)

    combinations = sparse.kron(sparse.coo_array(constants[first, second]), entries)
    brackets = varying(first, second) - varying(second, first) - combinations
    left, spread, right = np.linalg.svd(matrices.reshape(count, -1), full_matrices=False)
    shortfalls = -np.einsum("s,ks,se->ske", spread < floor, left, right).reshape(count, -1)
    return sparse.csc_array(sparse.vstack([brackets, sparse.coo_array(shortfalls)]))


def _tidy(matrices: np.ndarray) -> np.ndarray:
    """Rigid motions in the basis where their rotations are orthogonal."""
    action = find_action(matrices)
    return action.basis @ matrices @ np.linalg.inv(action.basis) if action.rotates else matrices
