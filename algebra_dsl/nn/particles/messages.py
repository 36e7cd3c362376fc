"""One round of messages: each particle adds up its neighbours' features times their harmonics."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.kernels.twice import silu
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.equivariant.layout import Channels, Kind, copies_of
from algebra_dsl.nn.equivariant.mixing import Mixer
from algebra_dsl.nn.particles.layout import SCALAR, ParticleLayout, selections
from algebra_dsl.nn.particles.pairs import Pairs
from algebra_dsl.representations.evaluation import Floats
from algebra_dsl.representations.spaces.hidden import LARGEST_PRODUCT

_SOFTNESS = 0.1
"""In units of length."""


class Arrival(nn.Module):
    """Takes the summed outer products of the harmonics and one kind of feature to fields.

    The products of pieces are linear, so they can wait until after the sum over the neighbours.
    """

    def __init__(self, layout: ParticleLayout, kind: Kind, after: Channels) -> None:
        super().__init__()
        catalogue, source = layout.catalogue, kind.fibre or layout.catalogue.scalar
        targets = [each for each in after if each.sites == kind.sites]
        self.size, self.kinds, rows = source.size, [], []
        found: Floats
        for piece, selection in selections(layout.harmonics.pieces):
            for target in targets:
                fibre = target.fibre or catalogue.scalar
                if catalogue.scalar in (piece, source):
                    other = source if piece is catalogue.scalar else piece
                    found = np.eye(other.size)[None][: int(other is fibre)]
                elif piece.size * source.size <= LARGEST_PRODUCT:
                    found = catalogue.maps_from((piece, source), fibre)
                elif target.fibre is None:
                    found = catalogue.forms(piece, source).reshape(-1, 1, piece.size * source.size)
                else:
                    continue
                for maps in found:
                    maps = maps * len(maps) ** 0.5 / np.linalg.norm(maps)
                    rows.append(maps @ np.kron(selection, np.eye(source.size)))
                    self.kinds.append(target)
        self.counts, table = [len(each) for each in rows], np.vstack(rows)
        is_whole = kind.fibre is None and len(table) == table.shape[1]
        self.table = None if is_whole else ConstantTable(table)

    def forward(self, sums: Tensor, shape: Sequence[int]) -> Sequence[Tensor]:
        """`sums` is `[particles, harmonics, the rest]`, and a message has the `shape`."""
        if len(shape) == 2 and shape[0] == self.size:  # There are no sites.
            if self.table is not None:
                sums = self.table.like(sums) @ sums.view(sums.shape[0], -1, shape[1])
            return sums.transpose(0, 1).split(self.counts)
        values = sums.unflatten(2, (shape[0] // self.size, self.size, -1)).permute(2, 1, 3, 0, 4)
        values = values.flatten(3).flatten(1, 2)
        values = values if self.table is None else self.table.like(sums) @ values
        parts = values.unflatten(2, (sums.shape[0], *shape[1:])).split(self.counts, 1)
        return [part.flatten(0, 1) for part in parts]


class Probes(nn.Module):
    """Looks at each pair from other places, as a solver does along the particles' paths.

    Some channels of a field displace the particles. The distances between the displaced ones refine
    the features of the pair, and their directions are sent in place of those channels.
    """

    def __init__(self, coordinates: slice, channels: int, width: int) -> None:
        super().__init__()
        self.coordinates, self.count = coordinates, -(-channels // 2)
        self.displace = nn.Linear(channels, self.count, bias=False)
        self.refine = nn.Linear(width + 2 * self.count, width)

    def forward(self, field: Tensor, pairs: Pairs) -> tuple[Tensor, Tensor]:
        """`field` is `[particles, size, channels]`. Gives the features, and the directions."""
        neighbours, dtype = pairs.neighbours, pairs.features.dtype
        moves = self.displace(field.to(dtype))
        offsets = (pairs.harmonics[self.coordinates] * pairs.distances).T[..., None].to(dtype)
        offsets = offsets + (neighbours.theirs(moves) - neighbours.own(moves)).flatten(0, 1)
        nearness = (offsets.square().sum(1) + _SOFTNESS**2).rsqrt()
        features = torch.cat([pairs.features, nearness.log(), nearness / 2], -1)
        return silu(self.refine(features)), (offsets * nearness[:, None]).to(field.dtype)


class Messages(nn.Module):
    """From the features `before` to the features `after`, of which the former are a part.

    The features of the pair weigh each channel. They hold the inputs' scalars already, so in the
    `first` round they are sent in place of the scalars.
    """

    def __init__(
        self, layout: ParticleLayout, before: Channels, after: Channels, width: int, first: bool
    ) -> None:
        super().__init__()
        sent = {kind: n for kind, n in layout.sent(before).items() if kind != SCALAR or not first}
        self.sent, self.first = [list(before).index(kind) for kind in sent], first
        self.gates = nn.ModuleList(nn.Linear(width, count) for count in sent.values())
        self.probes, self.probed = None, None
        if found := layout.displacement():
            self.probes = Probes(found[1], before[found[0]], width)
            self.probed = list(before).index(found[0])
        sent = {SCALAR: width} | sent if first else sent
        arrivals = [Arrival(layout, kind, after) for kind in sent]
        self.arrivals = nn.ModuleList(arrivals)
        made = [
            (kind, count)
            for arrival, count in zip(arrivals, sent.values(), strict=True)
            for kind in arrival.kinds
        ]
        self.mixer = Mixer(layout.plan, copies_of(made), copies_of(after), bias=False)
        self.kept = [list(before).index(kind) if kind in before else None for kind in after]

    def forward(self, bases: Any, fields: list[Tensor], pairs: Pairs) -> list[Tensor]:
        neighbours, features, dtype = pairs.neighbours, pairs.features, fields[0].dtype
        by_particle = {at: fields[at].transpose(0, 1).contiguous() for at in self.sent}
        senders = neighbours.senders.flatten()
        values = {at: field.index_select(0, senders) for at, field in by_particle.items()}
        if self.probes is not None and (at := self.probed) is not None:
            features, directions = self.probes(by_particle[at], pairs)
            values[at] = torch.cat([directions, values[at][..., directions.shape[-1] :]], -1)
        messages = [features.to(dtype)[:, None]] * self.first
        for theirs, gate in zip(values.values(), self.gates, strict=True):
            messages.append(theirs * gate(features).to(dtype)[:, *[None] * (theirs.ndim - 2)])
        made = []
        for message, arrival in zip(messages, self.arrivals, strict=True):
            rows = message.reshape(*neighbours.senders.shape, prod(message.shape[1:]))
            made += arrival(neighbours.summed(torch.bmm(pairs.summing, rows)), message.shape[1:])
        updates = zip(self.kept, self.mixer(bases, made), strict=True)
        return [new if at is None else fields[at] + new for at, new in updates]
