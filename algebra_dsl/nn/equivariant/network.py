"""The default equivariant network."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.nn.constants import read_integer_tables
from algebra_dsl.nn.equivariant.blocks import ResidualBlock
from algebra_dsl.nn.equivariant.centring import RowTranslations
from algebra_dsl.nn.equivariant.extrapolation import Extrapolation, by_example, scaled
from algebra_dsl.nn.equivariant.inputs import InputFeatures
from algebra_dsl.nn.equivariant.layout import NetworkLayout, copies_of, describe
from algebra_dsl.nn.equivariant.mixing import Mixer, allocate_weights
from algebra_dsl.nn.equivariant.scaling import Fibres, Units
from algebra_dsl.representations.spaces.space import Space
from algebra_dsl.representations.spaces.translations import find_translations


class EquivariantNetwork(nn.Module):
    """Maps rows `[batch, inputs.size]` to `[batch, outputs.size]`, in the dtype of the rows.

    There is a block for each entry of `hidden`, which is the space it works on or a width.
    `bound` is that of every `ResidualBlock`.
    """

    def __init__(
        self, inputs: Space, outputs: Space, hidden: Sequence[Space | int], bound: float | None
    ) -> None:
        super().__init__()
        layout = NetworkLayout(inputs, outputs, hidden)
        self.bases = layout.plan.bases()
        self.inputs = InputFeatures(layout, invariants=bool(hidden))
        layers = [*layout.hidden, layout.last]
        self.lift = Mixer(layout.plan, copies_of(self.inputs.made), copies_of(layers[0]))
        self.blocks = nn.ModuleList(
            ResidualBlock(layout, before, after, bound, last=number == len(hidden))
            for number, (before, after) in enumerate(pairwise(layers), 1)
        )
        allocate_weights(self)
        self.units, self.fibres = Units(layout.last), Fibres(layout, layout.outputs)
        self.extrapolation = Extrapolation() if hidden and self.inputs.has_size else None
        self.description = [describe(layer) for layer in layout.hidden]
        fibres = {kind.fibre for layer in (layout.first, *layers) for kind in layer if kind.fibre}
        self.keeps_lengths = all(fibre.orthogonal for fibre in fibres)
        """False for boosts and translations, whose invariants are differences of large numbers."""
        atoms = [] if self.keeps_lengths else list(dict.fromkeys([*inputs.atoms, *outputs.atoms]))
        found = find_translations(atoms)
        self.of_inputs = RowTranslations(inputs, found) if found else None
        self.of_outputs = RowTranslations(outputs, found) if found else None
        self.register_load_state_dict_pre_hook(_read_format1)

    def forward(self, rows: Tensor) -> Tensor:
        rows, steps = self._centred(rows)
        fields = self.inputs.standard(rows)
        if self.extrapolation is None:
            fields = self._layers(fields)
        else:
            shrinking, growth = self.extrapolation(self.inputs.squares(fields))
            fields = scaled(self._layers(scaled(fields, shrinking)), growth)
        outputs = self.fibres.rows(self.units.restored(fields))
        return outputs if self.of_outputs is None else self.of_outputs.restored(outputs, steps)

    @torch.no_grad()
    def adapt(self, inputs: Tensor, targets: Tensor | None) -> None:
        """Take the units of the inputs and of the outputs, and the extent of the data."""
        inputs, steps = self._centred(inputs)
        self.inputs.adapt(inputs)
        if targets is not None:
            targets = (
                targets if self.of_outputs is None else reduce(self.of_outputs, steps, targets)
            )
            fields = self.fibres.features(targets)
            self.units.adapt(fields, self.fibres.features(targets, absolute=True), inputs=False)
            targets = by_example(self.units.standard(fields))
        if self.extrapolation is not None:
            self.extrapolation.adapt(self.inputs.squares(self.inputs.standard(inputs)), targets)

    @torch.no_grad()
    def cover(self, inputs: Tensor) -> None:
        """Widen the extent of the data, and leave the units as they are."""
        if self.extrapolation is not None:
            fields = self.inputs.standard(self._centred(inputs)[0])
            self.extrapolation.cover(self.inputs.squares(fields))

    def _centred(self, rows: Tensor) -> tuple[Tensor, list[Tensor]]:
        return (rows, []) if self.of_inputs is None else self.of_inputs.centred(rows)

    def _layers(self, fields: list[Tensor]) -> list[Tensor]:
        fields = self.lift(self.bases, self.inputs(fields))
        for block in self.blocks:
            fields = block(self.bases, fields)
        return fields


def _read_format1(
    network: EquivariantNetwork, weights: dict[str, Any], prefix: str, *_: Any
) -> None:
    """It has another name for `inputs`, and no extent of the data, so it is trusted everywhere."""
    earlier = [key for key in weights if key.startswith(f"{prefix}intake.")]
    for key in earlier:
        weights[key.replace(f"{prefix}intake.", f"{prefix}inputs.", 1)] = weights.pop(key)
    if earlier and network.extrapolation is not None:
        weights.update(Extrapolation().state_dict(prefix=f"{prefix}extrapolation."))
    read_integer_tables(network, weights, prefix)
