"""Find isolated symmetries in any basis: solve f(M x) = f(x) for M from many random starts."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from scipy.linalg import expm

from algebra_dsl.discovery.symmetries.function import Function, whitening_of

MOST_SEARCHED = 6
"""With more coordinates, a random start is seldom near a symmetry."""

_STARTS = {2: 128, 3: 1024}
_MOST_STARTS = 4096
_SCREENING_POINTS = 16
_ROUNDS = ((48, 3), (24, 3), (10, 8))
"""How many matrices go on, and for how many steps."""
_LONGEST_STEP = 0.4
_BALANCING_STEPS = 10
_BALANCING_POINTS = 512


def solutions(function: Function, seen: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Matrices that nearly keep the function, each with coordinates in which it is near a rotation.

    A finite group is a group of rotations and reflections in some coordinates. If the inputs have
    its symmetry too, their whitening gives those. Otherwise the gradients do.
    """
    size = seen.shape[2]
    whitening, _ = whitening_of(seen)
    balanced = _balanced(function, whitening, seen.shape[1:])
    count = 4 * size**2 + _SCREENING_POINTS
    spherical = _normal(count, *seen.shape[1:]) @ np.linalg.inv(balanced).T
    for points, coordinates in ((seen[:count], whitening), (spherical, balanced)):
        if len(function.where_defined(points)[0]) < size**2:
            continue
        fit = InvarianceFit(function, points, coordinates)
        turns = _random_turns(_STARTS.get(size, _MOST_STARTS), size)
        # Mirrors that nearly hold would crowd out the rotations.
        for is_chosen in (np.linalg.det(turns) > 0, np.linalg.det(turns) < 0):
            matrices = np.linalg.inv(coordinates) @ turns[is_chosen] @ coordinates
            for kept, steps in _ROUNDS:
                matrices = fit.solved(fit.best(matrices, kept), steps)
            yield from ((each, coordinates) for each in matrices)


class InvarianceFit:
    """f(M x) = f(x) at some points, each scaled so that none dominates."""

    def __init__(self, function: Function, points: np.ndarray, coordinates: np.ndarray) -> None:
        self._function, self._to, self._back = function, coordinates, np.linalg.inv(coordinates)
        self._points, gradients = function.where_defined(points)
        self._values = function.mixed_values(self._points)
        sizes = np.linalg.norm(gradients @ self._back, axis=(2, 3))
        sizes *= np.linalg.norm(self._points @ coordinates.T, axis=(1, 2))[:, None]
        sizes += np.median(sizes, 0)
        self._weights = 1 / np.where(sizes > 0, sizes, np.inf)

    def best(self, matrices: np.ndarray, count: int) -> np.ndarray:
        """Those that change the function least. The identity comes last."""
        few = slice(_SCREENING_POINTS)
        moved = self._points[few] @ matrices[:, None].mT
        values = self._function.mixed_values(moved.reshape(-1, *moved.shape[2:]))
        gaps = values.reshape(len(matrices), *self._values[few].shape) - self._values[few]
        costs = np.abs(gaps * self._weights[few]).mean((1, 2))
        is_idle = np.trace(matrices, axis1=1, axis2=2) > matrices.shape[1] - 0.02
        return matrices[np.lexsort([costs, is_idle])[:count]]

    def solved(self, matrices: np.ndarray, steps: int) -> np.ndarray:
        """By damped Gauss-Newton steps that keep the determinant, as a finite group does."""
        count, size = matrices.shape[:2]
        for _ in range(steps):
            moved = (self._points @ matrices[:, None].mT).reshape(-1, *self._points.shape[1:])
            values, gradients = self._function.linearised(moved)
            slopes = (gradients @ self._back).mT @ (moved @ self._to.T)[:, None]
            weights = self._weights.reshape(-1, 1)
            with np.errstate(invalid="ignore"):
                gaps = (values.reshape(count, -1, 1) - self._values.reshape(-1, 1)) * weights
                slopes = _traceless(slopes).reshape(count, -1, size**2) * weights
            gaps, slopes = (np.nan_to_num(each, posinf=0, neginf=0) for each in (gaps, slopes))
            normal = slopes.mT @ slopes
            damping = gaps.mT @ gaps / 10 + 1e-10 * normal.max((1, 2), keepdims=True) + 1e-30
            moves = -np.linalg.solve(normal + damping * np.eye(size**2), slopes.mT @ gaps)
            moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True) / _LONGEST_STEP, 1)
            moves = _traceless(moves.reshape(count, size, size))
            matrices = self._back @ expm(moves) @ self._to @ matrices
        return matrices


def _balanced(function: Function, coordinates: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Coordinates in which the gradients at normal points have no preferred direction."""
    for step in range(_BALANCING_STEPS):
        back = np.linalg.inv(coordinates)
        _, gradients = function.where_defined(_normal(_BALANCING_POINTS, *shape) @ back.T)
        gradients = gradients @ back
        sizes = np.linalg.norm(gradients, axis=(2, 3))
        units = (gradients[sizes > 0] / sizes[sizes > 0][:, None, None]).reshape(-1, shape[1])
        variances, axes = np.linalg.eigh(units.T @ units)
        logs = np.log(variances + 0.01 * variances.mean() + 1e-30)
        coordinates = axes * np.exp((logs - logs.mean()) / (2 + step / 2)) @ axes.T @ coordinates
    return coordinates


def _random_turns(count: int, size: int) -> np.ndarray:
    """Half of them square to 1: a random orthogonal matrix is seldom near such a one."""
    axes = np.linalg.qr(_normal(count, size, size))[0]
    turns = axes * np.sign(_normal(count, 1, size))
    turns[::2] = turns[::2] @ axes[::2].mT
    return turns


def _traceless(matrices: np.ndarray) -> np.ndarray:
    size = matrices.shape[-1]
    return matrices - np.trace(matrices, axis1=-2, axis2=-1)[..., None, None] * np.eye(size) / size


def _normal(*shape: int) -> np.ndarray:
    return torch.randn(shape, dtype=torch.float64, device="cpu").numpy()
