"""Translate each input to the origin, and its output back.

That changes nothing in exact arithmetic, whichever translation is taken. But the invariants of
points at a distance d are differences of numbers of size d^4, which rounding would swallow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.kernels.exportable import inverse
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.representations.spaces.space import Atom, Space
from algebra_dsl.representations.spaces.translations import on_rows

_RIDGE = 1_000
"""In units of rounding. It leaves out the translations that do not move an input."""


class RowTranslations(nn.Module):
    """Moves rows `[batch, size]` of one space by amounts `[batch, translations]`."""

    def __init__(self, space: Space, translations: Mapping[Atom, np.ndarray]) -> None:
        super().__init__()
        tables = on_rows(space, translations)
        self.rows, self.columns, self.entries, self.degrees = (
            ConstantTable(each, saved=False) for each in tables
        )
        self.degree = int(tables[-1].max())

    def forward(self, rows: Tensor, amounts: Tensor) -> Tensor:
        entries, term = amounts @ self.entries.like(rows), rows
        for order in range(1, self.degree + 1):
            term = self._times(entries, term) / order
            rows = rows + term
        return rows

    def centred(self, rows: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The rows near the origin, and the amounts that took them there, one after another.

        Coordinates that move linearly are brought near it first, since one step is enough there.
        """
        steps = []
        for degree in range(1, self.degree + 1):
            steps.append(self._towards_origin(rows.detach(), self.degrees.like(rows) <= degree))
            rows = self(rows, steps[-1])
        return rows, steps

    def restored(self, rows: Tensor, steps: Sequence[Tensor]) -> Tensor:
        for amounts in reversed(steps):
            rows = self(rows, -amounts)
        return rows

    def _towards_origin(self, rows: Tensor, counted: Tensor) -> Tensor:
        """A step of Gauss and Newton on the length of the `counted` coordinates."""
        velocities = self._times(self.entries.like(rows), rows[:, None]) * counted
        speeds = velocities.square().sum(-1, keepdim=True).sqrt()
        speeds = torch.where(speeds > 0, speeds, 1.0)
        directions = velocities / speeds
        ridge = torch.eye(speeds.shape[1], dtype=rows.dtype, device=rows.device)
        gram = directions @ directions.mT + _RIDGE * torch.finfo(rows.dtype).eps * ridge
        return -(inverse(gram, check=False) @ (directions @ rows[..., None]) / speeds)[..., 0]

    def _times(self, entries: Tensor, rows: Tensor) -> Tensor:
        terms = entries * rows.index_select(-1, self.columns.like(rows))
        total = terms.new_zeros(*terms.shape[:-1], rows.shape[-1])
        return total.scatter_add(-1, self.rows.like(rows).expand_as(terms), terms)
