"""What all layers know of a pair: the harmonics of its direction, and its invariants.

Few numbers of many pairs are laid out `[numbers, pairs]`, along which torch's loops are quick.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.kernels.twice import joined, silu
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.equivariant.inputs import grams_of, invariant_sizes, is_boosted
from algebra_dsl.nn.equivariant.scaling import Units
from algebra_dsl.nn.particles.layout import SCALAR, ParticleLayout
from algebra_dsl.nn.particles.neighbours import Neighbours

_WAVES = 12
_SOFTNESS = 0.02
"""In units of length. Much closer than this, a pair has no direction."""
_GAIN = 1.5
_FADING_GAIN = 3.0
"""A power has further to go than a weight."""
_LARGE_INVARIANT = 4.0
"""Beyond this, an invariant counts as its square root."""


class Pairs(NamedTuple):
    neighbours: Neighbours
    summing: Tensor
    """`[rows, harmonics, slots]`: scaled for a sum, and zero for a pair that does not meet."""
    features: Tensor
    """`[pairs, width]`, all invariant."""
    distances: Tensor
    harmonics: Tensor
    """`[harmonics, pairs]`, without the constant one."""


class Geometry(nn.Module):
    """Distances and directions, which are smooth even where two particles coincide."""

    def __init__(self, layout: ParticleLayout, cutoff: float | None) -> None:
        super().__init__()
        harmonics, self.cutoff = layout.harmonics, cutoff
        self.analysis = ConstantTable(harmonics.analysis)
        self.form = None if harmonics.is_definite else ConstantTable(harmonics.form)
        self.steps: Any = nn.ModuleList(map(ConstantTable, harmonics.steps))
        self.length = ConstantTable(np.array(cutoff / 3 if cutoff else 1.0))
        """The usual distance to the nearest neighbour."""
        self.waves = ConstantTable(2 * np.pi * np.arange(1, _WAVES + 1)[:, None])
        self.size = _WAVES + (1 if cutoff else 2)
        self.fading = None if cutoff else nn.Parameter(torch.zeros(1))

    def forward(self, offsets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The distances, the harmonics after the constant one, and the envelope."""
        first = (self.analysis.like(offsets) / self.length.like(offsets)) @ offsets
        if self.form is None:
            distances = (self._squares(first) + _SOFTNESS**2).sqrt()
        else:  # Far from the origin, a pair may still have no distance.
            distances = (self._squares(first).square() + 1) ** 0.25
        degrees = [first / distances]
        for step in self.steps:
            degrees.append(step.like(offsets) @ (degrees[-1][:, None] * degrees[0]).flatten(0, 1))
        return distances, joined(degrees, 0), self._envelope(offsets, distances)

    def radial(self, distances: Tensor) -> Tensor:
        """Waves that grow longer with the distance, its logarithm, and itself if it has no end."""
        waves = (self.waves.like(distances) / (2 + distances)).cos()
        return torch.cat([waves, distances.log(), *([] if self.cutoff else [distances / 2])])

    def _envelope(self, offsets: Tensor, distances: Tensor) -> Tensor:
        """It falls to 0 at the cutoff, and so do its first two derivatives.

        Without one it is a learned power, from -2 at first: gravity fades, but a spring does not.
        """
        if self.cutoff is None:
            assert self.fading is not None
            return ((1 + distances) / 3) ** (_FADING_GAIN * self.fading.to(distances.dtype) - 2)
        return (1 - (offsets / self.cutoff).square().sum(0, keepdim=True)).relu() ** 3

    def adapt(self, offsets: Tensor, neighbours: Neighbours) -> None:
        squares = self._squares(self.analysis.like(offsets) @ offsets).abs()
        squares = squares.view(neighbours.senders.shape)
        counts = squares > 0 if neighbours.present is None else (squares > 0) & neighbours.present
        nearest = torch.where(counts, squares, torch.inf).amin(1)
        if (receivers := neighbours.receivers) is not None:
            nearest = nearest.scatter_reduce(0, receivers, nearest, "amin", include_self=False)
            nearest = nearest[: neighbours.particles]
        if len(nearest := nearest[nearest.isfinite()]):
            self.length.assign(nearest.median().sqrt())

    def _squares(self, first: Tensor) -> Tensor:
        products = first.square() if self.form is None else self.form.like(first) @ first * first
        return products.sum(0, keepdim=True)


