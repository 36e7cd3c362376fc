"""The default equivariant network."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from algebra_dsl.nn.equivariant.blocks import ResidualBlock
from algebra_dsl.nn.equivariant.inputs import InputFeatures
from algebra_dsl.nn.equivariant.layout import NetworkLayout, copies_of, describe
from algebra_dsl.nn.equivariant.mixing import Mixer
from algebra_dsl.nn.equivariant.scaling import Fibres, Units
from algebra_dsl.representations.spaces.space import Space


class EquivariantNetwork(nn.Module):
    """Maps rows `[batch, inputs.size]` to `[batch, outputs.size]`, in the dtype of the rows.

    There is a block for each entry of `hidden`, which is the space it works on or a width.
    """

    def __init__(self, inputs: Space, outputs: Space, hidden: Sequence[Space | int]) -> None:
        super().__init__()
        layout = NetworkLayout(inputs, outputs, hidden)
        self.bases, self.intake = (
            layout.plan.bases(),
            InputFeatures(layout, invariants=bool(hidden)),
        )
        layers = [*layout.hidden, layout.last]
        self.lift = Mixer(layout.plan, copies_of(self.intake.made), copies_of(layers[0]))
        self.blocks = nn.ModuleList(
            ResidualBlock(layout, before, after, last=number == len(hidden))
            for number, (before, after) in enumerate(pairwise(layers), 1)
        )
        self.units, self.fibres = Units(layout.last), Fibres(layout, layout.outputs)
        self.description = [describe(layer) for layer in layout.hidden]
        fibres = {kind.fibre for layer in (layout.first, *layers) for kind in layer if kind.fibre}
        self.keeps_lengths = all(fibre.orthogonal for fibre in fibres)
        """False for boosts and translations, whose invariants are differences of large numbers."""

    def forward(self, rows: Tensor) -> Tensor:
        fields = self.lift(self.bases, self.intake(rows))
        for block in self.blocks:
            fields = block(self.bases, fields)
        return self.fibres.rows(self.units.restored(fields))

    @torch.no_grad()
    def adapt(self, inputs: Tensor, targets: Tensor | None) -> None:
        """Take the units of the inputs, and those of the outputs, from examples."""
        self.intake.adapt(inputs)
        if targets is not None:
            magnitudes = self.fibres.features(targets, absolute=True)
            self.units.adapt(self.fibres.features(targets), magnitudes, inputs=False)
