"""`equivariant(...)`: a network between two spaces that commutes with the group."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.claim import Equivariance
from algebra_dsl.actions.spaces import space_action
from algebra_dsl.algebras.arguments import Arguments, read_integer
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.literals import read_array
from algebra_dsl.algebras.shared.space_laws import SpaceLaws
from algebra_dsl.errors import AlgebraError, AlgebraWarning, listing, suggest
from algebra_dsl.laws.generators import GeneratorMatrices
from algebra_dsl.laws.interpretation import Property, Verdict
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.equivariant.fields import require_width
from algebra_dsl.nn.equivariant.network import EquivariantNetwork
from algebra_dsl.representations.spaces.irreps import irreps_as_text
from algebra_dsl.representations.spaces.named import NamedSpaces
from algebra_dsl.representations.spaces.reading import layout_of, pointing_at, read_space
from algebra_dsl.representations.spaces.space import Space
from algebra_dsl.theory import models
from algebra_dsl.theory.models import Call, Expression, Items, Name

DEFAULT_HIDDEN = (48, 48, 48)

_PARAMETERS = ("inputs", "outputs", "hidden")
_MOST_BLOCKS, _WIDEST = 32, 4_096
_LOSS_UNIT = 0.01
"""Of the targets' spread. A smooth L1 loss is then linear until the errors are this small."""
_BOUND = 6.0
"""Of the features in a block. On their own data, trained networks seldom reach it."""
_UNCHANGED = 1e-11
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
    call = _with_bound_texts(call, context)
    standard = tuple(keyword for keyword in call.keywords if keyword.name in _PARAMETERS)
    arguments = Arguments(replace(call, keywords=standard), *_PARAMETERS)
    with pointing_at(call.span):
        names = NamedSpaces(
            context.theory,
            lambda key, search: context.remember(f"{key}@{context.place(call)}", search),
        )
    given = {keyword.name: keyword for keyword in call.keywords if keyword not in standard}
    for name, keyword in given.items():
        with pointing_at(keyword.span):
            names.define(name, partial(_given_space, keyword.value, names, context))
    for name in given.keys() - set(_PARAMETERS) if len(arguments.given) < 2 else ():
        if (hint := suggest(name, _PARAMETERS)).startswith("Did"):
            raise AlgebraError(f"`{call.name}` has no argument `{name}`", given[name].span, hint)
    inputs, outputs = (read_space(arguments.expression(name), names) for name in _PARAMETERS[:2])
    hidden = _read_hidden(arguments, names)
    for name in names.unused:
        message = f"`{call.name}` has no argument `{name}`, and no space uses that name"
        raise AlgebraError(message, given[name].span, suggest(name, _PARAMETERS))
    with pointing_at(call.span), torch.device("cpu"):
        network = EquivariantNetwork(inputs, outputs, hidden, arguments.default("bound", _BOUND))
        context.remember(
            f"outputs vary@{context.place(call)}",
            lambda: _require_varying(network, inputs, outputs, arguments),
        )
    algebra = Equivariant(names, inputs, outputs, network)
    algebra.input_layout = layout_of(arguments.expression("inputs"), names)
    return algebra.to(algebra.anchor.device)


def _with_bound_texts(call: Call, context: Context) -> Call:
    """A name that is bound to a space's text, or to an `Irreps` of e3nn, stands for that text."""

    def resolved(value: Expression) -> Expression:
        if isinstance(value, Items):
            return replace(value, values=tuple(map(resolved, value.values)))
        text = irreps_as_text(context.bindings.get(value.text)) if isinstance(value, Name) else None
        return models.Constant(text, value.span) if isinstance(text, str) else value

    keywords = tuple(replace(each, value=resolved(each.value)) for each in call.keywords)
    return replace(call, positional=tuple(map(resolved, call.positional)), keywords=keywords)


def _given_space(value: Expression, names: NamedSpaces, context: Context) -> Any:
    """The matrices or the space that a keyword gives."""
    if isinstance(value, Items) or (isinstance(value, Name) and value.text in context.bindings):
        return read_array(value, context.bindings)
    if not isinstance(value, Call) or value.name == "dual":
        return read_space(value, names)
    algebra = context.algebra(value)
    if not isinstance(algebra, GeneratorMatrices) or algebra.learns:
        raise AlgebraError(
            "a space needs fixed matrices", value.span, "Write `representation(...)`."
        )
    matrices = algebra.cpu().double().generator_matrices().numpy()
    return np.array([*matrices, *getattr(algebra, "discrete", ())])


def _read_hidden(arguments: Arguments, names: NamedSpaces) -> Sequence[Space | int]:
    if "hidden" not in arguments:
        return arguments.default("hidden", DEFAULT_HIDDEN)
    value = arguments.expression("hidden")
    items = value.values if isinstance(value, Items) else (value,)
    if len(items) > _MOST_BLOCKS:
        raise AlgebraError(f"`hidden` lists at most {_MOST_BLOCKS} layers", value.span)
    return [
        read_integer(item, "hidden", 1, _WIDEST)
        if isinstance(item, models.Constant) and not isinstance(item.value, str)
        else read_space(item, names)
        for item in items
    ]


@torch.no_grad()
def _require_varying(
    network: EquivariantNetwork, inputs: Space, outputs: Space, arguments: Arguments
) -> bool:
    """Refuse a summand of the outputs that no weights make depend on the inputs.

    Single entries of a tensor only get a warning: the group may force them, and they can't be
    left out.
    """
    trial, rng = deepcopy(network).double(), torch.Generator().manual_seed(0)
    for weights in trial.parameters():
        weights.copy_(2 * weights if weights.any() else torch.rand(weights.shape, generator=rng))
    values = trial(torch.randn(2, inputs.size, generator=rng, dtype=torch.float64))
    fixed = (values - values[0]).abs().amax(0) < _UNCHANGED
    if not fixed.any():
        return True
    state = "zero" if values[:, fixed].abs().max() < _UNCHANGED else "constant"
    hint = (
        f"Nothing that the hidden layers can make of `{inputs.text}` moves as these outputs must.\n"
        "Check both spaces and the group, or give `hidden` more layers or other spaces."
    )
    columns = listing(str(at + 1) for at in fixed.nonzero()[:, 0].tolist())
    which = "s" if fixed.all() else f"{'s' * (int(fixed.sum()) > 1)} {columns}"
    message = f"the output{which} can only be {state}"
    if any(fixed.numpy()[places].all(1).any() for places in outputs.terms.values()):
        raise AlgebraError(message, arguments.span("outputs"), hint)
    warnings.warn(AlgebraWarning(message, arguments.span("outputs"), hint), stacklevel=2)
    return False
