"""Solve brackets for matrices by Levenberg-Marquardt, holding the matrices apart."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from algebra_dsl.budget import Budget, Meter
from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations.descent import levenberg_marquardt
from algebra_dsl.representations.evaluation import trace_form
from algebra_dsl.representations.exactness import bracket_residual
from algebra_dsl.representations.lie.points import find_geometry, nilpotency
from algebra_dsl.theory import Theory
from algebra_dsl.theory.brackets import structure_constants

MAX_LIE_GENERATORS = 64
MAX_GIVEN_LIE_GENERATORS = 256
"""Where the theory is given by matrices, so that none are searched for."""
_STARTS = 8
_STEPS = 80
_MOST_UNKNOWNS = 1_000
_SOLVED = 1e-12
_DEGENERATE = 1e-8
_LONGEST = 100
"""Matrices this many times their expected size are running off towards a mere limit."""


def constants_of(theory: Theory) -> np.ndarray:
    """The structure constants, unless there are too many generators to make matrices for."""
    count = len(theory.generators)
    most = MAX_GIVEN_LIE_GENERATORS if theory.given_by else MAX_LIE_GENERATORS
    if theory.kind == "lie" and not 1 <= count <= most:
        raise AlgebraError(
            f"{theory.name} has {count} generators, and matrices are made for "
            f"Lie algebras of 1 to {most}",
            theory.span,
        )
    return structure_constants(theory)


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


def search_brackets(constants: np.ndarray, dim: int, seed: int, meter: Meter) -> np.ndarray | None:
    """Independent matrices of size `dim`, or None if no start leads to any."""
    rng = np.random.default_rng(seed)
    count, scale = len(constants), np.abs(constants).max()
    for pattern in _patterns(constants, dim):
        if not count <= pattern.sum() <= _MOST_UNKNOWNS / count:
            continue
        for _ in range(_STARTS):
            start = pattern * rng.standard_normal((count, dim, dim)) / np.sqrt(dim)
            if (found := _solve(start, pattern, constants / scale, meter)) is not None:
                return _tidy(found * scale)
    full = np.ones((dim, dim), dtype=bool)
    starts = _cartan_starts(constants, dim, rng) if count * dim**2 <= _MOST_UNKNOWNS else ()
    for start in islice(starts, _STARTS):
        if (found := _solve(start, full, constants / scale, meter)) is not None:
            return found * scale
    return None


def project_brackets(theory: Theory, start: np.ndarray) -> tuple[np.ndarray, float]:
    """Independent matrices near `start` that satisfy the brackets, and their relative error.

    If there are none nearby, `start` comes back with its own error.
    """
    constants = constants_of(theory)
    if not np.isfinite(start).all():
        return start, np.inf
    scale, free = np.abs(constants).max() or 1.0, np.ones(start.shape[1:], dtype=bool)
    found = None
    if start.size <= _MOST_UNKNOWNS:
        found = _solve(start / scale, free, constants / scale, Meter(Budget()))
    matrices = start if found is None else found * scale
    return matrices, bracket_residual(matrices, constants)


def _patterns(constants: np.ndarray, dim: int) -> Iterator[np.ndarray]:
    """Which entries may be nonzero. Triangular and affine matrices have the simpler groups."""
    full = np.ones((dim, dim), dtype=bool)
    if nilpotency(constants.transpose(0, 2, 1)) is not None:
        yield np.triu(full, 1)
    yield full & (np.arange(dim) < dim - 1)[:, None]
    yield full


def _cartan_starts(
    constants: np.ndarray, dim: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """For a semisimple algebra: random matrices, skew where the Killing form is negative and else
    symmetric, as solutions can be."""
    values, vectors = np.linalg.eigh(trace_form(constants))
    while np.abs(values).min() > _DEGENERATE * np.abs(values).max():
        drawn = rng.standard_normal((len(constants), dim, dim)) / np.sqrt(2 * dim)
        yield np.tensordot(vectors, drawn + np.sign(values)[:, None, None] * drawn.mT, 1)


def _solve(
    matrices: np.ndarray, pattern: np.ndarray, constants: np.ndarray, meter: Meter
) -> np.ndarray | None:
    floor = independence_floor(constants)

    def cost(point: np.ndarray) -> float:
        return float(np.linalg.norm(_errors(point, constants, floor)))

    def linearize(point: np.ndarray) -> Callable[[float], np.ndarray]:
        errors = _errors(point, constants, floor)
        meter.check(2 * errors.nbytes * len(point) * pattern.sum())
        jacobian = _jacobian(point, pattern, constants, floor)
        normal, gradient = jacobian.T @ jacobian, jacobian.T @ errors

        def step(damping: float) -> np.ndarray:
            ridge = (damping * np.linalg.norm(errors) + 1e-13) * np.eye(len(normal))
            trial = point.copy()
            trial[:, pattern] -= np.linalg.solve(normal + ridge, gradient).reshape(len(trial), -1)
            return trial

        return step

    steps = levenberg_marquardt(matrices, cost, linearize, 0.1)
    for best in islice(steps, _STEPS):
        if best.damping > 1e6 or np.abs(best.point).max() > _LONGEST:
            break
        errors = _errors(best.point, constants, floor)
        if np.abs(errors[: -len(matrices)]).max() < _SOLVED and errors.max() < floor / 2:
            # One more step reaches rounding level, which large constants magnify.
            return next(steps).point
    return None


def _errors(matrices: np.ndarray, constants: np.ndarray, floor: float) -> np.ndarray:
    """The errors of the brackets, then how far each singular value falls short of the floor."""
    spread = np.linalg.svd(matrices.reshape(len(matrices), -1), compute_uv=False)
    return np.append(bracket_errors(matrices, constants), np.maximum(floor - spread, 0))


def _jacobian(
    matrices: np.ndarray, pattern: np.ndarray, constants: np.ndarray, floor: float
) -> np.ndarray:
    """Of `_errors`, in the entries of each matrix that `pattern` leaves free."""
    count, dim, _ = matrices.shape
    first, second = np.triu_indices(count, 1)
    pairs, units = np.arange(len(first)), np.eye(dim * dim)[pattern.ravel()].reshape(-1, dim, dim)
    commutators = matrices[:, None] @ units - units @ matrices[:, None]
    brackets = -constants[first, second, :, None, None, None] * units
    brackets[pairs, second] += commutators[first]
    brackets[pairs, first] -= commutators[second]
    brackets = brackets.reshape(len(pairs), -1, dim * dim).transpose(0, 2, 1)
    left, spread, right = np.linalg.svd(matrices.reshape(count, -1), full_matrices=False)
    shortfalls = -np.einsum("s,ks,se->ske", spread < floor, left, right[:, pattern.ravel()])
    return np.vstack([*brackets, shortfalls.reshape(count, -1)])


def _tidy(matrices: np.ndarray) -> np.ndarray:
    """Rigid motions in the basis where their rotations are orthogonal."""
    action = find_geometry(matrices)
    return action.basis @ matrices @ np.linalg.inv(action.basis) if action.rotates else matrices
