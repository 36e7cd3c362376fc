"""A batch of sets, as one row for each particle, and the way back to the shape that it came in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.kernels.dispatch import has_values
from algebra_dsl.nn.particles.neighbours import (
    Neighbours,
    all_others,
    counting,
    pairs_near,
    pairs_within,
    require_few_pairs,
    tabulated,
)

_MOST_UNSEARCHED, _MOST_TABULATED = 8, 0.7
"""Trying all pairs is quicker in sets this small, or where a larger share of them meets."""


@dataclass(frozen=True)
class Sets(ABC):
    rows: Tensor
    """`[particles, width]`, one set after another."""

    @abstractmethod
    def neighbours(self, dimension: int, cutoff: float | None) -> Neighbours:
        """The first `dimension` columns are the positions. Pairs beyond `cutoff` may be listed."""

    @abstractmethod
    def summed(self, values: Tensor) -> Tensor:
        """From `[particles, size]` to `[sets, size]`."""

    @abstractmethod
    def shaped(self, values: Tensor) -> Any:
        """`[particles, ...]`, laid out as the inputs were."""

    @abstractmethod
    def listed(self) -> ListedSets:
        """Without padding."""


@dataclass(frozen=True)
class StackedSets(Sets):
    """`count` sets of `size` rows each. The count may be left open, as in an exported graph."""

    count: int
    size: int
    mask: Tensor | None = None
    """`[count, size]`: which rows are particles. The others are zero."""

    def neighbours(self, dimension: int, cutoff: float | None) -> Neighbours:
        if has_values(self.rows):
            if cutoff is not None and self.size > _MOST_UNSEARCHED:
                listed = self.listed()
                pairs = pairs_near(listed.rows[:, :dimension], listed.owners, cutoff)
                pairs = pairs if listed.places is None else listed.places[pairs]
                if pairs.shape[1] < _MOST_TABULATED * len(self.rows) * (self.size - 1):
                    return tabulated(pairs, self.rows)
            require_few_pairs(self.count * self.size * (self.size - 1))
        return all_others(self.count, self.size, self.mask, self.rows.device)

    def summed(self, values: Tensor) -> Tensor:
        return self.shaped(values).sum(1)

    def shaped(self, values: Tensor) -> Tensor:
        values = values.unflatten(0, (self.count, self.size))
        return values if self.mask is None else torch.where(self.mask[..., None], values, 0)

    def listed(self) -> ListedSets:
        shape = (self.count, self.size)
        if self.mask is None:
            return ListedSets(self.rows, np.full(*shape), shape=shape)
        mask = self.mask.cpu().numpy()
        places = np.flatnonzero(mask)
        return ListedSets(picked(self.rows, places), mask.sum(1), shape=shape, places=places)


@dataclass(frozen=True)
class ListedSets(Sets):
    sizes: np.ndarray
    edges: np.ndarray | None = None
    """`[2, edges]`: senders over receivers, by set. With None, all particles of a set meet."""
    shape: tuple[int, ...] | None = None
    """The axes that the particles came along, or None if they came as a list of sets."""
    places: np.ndarray | None = None
    """Where each particle stood along those axes, unless they fill them in order."""
    edge_values: Tensor | None = None
    """`[edges, size]`."""

    @staticmethod
    def joined(parts: Sequence[ListedSets]) -> ListedSets:
        """If some have edges, the others get those of all their pairs."""
        rows = torch.cat([each.rows for each in parts])
        sizes = np.concatenate([each.sizes for each in parts])
        if all(each.edges is None for each in parts):
            return ListedSets(rows, sizes)
        firsts = np.cumsum([0, *(len(each.rows) for each in parts)])
        edges = (pairs_within(each.sizes) if each.edges is None else each.edges for each in parts)
        whole = ListedSets(rows, sizes, np.hstack(list(map(np.add, edges, firsts))))
        values = [each.edge_values for each in parts if each.edge_values is not None]
        return replace(whole, edge_values=torch.cat(values)) if values else whole

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def owners(self) -> np.ndarray:
        return np.arange(len(self)).repeat(self.sizes)

    @cached_property
    def edge_counts(self) -> np.ndarray:
        """For each set, the pairs that meet if there is no cutoff."""
        if self.edges is None:
            return self.sizes * (self.sizes - 1)
        return np.bincount(self.owners[self.edges[1]], minlength=len(self))

    @cached_property
    def _firsts(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sizes.cumsum() - self.sizes, self.edge_counts.cumsum() - self.edge_counts

    def take(self, chosen: np.ndarray) -> tuple[ListedSets, np.ndarray]:
        """These sets, and the numbers of their particles."""
        sizes, firsts, edges, values = self.sizes[chosen], self._firsts[0][chosen], None, None
        particles = firsts.repeat(sizes) + counting(sizes)
        if self.edges is not None:
            counts = self.edge_counts[chosen]
            numbers = self._firsts[1][chosen].repeat(counts) + counting(counts)
            edges = self.edges[:, numbers] + (sizes.cumsum() - sizes - firsts).repeat(counts)
            values = None if self.edge_values is None else picked(self.edge_values, numbers)
        return ListedSets(picked(self.rows, particles), sizes, edges, edge_values=values), particles

    def neighbours(self, dimension: int, cutoff: float | None) -> Neighbours:
        pairs, largest = self.edges, int(self.sizes.max())
        if pairs is None and (self.sizes == largest).all():
            return StackedSets(self.rows, len(self), largest).neighbours(dimension, cutoff)
        is_searched = largest > _MOST_UNSEARCHED and has_values(self.rows)
        if pairs is None and cutoff is not None and is_searched:
            pairs = pairs_near(self.rows[:, :dimension], self.owners, cutoff)
        if pairs is None:
            require_few_pairs(int(self.edge_counts.sum()))
            pairs = pairs_within(self.sizes)
        return tabulated(pairs, self.rows, self.edge_values)

    def summed(self, values: Tensor) -> Tensor:
        owners = torch.from_numpy(self.owners).to(values.device)
        return values.new_zeros(len(self), *values.shape[1:]).index_add(0, owners, values)

    def shaped(self, values: Tensor) -> Any:
        if self.shape is None:
            return list(values.split(self.sizes.tolist()))
        if self.places is not None:
            places = torch.from_numpy(self.places).to(values.device)
            blank = values.new_zeros(int(np.prod(self.shape)), *values.shape[1:])
            values = blank.index_copy(0, places, values)
        return values.unflatten(0, self.shape)

    def listed(self) -> ListedSets:
        return self


def picked(values: Tensor, rows: np.ndarray) -> Tensor:
    return values.index_select(0, torch.from_numpy(rows).to(values.device))
