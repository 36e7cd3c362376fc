"""Between rows in the user's units and features of size about 1, in ways that keep equivariance.

A channel is shifted only if it is a scalar, and is scaled as a whole, alike at all its sites.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.kernels.twice import joined
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.equivariant.fields import FieldColumns
from algebra_dsl.nn.equivariant.layout import Channels, NetworkLayout
from algebra_dsl.representations.spaces.hidden import fibre_of, sites_of
from algebra_dsl.representations.spaces.space import Space, size_of

NOISE = 1e-5
"""A channel that is this much smaller than the numbers it came from may be their rounding."""


class Fibres(nn.Module):
    """Takes rows of a space to one field for each kind of its features, and back."""

    def __init__(self, layout: NetworkLayout, space: Space) -> None:
        super().__init__()
        self.columns, kinds = FieldColumns(space, layout.plan), list(layout.features_of(space))
        self.analyses, self.syntheses = nn.ModuleList(), nn.ModuleList()
        self.parts: list[list[tuple[int, int, int]]] = []
        """For each term of the space: the number of each kind in it, its copies and its size."""
        for atoms in space.terms:
            split, size = layout.catalogue.split(fibre_of(atoms)), size_of(fibre_of(atoms))
            for matrices, side in ((self.analyses, split.rows), (self.syntheses, split.columns)):
                matrices.append(
                    ConstantTable(np.vstack([each.reshape(-1, size) for each in side.values()]))
                )
            self.parts.append(
                [
                    (kinds.index(layout.kind(sites_of(atoms), piece)), len(rows), rows.shape[1])
                    for piece, rows in split.rows.items()
                ]
            )
        self.count = len(kinds)

    def features(self, rows: Tensor, absolute: bool = False) -> list[Tensor]:
        """With `absolute`, nothing cancels: each feature is the size of what went into it."""
        found: list[list[Tensor]] = [[] for _ in range(self.count)]
        analysis: Any
        for field, analysis, parts in zip(
            self.columns.fields(self.columns.sorted(rows)), self.analyses, self.parts, strict=True
        ):
            matrix = analysis.like(field)
            fibres = field.unflatten(0, (-1, len(matrix))).flatten(2)
            split = matrix.abs() @ fibres.abs() if absolute else matrix @ fibres
            counts = [copies * size for _, copies, size in parts]
            for (kind, copies, size), part in zip(parts, split.split(counts, 1), strict=True):
                shaped = part.view(len(part), copies, size, *field.shape[1:])
                found[kind].append(shaped.movedim(1, -2).flatten(-2).flatten(0, 1))
        return [joined(each, -1) for each in found]

    def rows(self, features: Sequence[Tensor]) -> Tensor:
        fields, used = [], [0] * self.count
        synthesis: Any
        for shape, synthesis, parts in zip(
            self.columns.shapes, self.syntheses, self.parts, strict=True
        ):
            stacks = []
            for kind, copies, size in parts:
                channels = features[kind].narrow(-1, used[kind], copies * shape[0])
                used[kind] += copies * shape[0]
                channels = channels.unflatten(0, (-1, size)).unflatten(-1, (copies, -1))
                stacks.append(channels.movedim(-2, 1).flatten(1, 2))
            stacked = joined(stacks, 1)
            values = synthesis.like(stacked).T @ stacked.flatten(2)
            fields.append(values.view(stacked.shape).flatten(0, 1))
        return self.columns.unsorted(self.columns.rows(fields))


class Units(nn.Module):
    """The centre and the size of each channel of some features."""

    def __init__(self, features: Channels) -> None:
        super().__init__()
        self.centred = [kind.fibre is None for kind in features]
        self.centres = nn.ModuleList(ConstantTable(np.zeros(count)) for count in features.values())
        self.sizes = nn.ModuleList(ConstantTable(np.ones(count)) for count in features.values())

    def adapt(self, fields: Sequence[Tensor], magnitudes: Sequence[Tensor], inputs: bool) -> None:
        """A channel that holds only rounding is left small among inputs, and so among outputs."""
        for at, (field, magnitude) in enumerate(zip(fields, magnitudes, strict=True)):
            centre = field.flatten(0, -2).mean(0) * self.centred[at]
            size, whole = spread(field - centre), spread(magnitude)
            whole = torch.where(whole > 0, whole, 1.0)
            size = torch.where(size > NOISE * whole, size, whole * (1 if inputs else NOISE))
            self._pair(at)[0].assign(centre)
            self.resize(at, size)

    def resize(self, at: int, size: Tensor) -> None:
        self._pair(at)[1].assign(size)

    def standard(self, fields: Sequence[Tensor]) -> list[Tensor]:
        pairs = (self._pair(at) for at in range(len(fields)))
        return [
            (x - centre.like(x)) / size.like(x)
            for x, (centre, size) in zip(fields, pairs, strict=True)
        ]

    def restored(self, fields: Sequence[Tensor]) -> list[Tensor]:
        pairs = (self._pair(at) for at in range(len(fields)))
        return [
            x * size.like(x) + centre.like(x)
            for x, (centre, size) in zip(fields, pairs, strict=True)
        ]

    def _pair(self, at: int) -> tuple[Any, Any]:
        return self.centres[at], self.sizes[at]


def spread(field: Tensor) -> Tensor:
    """The root mean square of each channel."""
    return field.flatten(0, -2).square().mean(0).sqrt()
