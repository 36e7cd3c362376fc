"""Random planar sets as rasters, their operations, and how alike two are."""

from __future__ import annotations

import torch
from torch import Tensor

SIDE = 24
OPERATIONS = {"meet": torch.logical_and, "join": torch.logical_or}

_MOST_SITES = 10


def random_sets(count: int) -> Tensor:
    """`[count, SIDE, SIDE]` booleans. A set has 1-10 inside and 1-10 outside sites, uniform on
    the square, and holds the pixels whose nearest site is an inside one."""
    centres = (torch.arange(SIDE) + 0.5) / SIDE
    pixels = torch.cartesian_prod(centres, centres)

    def distance_to_sites() -> Tensor:
        sites = torch.rand(int(torch.randint(1, _MOST_SITES + 1, ())), 2)
        return torch.cdist(sites, pixels).amin(0)

    rasters = [distance_to_sites() < distance_to_sites() for _ in range(count)]
    return torch.stack(rasters).view(count, SIDE, SIDE)


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union for each pair; NaN where both are empty."""
    return (first & second).sum((1, 2)) / (first | second).sum((1, 2))
