"""Average over the rotations of the axes that a cloud leaves free, as points on a line do.

A *design* is a few rotations whose weighted mean is that of all rotations, for polynomials up to
some degree. Averaging over one removes from an output what the free axes would leave to chance.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import combinations, product

import numpy as np
import torch
from scipy.special import roots_jacobi
from torch import Tensor

from algebra_dsl.actions.symmetrize.frames import Frames, ramp, require_few_frames
from algebra_dsl.actions.symmetrize.stage import require_few_copies
from algebra_dsl.kernels.exportable import is_exporting, places_of
from algebra_dsl.nn.modes import like
from algebra_dsl.representations.spaces.space import tensor_matrices

FLAT = 1e-3
"""A direction is unreliable if it stands out by less than this share of the longest vector."""


def further_turns(frames: Frames, free: Tensor, degree: int, unit: float) -> Frames:
    """For each frame, turns of the axes from each one on that is `free`, `[frames, axes]`."""
    count, size = frames.axes.shape[:2]
    owners, weights = torch.arange(count, device=free.device), free.new_ones(count)
    turns = torch.eye(size).to(free).expand(count, size, size)
    is_turned = torch.zeros_like(owners, dtype=torch.bool)
    reaches = frames.reaches.clamp(min=unit)
    for fixed in range(size - 1):
        # The turns for an earlier axis serve this one too, unless it is much flatter still.
        ratios = (reaches[:, fixed] / reaches[:, fixed - 1] / FLAT**2)[owners]
        shares = free[owners, fixed] * (1 - is_turned * ramp(ratios, 1, 4))
        kept, turned = places_of(shares < 1)[0], places_of(shares > 0)[0]
        if not (is_exporting() or len(turned)):
            continue
        matrices, parts = (
            like(torch.from_numpy(each), free) for each in _design(size, fixed, degree)
        )
        owners = torch.cat([owners[kept], owners[turned, None].expand(-1, len(parts)).flatten()])
        require_few_frames(frames.owners[owners])
        weights = torch.cat(
            [(weights * (1 - shares))[kept], (weights * shares)[turned].outer(parts).flatten()]
        )
        turns = torch.cat([turns[kept], (turns[turned, None] @ matrices).flatten(0, 1)])
        is_turned = torch.cat([is_turned[kept], is_turned.new_ones(turned.shape[0] * len(parts))])
    return Frames(owners, weights, turns, frames.reaches[owners])


def mean_over_turns(values: Tensor, size: int, fixed: int, rank: int) -> Tensor:
    """Of tensors `[..., size^rank]`, over all rotations of the axes `fixed` and up."""
    return (
        values @ like(torch.from_numpy(_projection(size, fixed, rank)), values) if rank else values
    )


@lru_cache(maxsize=64)
def _projection(size: int, fixed: int, rank: int) -> np.ndarray:
    turns = np.array([_plane(size, i, j) for i, j in combinations(range(fixed, size), 2)])
    flows = tensor_matrices([turns] * rank, len(turns), len(turns))
    speeds, basis = np.linalg.eigh((flows.mT @ flows).sum(0))
    still = basis[:, speeds < 0.5]  # The squared speeds are whole numbers.
    return still @ still.T


@lru_cache(maxsize=64)
def _design(size: int, fixed: int, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Rotations of the axes `fixed` and up, and their weights."""
    free = size - fixed
    if free > 3 and degree <= 3:
        matrices = np.tile(np.eye(size), (len(turns := _signed_shifts(free, degree)), 1, 1))
        matrices[:, fixed:, fixed:] = turns
        return matrices, np.full(len(turns), 1 / len(turns))
    # Euler's angles, each at the nodes of its Gauss quadrature.
    matrices, weights = np.eye(size)[None], np.ones(1)
    for axis in (axis for first in range(fixed, size) for axis in range(size - 2, first - 1, -1)):
        angles, parts = np.arange(degree + 1) * 2 * np.pi / (degree + 1), np.ones(degree + 1)
        if axis < size - 2:
            cosines, parts = roots_jacobi(degree // 2 + 1, *[(size - axis - 3) / 2] * 2)
            angles = np.arccos(cosines)
        require_few_copies(len(matrices) * len(angles), "rotations")
        plane, angles = _plane(size, axis, axis + 1), angles[:, None, None]
        turns = np.eye(size) + np.sin(angles) * plane + (1 - np.cos(angles)) * plane @ plane
        matrices = (matrices[:, None] @ turns).reshape(-1, size, size)
        weights = np.outer(weights, parts / parts.sum()).ravel()
    return matrices, weights


def _signed_shifts(size: int, degree: int) -> np.ndarray:
    """In four dimensions and more, these are far fewer than Euler's angles would give."""
    if degree == 1:
        signs = [
            [a] * (size - 2) + ([b, a * b] if size % 2 else [a, a])
            for a, b in product((1, -1), repeat=2)
        ]
        return np.array(signs)[:, None] * np.eye(size)
    require_few_copies(size * 2 ** (size - 1), "rotations")
    shifts = np.array([np.roll(np.eye(size), step, 0) for step in range(size)])
    every = (np.array([*product((1, -1), repeat=size)])[:, None, None] * shifts).reshape(
        -1, size, size
    )
    return every[np.linalg.det(every) > 0]


def _plane(size: int, first: int, second: int) -> np.ndarray:
    plane = np.outer(np.eye(size)[second], np.eye(size)[first])
    return plane - plane.T
