"""`equivariant(...)`: a network between two spaces that commutes with the group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.claim import Equivariance
from algebra_dsl.actions.spaces import space_action
from algebra_dsl.algebras.arguments import Arguments, read_integer
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.space_arguments import SpaceArguments, require_varying
from algebra_dsl.algebras.shared.space_laws import SpaceLaws
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.interpretation import Property, Verdict
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.equivariant.fields import require_width
from algebra_dsl.nn.equivariant.network import EquivariantNetwork
from algebra_dsl.representations.spaces.named import NamedSpaces
from algebra_dsl.representations.spaces.reading import layout_of, pointing_at, read_space
from algebra_dsl.representations.spaces.space import Space
from algebra_dsl.theory import models
from algebra_dsl.theory.models import Call, items_of

DEFAULT_HIDDEN = (48, 48, 48)

_MOST_BLOCKS, _WIDEST = 32, 4_096
_LOSS_UNIT = 0.01
"""Of the targets' spread. A smooth L1 loss is then linear until the errors are this small."""
_BOUND = 6.0
"""Of the features in a block. On their own data, trained networks seldom reach it."""
_CHECKED_ENTRIES = 4_096


class Equivariant(SpaceLaws):
    """Takes rows `[..., inputs.size]` to `[..., outputs.size]`."""

    train_defaults = MappingProxyType(
        {"steps": 1_200, "batch": 64, "rate": 0.01, "weight_decay": 0.05, "clip": 1.0}
    )

    def __init__(
        self, names: NamedSpaces, inputs: Space, outputs: Space, network: EquivariantNetwork
    ) -> None:
        atoms = list(dict.fromkeys([*inputs.atoms, *outputs.atoms]))
        super().__init__(names.theory, atoms, names.proved)
        self.inputs, self.outputs, self.network = inputs, outputs, network
        self.input_size, self.feature_size = inputs.size, outputs.size
        self.input_layout = inputs.text
        self.spread = ConstantTable(np.ones(()))
        self._has_readout = False

    @property
    def target_scale(self) -> float:  # type: ignore[override]
        return 1.0 if self._has_readout else _LOSS_UNIT * float(self.spread.exact())

    def accept_readout(self, call: Call) -> None:
        if self.outputs.atoms:
            raise AlgebraError(
                f"a readout would break the equivariance of the outputs `{self.outputs.text}`",
                call.span,
                "Only scalars can be read out. Leave it out, and put the targets in `outputs`.",
            )
        self._has_readout = True

    def prepare(self, inputs: Any) -> Tensor:
        """Rows. They stay in float64 where invariants cancel, unless the device has none."""
        if self.network.keeps_lengths or self.anchor.is_mps:
            rows = self.floats(inputs)
        else:
            try:
                rows = torch.as_tensor(inputs, dtype=torch.float64, device=self.anchor.device)
            except (TypeError, ValueError, RuntimeError):
                rows = self.floats(inputs)  # It words the error.
        require_width(rows.shape, self.inputs.size, self.input_layout or self.inputs.text)
        return rows

    def represent(self, prepared: Tensor) -> Tensor:
        outputs = self.network(prepared.reshape(-1, self.inputs.size))
        return outputs.reshape(*prepared.shape[:-1], self.feature_size).to(self.anchor.dtype)

    def features(self, embedded: Tensor) -> Tensor:
        return embedded

    def adapt(self, inputs: Tensor, targets: Tensor) -> None:
        rows = inputs.reshape(-1, self.inputs.size).cpu().double()
        wanted = None
        if targets.is_floating_point() and not self._has_readout:
            wanted = targets.reshape(-1, self.feature_size).cpu().double()
            spread = (wanted - wanted.mean(0)).square().mean().sqrt()
            self.spread.assign(spread if spread > 0 else wanted.abs().max() + (not wanted.any()))
        self._on_cpu(lambda network: network.adapt(rows, wanted))

    def cover(self, inputs: Tensor) -> None:
        rows = inputs.reshape(-1, self.inputs.size).cpu().double()
        self._on_cpu(lambda network: network.cover(rows))

    def _on_cpu(self, measure: Callable[[EquivariantNetwork], None]) -> None:
        """Where float64 always exists."""
        measure(measured := deepcopy(self.network).cpu())
        self.network.load_state_dict(measured.state_dict())

    def properties(self) -> tuple[Property, ...]:
        reason = (
            f"`{self.inputs.text}` to `{self.outputs.text}`: each layer is a verified equivariant "
            "map, or acts only on invariants and permuted coordinates"
        )
        return (*super().properties(), Property("equivariance", Verdict(True, reason), self._claim))

    def _claim(self, rng: torch.Generator) -> Equivariance:
        like = self.prepare(torch.zeros(self.inputs.size))
        count = min(max(_CHECKED_ENTRIES // self.inputs.size, 2), 64)
        with torch.no_grad():
            rows = self.network.inputs.sample(count, rng, like)
        names = NamedSpaces(self.theory)
        moves, follows = (space_action(names, each) for each in (self.inputs, self.outputs))
        return Equivariance(self.network, moves, rows, follows)

    def describe(self) -> dict[str, Any]:
        precision = {} if self.network.keeps_lengths else {"computed in": "float64"}
        return {
            "inputs": self.input_layout,
            "outputs": self.outputs.text,
            "hidden": self.network.description,
        } | precision


def build(call: Call, context: Context) -> Equivariant:
    spaces = SpaceArguments(call, context)
    arguments, names = spaces.arguments, spaces.names
    inputs, outputs = (
        read_space(arguments.expression(name), names) for name in ("inputs", "outputs")
    )
    hidden = _read_hidden(arguments, names)
    spaces.require_all_used()

    def trial(twin: EquivariantNetwork, rng: torch.Generator) -> Tensor:
        return twin(torch.randn(2, inputs.size, generator=rng, dtype=torch.float64))

    with pointing_at(call.span), torch.device("cpu"):
        network = EquivariantNetwork(inputs, outputs, hidden, arguments.default("bound", _BOUND))
        span = arguments.span("outputs")
        context.remember(
            f"outputs vary@{context.place(call)}",
            lambda: require_varying(network, trial, inputs.text, outputs, span),
        )
    algebra = Equivariant(names, inputs, outputs, network)
    algebra.input_layout = layout_of(arguments.expression("inputs"), names)
    return algebra.to(algebra.anchor.device)


def _read_hidden(arguments: Arguments, names: NamedSpaces) -> Sequence[Space | int]:
    if "hidden" not in arguments:
        return arguments.default("hidden", DEFAULT_HIDDEN)
    value = arguments.expression("hidden")
    items = items_of(value)
    if len(items) > _MOST_BLOCKS:
        raise AlgebraError(f"`hidden` lists at most {_MOST_BLOCKS} layers", value.span)
    return [
        read_integer(item, "hidden", 1, _WIDEST)
        if isinstance(item, models.Constant) and not isinstance(item.value, str)
        else read_space(item, names)
        for item in items
    ]
