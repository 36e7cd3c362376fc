"""Who each lifted point listens to, how much, and the relative element between them.

Every weight is continuous in the points. So a tie between neighbours, as on a grid, or a relative
element at a half turn cannot be decided one way before a motion and the other way after it.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from algebra_dsl.kernels.exportable import inverse, is_exporting, widened
from algebra_dsl.nn.lie.lifts import Lift, LiftedPoints, resolved
from algebra_dsl.nn.lie.maps import identity_like

_ENTRIES_AT_ONCE = 2**23


@dataclass(frozen=True)
class Neighbourhoods:
    """Each tensor begins `[batch, lifts, pairs]`; a point's `samples` lifts lie side by side."""

    sources: Tensor
    """Indices into the lifts of the whole batch, flattened."""
    inputs: Tensor
    """What the kernel sees: log(v^-1 u), then the orbits of u and of v."""
    weights: Tensor


def find_neighbourhoods(lift: Lift, count: int, points: Tensor, present: Tensor) -> Neighbourhoods:
    lifted = lift(torch.where(present[..., None], points, 0), present)
    inverses = inverse(lifted.elements, check=False)
    nearest = _nearest(lifted, inverses, present, count + 1)
    # [batch, u, sample of u, v, sample of v, size, size]
    relative = pick(inverses, nearest)[:, :, None] @ lifted.elements[:, :, :, None, None]
    if lifted.places is None:
        gaps = (relative[:, :, 0, :, 0] - identity_like(relative)).flatten(-2)
    else:
        gaps = pick(lifted.places, nearest) - lifted.places[:, :, None]
    weights = _taper(gaps.square().sum(-1), pick(present, nearest), count, lifted.resolution)
    nearest, relative = nearest[..., :count], relative[:, :, :, :count]

    itself = nearest == _numbers(present)[..., None]
    certainty = lifted.certainty[..., None] * pick(lifted.certainty, nearest)
    weights = weights * torch.where(itself, 1, certainty) / (count * lift.samples)
    clearance = lift.group.clearance(relative)
    relative = torch.where(clearance[..., None, None] > 0, relative, identity_like(relative))
    orbits = (
        lifted.orbits[:, :, None, None, None],
        pick(lifted.orbits, nearest)[:, :, None, :, None],
    )
    inputs = [lift.group.log(relative), *(each.expand(*clearance.shape, -1) for each in orbits)]
    sources = nearest[..., None] * lift.samples + torch.arange(lift.samples, device=nearest.device)
    parts = (
        sources[:, :, None].expand(clearance.shape),
        torch.cat(inputs, dim=-1),
        weights[:, :, None, :, None] * clearance,
    )
    return Neighbourhoods(*(part.flatten(3, 4).flatten(1, 2) for part in parts))


@torch.no_grad()
def _nearest(lifted: LiftedPoints, inverses: Tensor, present: Tensor, count: int) -> Tensor:
    """`[batch, points, count]`, nearest first, numbered through the batch. Padding comes last."""
    batch, size = present.shape
    entries = lifted.elements.shape[-1] ** 2 if lifted.places is None else 1
    found = []
    # In an exported graph the size of the batch is open, so nothing may depend on it.
    step = size if is_exporting() else max(1, _ENTRIES_AT_ONCE // max(1, batch * size * entries))
    for part in (slice(start, start + step) for start in range(0, size, step)):
        if lifted.places is None:
            relative = torch.einsum(
                "bvij,bujk->buvik", inverses[:, :, 0], lifted.elements[:, part, 0]
            )
            distances = torch.linalg.matrix_norm(relative - identity_like(relative))
        else:
            places = widened(lifted.places)
            distances = _distances(places[:, part], places)
        distances = distances.masked_fill(~present[:, None].to(distances.device), torch.inf)
        found.append(distances.topk(min(count, size), largest=False).indices)
    return torch.cat(found, dim=1).to(present.device) + _numbers(present)[:, :1, None]


def _distances(some: Tensor, others: Tensor) -> Tensor:
    if is_exporting():  # ONNX has no `cdist`.
        return (some[:, :, None] - others[:, None]).square().sum(-1).sqrt()
    return torch.cdist(some, others)


def _taper(squared_distances: Tensor, present: Tensor, count: int, resolution: Tensor) -> Tensor:
    """Weights for the nearest `count`, which reach zero at the distance of the next."""
    weights = present[..., :count].to(squared_distances)
    if present.shape[-1] <= count:
        return weights
    edge = squared_distances[..., count:]
    tapered = (edge - squared_distances[..., :count]).relu() / torch.where(edge > 0, edge, 1)
    tapered = tapered * resolved(edge.detach().sqrt(), resolution[..., None])
    return weights * torch.where(present[..., count:], tapered, 1)


def _numbers(present: Tensor) -> Tensor:
    return torch.arange(present.numel(), device=present.device).view(present.shape)


def pick(values: Tensor, numbers: Tensor) -> Tensor:
    """The entries of `[batch, points, ...]` that are numbered so."""
    return values.flatten(0, 1).index_select(0, numbers.flatten()).unflatten(0, numbers.shape)
