"""Random planar sets as rasters, and the true value of a term on them."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from algebra_dsl.theory import Apply, Term, Variable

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


def true_set(term: Term, sets: Mapping[str, Tensor]) -> Tensor:
    match term:
        case Variable(name):
            return sets[name]
        case Apply(operation, (left, right)):
            return OPERATIONS[operation](true_set(left, sets), true_set(right, sets))
    raise ValueError(f"not a lattice term: {term}")


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union for each pair; NaN where both are empty."""
    return (first & second).sum((1, 2)) / (first | second).sum((1, 2))
