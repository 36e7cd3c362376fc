"""The large constant part of a total, such as the energy that each kind of atom has alone."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.particles.sets import Sets
from algebra_dsl.representations.spaces.space import Space

_MOST_LEVELS = 128
_SAME_LEVEL = 1e-6
_RELUCTANCE = 1e-3
"""The size of the constant feature. Where all sets are alike, the particles then get its share."""


class Baseline(nn.Module):
    """A linear function of the number of particles, which only scalars get.

    With `by_kind` it is a sum over the particles and no more. Each then counts by its scalar
    inputs, and by which value a column holds if it has only a few, as atomic numbers do.
    """

    def __init__(self, row: Space, dimension: int, totals: Space, by_kind: bool) -> None:
        """The first `dimension` columns of the `row` are the position."""
        super().__init__()
        self.by_kind, columns = by_kind, _scalar_columns(row)
        columns = columns[(columns >= dimension) & by_kind]
        self.columns = ConstantTable(columns, saved=False)
        self._moved = np.setdiff1d(np.arange(totals.size), _scalar_columns(totals))
        count = _MOST_LEVELS * bool(len(columns))
        self.places = ConstantTable(np.zeros(count, int))
        self.levels = ConstantTable(np.zeros(count))
        self.weights = ConstantTable(np.zeros((2 + len(columns) + count, totals.size)))

    def forward(self, sets: Sets, dtype: torch.dtype) -> Tensor:
        features = self._features(sets, dtype)
        return features @ self.weights.like(features)

    def adapt(self, sets: Sets, totals: Tensor) -> None:
        """By least squares, on the CPU in float64. It changes as little as it can, so kinds that
        are not among the `sets` keep their shares."""
        totals, weights = totals - self(sets, torch.float64), self.weights.exact().numpy()
        table = np.column_stack([self.places.exact().numpy(), self.levels.exact().numpy()])
        used = np.flatnonzero(weights[len(weights) - len(table) :].any(1))
        found = list(map(tuple, table[: used.max(initial=-1) + 1]))
        for place, column in enumerate(self.columns.exact().tolist()):
            levels = sets.rows[:, column].float().unique().tolist()
            new = [(place, level) for level in levels if (place, level) not in found]
            is_needed = len(new) + sum(place == each for each, _ in found) > 2
            if is_needed and len(new) <= min(_MOST_LEVELS - len(found), len(sets.rows) // 10):
                found += new
        table[: len(found)] = np.reshape(found, (-1, 2))
        self.places.assign(torch.from_numpy(table[:, 0]))
        self.levels.assign(torch.from_numpy(table[:, 1]))
        features = self._features(sets, torch.float64).numpy()
        features[:, features.shape[1] - len(table) + len(found) :] = 0
        sizes = np.r_[1, np.abs(features[:, 1:]).max(0)]
        sizes[sizes == 0] = 1
        change = np.linalg.lstsq(features / sizes, totals.numpy(), rcond=1e-10)[0] / sizes[:, None]
        change[:, self._moved] = 0
        self.weights.assign(torch.from_numpy(weights + change))

    def _features(self, sets: Sets, dtype: torch.dtype) -> Tensor:
        rows = sets.rows.to(dtype)
        parts = [torch.ones_like(rows[:, :1])]
        if len(self.levels.values):
            scalars, levels = rows.index_select(1, self.columns.like(rows)), self.levels.like(rows)
            gaps = (scalars.detach().index_select(1, self.places.like(rows)) - levels).abs()
            matches = (gaps <= _SAME_LEVEL * levels.abs()).to(dtype)
            parts += [scalars, matches]
        sums = sets.summed(torch.cat(parts, 1))
        return torch.cat([torch.full_like(sums[:, :1], _RELUCTANCE * (not self.by_kind)), sums], 1)


def _scalar_columns(space: Space) -> np.ndarray:
    return space.terms.get((), np.empty(0, int)).ravel()