class PairFeatures(nn.Module):
    """A perceptron of the invariants of the harmonics and both particles' inputs together."""

    def __init__(self, layout: ParticleLayout, cutoff: float | None, edges: int, width: int):
        super().__init__()
        harmonics = layout.harmonics
        self.geometry = Geometry(layout, cutoff) if harmonics.degrees[1] else None
        self.sizes = [piece.size for piece in harmonics.pieces]
        self.scales = ConstantTable(np.full((sum(self.sizes), 1), 0.25))

        of_inputs = {kind: at for at, kind in enumerate(layout.first)}
        of_harmonics = [layout.kind((), piece) for piece in harmonics.pieces[1:]]
        self.fixed = [at for at, kind in enumerate(of_harmonics) if kind.fibre is None]
        counts = Counter({kind: 2 * n for kind, n in layout.first.items()}) + Counter(of_harmonics)
        # Where every direction is alike, a harmonic alone has a constant length.
        is_round = all(len(degree) == 1 for degree in harmonics.degrees) and harmonics.is_definite
        kinds = [x for x in counts if x.fibre and (x in of_inputs or not is_round)]
        self.sources = [
            (of_inputs.get(kind), [at for at, each in enumerate(of_harmonics) if each == kind])
            for kind in kinds
        ]
        """For each field of a pair: which of the inputs it holds, and which harmonics."""
        self.boosted = [is_boosted(kind) for kind in kinds]
        grams = grams_of(layout.catalogue, {x: counts[x] for x in kinds})
        self.grams: Any = nn.ModuleList(grams)
        self.edges, self.edge_units = edges, Units({SCALAR: edges}) if edges else None
        size = sum(gram.channels for gram in grams) + len(self.fixed) + edges
        size += self.geometry.size if self.geometry else 0
        self.of_pair = nn.Linear(size, width, bias=False) if size else None
        self.of_ends = nn.Linear(layout.lifted[SCALAR], 2 * width)
        if self.of_pair is not None:
            nn.init.normal_(self.of_pair.weight, std=_GAIN / size**0.5)

    def forward(
        self, positions: Tensor, inputs: list[Tensor], scalars: Tensor, neighbours: Neighbours
    ) -> Pairs:
        """`scalars` are `[particles, channels]`, in the dtype of the weights."""
        distances, harmonics, weights = self._place(positions, neighbours, inputs[0])
        parts = (
            harmonics.split(self.sizes[1:]) if self.geometry and self.sources + self.fixed else ()
        )
        invariants = [parts[at] for at in self.fixed]
        if self.grams:
            fields = self._fields(inputs, parts, neighbours)
            values = joined([_pooled(gram(fields)) for gram in self.grams], -1)
            invariants.append((values / (1 + (values / _LARGE_INVARIANT).square()).sqrt().sqrt()).T)
        if self.edge_units is not None:
            given = neighbours.edge_values  # The sets that `check` draws have none.
            given = None if given is None else self.edge_units.standard([given])[0].T
            invariants.append(weights.expand(self.edges, -1) if given is None else given)
        invariants = [each.to(scalars.dtype) for each in invariants]
        if self.geometry is not None:
            invariants.append(self.geometry.radial(distances.to(scalars.dtype)))
        own, theirs = self.of_ends(scalars).chunk(2, -1)
        features = (neighbours.own(own) + neighbours.theirs(theirs.contiguous())).flatten(0, 1)
        if self.of_pair is not None:
            features = features + self.of_pair(joined(invariants, 0).T)
        weighted = _weighted(harmonics, weights) * self.scales.like(harmonics)
        summing = _by_row(weighted, neighbours).contiguous()
        return Pairs(neighbours, summing, silu(features), distances, harmonics)

    def adapt(
        self, positions: Tensor, raw: list[Tensor], units: Units, neighbours: Neighbours
    ) -> None:
        """Takes the unit of length, and the sizes of sums. It may resize the inputs' `units`."""
        if self.geometry is not None:
            self.geometry.adapt(_offsets(positions, neighbours, raw[0]), neighbours)
        _, harmonics, weights = self._place(positions, neighbours, raw[0])
        if not (meets := weights[0] > 0).any():
            return
        if self.edge_units is not None and neighbours.edge_values is not None:
            values = neighbours.edge_values.detach().cpu().double()[meets]
            self.edge_units.adapt([values], [values], inputs=True)
        terms = _by_row(_weighted(harmonics, weights), neighbours)
        # Directions may cancel, as in a crystal, so the sum of the squares is a floor.
        squares = neighbours.summed(terms.sum(2)).square().mean(0)
        squares = squares.maximum(neighbours.summed(terms.square().sum(2)).mean(0))
        sizes = torch.cat([each.mean().expand_as(each) for each in squares.split(self.sizes)])
        self.scales.assign(sizes.maximum(1e-4 * sizes[0]).rsqrt()[:, None])
        parts = harmonics.split(self.sizes[1:]) if self.geometry else ()

        def fields_of(inputs: list[Tensor]) -> list[Tensor]:
            return [each[:, meets] for each in self._fields(inputs, parts, neighbours)]

        for gram in self.grams:
            field, (at, _) = gram.fields[0], self.sources[gram.fields[0]]
            if field == gram.fields[1] and at is not None and self.boosted[field]:
                units.resize(at, invariant_sizes(gram, fields_of(raw))[: raw[at].shape[-1]])
        fields = fields_of(units.standard(raw))
        for gram in self.grams:
            gram.adapt(fields)

    def _place(
        self, positions: Tensor, neighbours: Neighbours, like: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The distances, the harmonics, and how much each pair counts."""
        present = neighbours.senders >= 0 if neighbours.present is None else neighbours.present
        weights = present.flatten()[None].to(like.dtype)
        if self.geometry is None:
            return weights, weights[:0], weights
        distances, harmonics, envelope = self.geometry(_offsets(positions, neighbours, like))
        return distances, harmonics, weights * envelope

    def _fields(
        self, inputs: list[Tensor], parts: Sequence[Tensor], neighbours: Neighbours
    ) -> list[Tensor]:
        fields = []
        for at, copies in self.sources:
            channels = [parts[copy][..., None] for copy in copies]
            if at is not None:
                theirs = neighbours.theirs(values := inputs[at].transpose(0, 1))
                ends = (neighbours.own(values).expand_as(theirs), theirs)
                channels[:0] = (each.flatten(0, 1).transpose(0, 1) for each in ends)
            fields.append(joined(channels, -1))
        return fields


def _offsets(positions: Tensor, neighbours: Neighbours, like: Tensor) -> Tensor:
    offsets = neighbours.theirs(positions) - neighbours.own(positions)
    return offsets.flatten(0, 1).T.contiguous().to(like.dtype)


def _weighted(harmonics: Tensor, weights: Tensor) -> Tensor:
    return torch.cat([weights, harmonics * weights]) if len(harmonics) else weights


def _by_row(values: Tensor, neighbours: Neighbours) -> Tensor:
    return values.unflatten(1, neighbours.senders.shape).transpose(0, 1)


def _pooled(field: Tensor) -> Tensor:
    """`[batch, channels]`: the mean over the sites, which nothing moves."""
    return field.mean((0, *range(2, field.ndim - 1)))
