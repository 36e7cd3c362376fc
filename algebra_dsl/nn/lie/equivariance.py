"""Measure how far a function of point clouds is from commuting with a group."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from algebra_dsl.nn.lie.lifts import Lift

FLOAT32_TOLERANCE = 1e-5
_MOTIONS = 8
_STANDARD_ERRORS = 6

Action = Callable[[Tensor, Tensor], Tensor]
"""(matrix of the group, tensor in float64) -> the moved tensor."""


@dataclass(frozen=True)
class Trial:
    coordinates: Tensor
    """Those of the motion g."""
    sides: tuple[Tensor, Tensor]
    """f(g.x) and g.f(x)."""
    error: float
    """Their largest difference over their largest entry; infinite if either is not finite."""


def random_clouds(lift: Lift, count: int, size: int, rng: torch.Generator) -> Tensor:
    return lift.spread * torch.randn(count, size, lift.dimension, generator=rng)


def equivariance_trials(
    function: Callable[[Tensor], Tensor],
    lift: Lift,
    points: Tensor,
    rng: torch.Generator,
    on_outputs: Action = lambda _, outputs: outputs,
    draws: int = 1,
) -> Iterator[Trial]:
    """Compare f(g.x) with g.f(x) for random g. The motions are applied in float64.

    With several `draws` of a random function, the sides are means, and only the part of their
    difference that sampling noise cannot explain counts.
    """
    group = lift.group

    def outputs_at(cloud: Tensor) -> Tensor:
        return torch.stack([function(cloud.clone()) for _ in range(draws)]).cpu().double()

    unmoved = outputs_at(points)
    speeds = torch.linalg.matrix_norm(group.generators.detach().cpu().double(), 2)
    for _ in range(_MOTIONS if draws == 1 else 2):
        direction = torch.randn(group.count, generator=rng, dtype=torch.float64)
        coordinates = lift.spread * direction / speeds
        element = group.exp(coordinates)
        lhs = outputs_at(lift.move(element, points.cpu().double()).to(points))
        rhs = on_outputs(element, unmoved)
        noise = _STANDARD_ERRORS * ((lhs.var(0) + rhs.var(0)) / draws).sqrt() if draws > 1 else 0
        lhs, rhs = lhs.mean(0), rhs.mean(0)
        yield Trial(coordinates, (lhs, rhs), relative_gap(lhs, rhs, noise))


def relative_gap(lhs: Tensor, rhs: Tensor, noise: Tensor | float = 0) -> float:
    if lhs.shape != rhs.shape or not (lhs.isfinite().all() and rhs.isfinite().all()):
        return math.inf
    gap = float(((lhs - rhs).abs() - noise).max())
    return gap / float(torch.maximum(lhs.abs(), rhs.abs()).max()) if gap > 0 else 0.0
