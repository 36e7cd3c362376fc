"""What the matrices of a Lie algebra do to points, read from the matrices alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space, orth, sqrtm

TOLERANCE = 1e-9
_CANCELLED = 1e-10


@dataclass(frozen=True)
class PointGeometry:
    """How a matrix group moves the points of R^dimension.

    In `basis @ g @ inv(basis)`, the first `dimension` rows and columns are the linear part of g,
    and a further column, if there is one, is its translation.
    """

    basis: np.ndarray
    dimension: int
    rotates: bool
    """The linear parts are all the rotations of the plane or of space, and nothing else."""
    translates: bool
    """Every translation is in the group."""


def find_geometry(generators: np.ndarray) -> PointGeometry:
    """Put homogeneous coordinates last, and make rotations orthogonal, whatever basis is given."""
    count, size, _ = generators.shape
    basis, dimension = _affine_basis(generators)
    affine = basis @ generators @ np.linalg.inv(basis)
    linear, shifts = affine[:, :dimension, :dimension], affine[:, :dimension, dimension:]
    turns = span_dimension(linear)
    translates = size > dimension and count == turns + dimension
    metric = _invariant_metric(linear) if turns == dimension * (dimension - 1) // 2 else None
    if metric is None or not (translates or np.abs(shifts).max(initial=0) < TOLERANCE):
        return PointGeometry(basis, dimension, rotates=False, translates=translates)
    basis[:dimension] = sqrtm(metric).real @ basis[:dimension]
    return PointGeometry(basis, dimension, rotates=True, translates=translates)


def nilpotency(generators: np.ndarray) -> int | None:
    """The least k such that every product of k generators is zero, if there is one."""
    size = generators.shape[-1]
    scaled = generators / np.abs(generators).max()
    image = np.eye(size)
    for length in range(1, size + 1):
        columns = np.hstack(list(scaled @ image))
        if np.abs(columns).max() < TOLERANCE:
            return length
        image = orth(columns, rcond=TOLERANCE)
    return None


def nonzero_powers(matrix: np.ndarray) -> Iterator[np.ndarray]:
    """The first powers, with what cancels to rounding set to zero, until nothing is left."""
    power = matrix
    for _ in matrix:
        if not power.any():
            return
        yield power
        product = power @ matrix
        power = product * (abs(product) > _CANCELLED * (abs(power) @ abs(matrix)))


def is_nilpotent(matrix: np.ndarray) -> bool:
    """Unlike `nilpotency`, it does not take a small entry for zero."""
    return sum(1 for _ in nonzero_powers(matrix)) < len(matrix)


def are_independent(matrices: np.ndarray) -> bool:
    """Whatever the scale of each."""
    sizes = np.abs(matrices).max(axis=(1, 2), keepdims=True)
    return span_dimension(matrices / np.where(sizes, sizes, 1)) == len(matrices)


def span_dimension(matrices: np.ndarray) -> int:
    return int(np.linalg.matrix_rank(matrices.reshape(len(matrices), -1), tol=TOLERANCE))


def _affine_basis(generators: np.ndarray) -> tuple[np.ndarray, int]:
    """A basis whose last coordinate no generator changes, if there is exactly one such."""
    size = generators.shape[-1]
    constant = null_space(np.vstack(list(generators.transpose(0, 2, 1))), rcond=TOLERANCE)
    if constant.shape[1] != 1:
        return np.eye(size), size
    pivot = int(np.abs(constant).argmax())
    return np.vstack([np.delete(np.eye(size), pivot, 0), constant.T / constant[pivot]]), size - 1


def _invariant_metric(linear: np.ndarray) -> np.ndarray | None:
    """The inner product, of determinant 1, that the linear parts keep in the plane or in space."""
    size = linear.shape[-1]
    if size not in (2, 3):
        return None
    units = np.eye(size * size).reshape(-1, 1, size, size)
    change = linear.transpose(0, 2, 1) @ units + units @ linear
    conditions = np.concatenate([change, units - units.swapaxes(-1, -2)], axis=1)
    solutions = null_space(conditions.reshape(size * size, -1).T, rcond=TOLERANCE)
    if solutions.shape[1] != 1:
        return None
    metric = solutions.reshape(size, size)
    metric = metric * np.sign(np.trace(metric))
    if np.linalg.eigvalsh(metric).min() < TOLERANCE:
        return None
    return metric / np.linalg.det(metric) ** (1 / size)
