"""Rounds of messages between particles, each followed by a block within every particle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.limits import limit_weights
from algebra_dsl.nn.equivariant.blocks import ResidualBlock
from algebra_dsl.nn.equivariant.inputs import InputFeatures
from algebra_dsl.nn.equivariant.layout import copies_of, describe
from algebra_dsl.nn.equivariant.mixing import Mixer, allocate_weights
from algebra_dsl.nn.equivariant.scaling import Fibres, Units
from algebra_dsl.nn.modes import untraced
from algebra_dsl.nn.particles.layout import ParticleLayout
from algebra_dsl.nn.particles.messages import Messages
from algebra_dsl.nn.particles.pairs import PairFeatures
from algebra_dsl.nn.particles.sets import Sets, StackedSets
from algebra_dsl.representations.spaces.space import Space, scalars

_BOUND = 3.0


class ParticleNetwork(nn.Module):
    """Gives `[particles, outputs.size]`. There is a round for each width in `hidden`."""

    def __init__(
        self,
        position: Space,
        inputs: Space,
        outputs: Space,
        hidden: Sequence[int],
        cutoff: float | None,
        edges: int,
    ) -> None:
        super().__init__()
        self.dimension, self.cutoff, self.has_inputs = position.size, cutoff, bool(inputs.size)
        layout = ParticleLayout(position, inputs if inputs.size else scalars(1), outputs, hidden)
        limit_weights(sum(width * (4 * width + hidden[0]) for width in hidden))
        self.bases = layout.plan.bases()
        self.inputs = InputFeatures(layout, invariants=True)
        self.lift = Mixer(layout.plan, copies_of(self.inputs.made), copies_of(layout.lifted))
        self.pairs = PairFeatures(layout, cutoff, edges, hidden[0])
        layers = [*layout.hidden, layout.last]
        self.messages = nn.ModuleList(
            Messages(layout, after if number else layout.lifted, after, hidden[0], not number)
            for number, after in enumerate(layout.hidden)
        )
        self.blocks = nn.ModuleList(
            ResidualBlock(layout, before, layers[number], _BOUND, number == len(hidden), True)
            for number, before in enumerate(layout.hidden, 1)
        )
        allocate_weights(self)
        self.units, self.fibres = Units(layout.last), Fibres(layout, layout.outputs)
        self.description = [describe(layer) for layer in layout.hidden]
        fibres = {kind.fibre for layer in (layout.first, *layers) for kind in layer if kind.fibre}
        self.keeps_lengths = all(fibre.orthogonal for fibre in fibres)
        """False for boosts, whose invariants are differences of large numbers."""

    def forward(self, sets: Sets, dtype: torch.dtype, positions: Tensor | None = None) -> Tensor:
        """`dtype` is that of the weights. `positions` may stand in for those of the sets."""
        is_narrow = self.keeps_lengths or sets.rows.is_mps
        given, rows = self._split(sets.rows)
        positions = given if positions is None else positions
        inputs = self.inputs.standard(rows.to(dtype if is_narrow else torch.float64))
        fields = self.lift(self.bases, self.inputs(inputs))
        neighbours = untraced(sets.neighbours)(self.dimension, self.cutoff)
        pairs = self.pairs(positions, inputs, fields[0][0].to(dtype), neighbours)
        for messages, block in zip(self.messages, self.blocks, strict=True):
            fields = block(self.bases, messages(self.bases, fields, pairs))
        return self.fibres.rows(self.units.restored(fields))

    @torch.no_grad()
    def adapt(self, sets: Sets, few: Sets) -> None:
        """Take the units of particles from `sets`, and of pairs from a `few`, in float64."""
        self.inputs.adapt(self._split(sets.rows)[1])
        positions, rows = self._split(few.rows)
        raw, units = self.inputs.fibres.features(rows), self.inputs.units
        self.pairs.adapt(positions, raw, units, few.neighbours(self.dimension, self.cutoff))
        for gram in self.inputs.grams:
            gram.adapt(units.standard(raw))

    @torch.no_grad()
    def adapt_outputs(self, rows: Tensor) -> None:
        """Take their units from rows that are as large as they should be."""
        fields, magnitudes = self.fibres.features(rows), self.fibres.features(rows, absolute=True)
        self.units.adapt(fields, magnitudes, inputs=False)

    @property
    def length(self) -> float:
        """The usual distance between neighbours, in the units of the positions."""
        geometry = self.pairs.geometry
        if geometry is None:
            return 1.0
        stretch = np.linalg.norm(geometry.analysis.exact().numpy()) / self.dimension**0.5
        return float(geometry.length.exact() / stretch)

    def sample(self, count: int, size: int, rng: torch.Generator, like: Tensor) -> Sets:
        """Random sets of about the scale that `adapt` saw, most of whose pairs meet."""
        positions = torch.randn(count * size, self.dimension, generator=rng, device="cpu")
        reach = min(self.length, (self.cutoff or np.inf) / (2 * max(self.dimension, 1) ** 0.5))
        sets = StackedSets(reach * positions.to(like), count, size)
        if not self.has_inputs:
            return sets
        inputs = self.inputs.sample(count * size, rng, like)
        return replace(sets, rows=torch.cat([sets.rows, inputs], 1))

    def _split(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        inputs = rows[:, self.dimension :] if self.has_inputs else torch.ones_like(rows[:, :1])
        return rows[:, : self.dimension], inputs
