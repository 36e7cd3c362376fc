"""Who hears whom, as a table of equal rows, so that summing messages is a matrix product."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from algebra_dsl.errors import AlgebraError

MOST_PAIRS = 2**23
"""In one call. Each takes a few thousand bytes."""

_MOST_SLOTS_FOR_A_PAIR = 1.5


@dataclass(frozen=True)
class Neighbours:
    """Each row lists particles that one particle hears. A crowded particle has several rows."""

    senders: Tensor
    """`[rows, slots]`."""
    present: Tensor | None
    """Which slots are in use, unless all are."""
    receivers: Tensor | None
    """The particle of each row, unless that is the row's own number."""
    particles: int
    edge_values: Tensor | None = None
    """`[rows x slots, size]`, if the pairs are edges that carry numbers."""

    def theirs(self, values: Tensor) -> Tensor:
        """From `[particles, ...]` to `[rows, slots, ...]`."""
        return values.index_select(0, self.senders.flatten()).unflatten(0, self.senders.shape)

    def own(self, values: Tensor) -> Tensor:
        """From `[particles, ...]` to `[rows, 1, ...]`."""
        rows = values if self.receivers is None else values.index_select(0, self.receivers)
        return rows[:, None]

    def summed(self, values: Tensor) -> Tensor:
        """From `[rows, ...]` to `[particles, ...]`."""
        if self.receivers is None:
            return values
        total = values.new_zeros(self.particles, *values.shape[1:])
        return total.index_add(0, self.receivers, values)


def all_others(count: int, size: int, mask: Tensor | None, device: torch.device) -> Neighbours:
    """In `count` sets of one `size`. Nothing here looks at values, so it can be traced."""
    slots = max(size - 1, 1)
    others = torch.arange(size, device=device)[:, None] + torch.arange(1, slots + 1, device=device)
    firsts = size * torch.arange(count, device=device)
    senders = (firsts[:, None, None] + others % size).flatten(0, 1)
    if size == 1:
        return Neighbours(senders, senders < 0, None, count)
    return Neighbours(
        senders, None if mask is None else mask.flatten()[senders], None, count * size
    )


def pairs_within(sizes: np.ndarray) -> np.ndarray:
    """`[2, pairs]`: each two different particles of one set, in both orders."""
    size, first = sizes.repeat(sizes), (sizes.cumsum() - sizes).repeat(sizes)
    receivers = np.arange(len(size)).repeat(size - 1)
    senders = first[receivers] + counting(size - 1)
    return np.stack([senders + (senders >= receivers), receivers])


def pairs_near(positions: Tensor, owners: np.ndarray, cutoff: float) -> np.ndarray:
    """`[2, pairs]`: those of one owner that are no further apart than `cutoff`."""
    points = positions.detach().cpu().double().numpy()
    tree = KDTree(np.column_stack([points, 2.0 * cutoff * owners]))  # One axis parts the sets.
    if np.square(np.bincount(owners)).sum() > MOST_PAIRS:
        require_few_pairs(int(tree.count_neighbors(tree, cutoff)) - len(points))
    pairs = tree.query_pairs(cutoff, output_type="ndarray").T
    return np.hstack([pairs, pairs[::-1]])


def tabulated(pairs: np.ndarray, of: Tensor, edge_values: Tensor | None = None) -> Neighbours:
    """`pairs` are senders over receivers, among the rows `of`. The table follows their number."""
    require_few_pairs(pairs.shape[1])
    particles, device, order = len(of), of.device, pairs[1].argsort(kind="stable")
    senders, receivers = pairs[:, order]
    degrees = np.bincount(receivers, minlength=particles)
    slots, rows = max(int(degrees.max()), 1), np.ones(particles, int)
    is_uneven = slots * particles > _MOST_SLOTS_FOR_A_PAIR * len(senders) + particles
    if is_uneven:
        slots = max(1, round(degrees.mean() / 2))
        rows = np.maximum(-(-degrees // slots), 1)
    owners = np.arange(particles).repeat(rows)
    table, present = owners.repeat(slots), np.zeros(len(owners) * slots, bool)
    places = slots * (rows.cumsum() - rows)[receivers] + counting(degrees)
    table[places], present[places] = senders, True
    if edge_values is not None:
        blank = edge_values.new_zeros(len(table), edge_values.shape[1])
        filled = torch.from_numpy(places[order.argsort()]).to(blank.device)
        edge_values = blank.index_copy(0, filled, edge_values)
    return Neighbours(
        torch.from_numpy(table).view(-1, slots).to(device),
        torch.from_numpy(present).view(-1, slots).to(device),
        torch.from_numpy(owners).to(device) if is_uneven else None,
        particles,
        edge_values,
    )


def counting(lengths: np.ndarray) -> np.ndarray:
    """0, 1, 2 and so on, starting anew after each of the lengths."""
    return np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)


def require_few_pairs(count: int) -> None:
    if count > MOST_PAIRS:
        raise AlgebraError(
            f"{count:,} pairs of particles meet in this batch, and the limit is {MOST_PAIRS:,}",
            hint="Pass fewer sets at once, or give the model a shorter `cutoff`, or give edges.",
        )
