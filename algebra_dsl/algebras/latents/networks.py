"""`networks(dim, hidden=[...])`: a perceptron for each operation, whose laws must be learned."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import permutations
from typing import Any, cast

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.vector_spaces import LearnedGenerators, read_widths
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.laws.interpretation import Verdict
from algebra_dsl.limits import limit_weights
from algebra_dsl.nn.flows import Chain, maps_of
from algebra_dsl.nn.perceptrons import ACTIVATIONS, perceptron, perceptron_weights
from algebra_dsl.nn.whitening import Adaptive
from algebra_dsl.theory import (
    Apply,
    Calculation,
    HornLaw,
    Law,
    Numeral,
    Operation,
    Product,
    Term,
    Theory,
)
from algebra_dsl.theory.models import Call, Items, Name, items_of
from algebra_dsl.theory.terms import children, with_children

MAX_SYMMETRIC_ARITY = 4
"""A symmetric network runs once for each order of its arguments."""


class _LearnedVector(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.value = nn.Parameter(torch.randn(1, width))

    def forward(self) -> Tensor:
        return self.value.clone()  # FSDP frees the weights themselves when this returns.


class Networks(LearnedGenerators):
    def __init__(
        self,
        theory: Theory,
        widths: Mapping[str, int],
        networks: Sequence[nn.Module],
        symmetric: Collection[str],
    ) -> None:
        super().__init__(theory, widths)
        self.networks = nn.ModuleList(networks)
        self.symmetric = frozenset(symmetric)
        self.flows = nn.ModuleList(Adaptive([], dim, _no_flow) for dim in self.widths.values())
        self._places = {operation.name: place for place, operation in enumerate(theory.operations)}

    def latent_flows(self) -> dict[str, Adaptive]:
        """Each is the identity, or once adapted a whitening, which the networks work behind."""
        return {sort: cast(Adaptive, self.flows[place]) for place, sort in enumerate(self.widths)}

    def generator(self, index: int) -> Tensor:
        return self.latent_flows()[self.theory.sorts[0].name].inverse(super().generator(index))

    def compute(self, operation: Operation, arguments: Sequence[Tensor]) -> Tensor:
        maps = {sort: maps_of(flow) for sort, flow in self.latent_flows().items()}
        given = zip(operation.parameters, arguments, strict=True)
        images = [maps[parameter.sort.name].forward(argument) for parameter, argument in given]
        return maps[operation.result.name].inverse(self._run(operation, images))

    def _run(self, operation: Operation, arguments: Sequence[Tensor]) -> Tensor:
        network = self.networks[self._places[operation.name]]
        if not arguments:
            return network()
        if operation.name not in self.symmetric:
            return network(torch.cat(tuple(arguments), -1))
        orders = torch.stack([torch.cat(order, -1) for order in permutations(arguments)])
        return network(orders).mean(0)

    def verdict(self, law: Law) -> Verdict:
        if any(map(_may_be_undefined, law.subterms())):
            return Verdict(None, "its arithmetic may be undefined at the learned values")
        if all(self._sorted(each.lhs) == self._sorted(each.rhs) for each in law.equations):
            return Verdict(True, "the sides differ only in the order of symmetric arguments")
        return Verdict(None, "the operations are learned, and nothing makes them satisfy it")

    def horn_verdict(self, law: HornLaw) -> Verdict:
        return Verdict(None, "the operations are learned, and nothing makes them satisfy it")

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"symmetric": sorted(self.symmetric)}

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """A flow that was never adapted saved nothing, so it cannot see that for itself."""
        if any(key.startswith(f"{prefix}networks.") for key in state_dict):
            for flow in self.latent_flows().values():
                flow.restore(nn.ModuleList())
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _sorted(self, term: Term) -> Term:
        parts = [self._sorted(part) for part in children(term)]
        roles = self.theory.word_operations
        if roles is not None and isinstance(term, Product) and len(parts) == 2:
            term = Apply(roles.product)
        if isinstance(term, Apply) and term.operation in self.symmetric:
            parts.sort(key=repr)
        return with_children(term, parts)


def _may_be_undefined(term: Term) -> bool:
    match term:
        case Calculation("/", (_, Numeral(divisor))):
            return not divisor
        case Calculation("^", (_, Numeral(exponent))):
            return exponent < 0
    return isinstance(term, Calculation) and term.function in ("/", "sqrt", "log")


def _no_flow(dim: int) -> Chain:
    return Chain([])


def build(call: Call, context: Context) -> Networks:
    theory = context.theory
    arguments, widths = read_widths(call, theory, "hidden", "activation", "symmetric")
    hidden = arguments.integers("hidden", (256,))
    activation = arguments.choice("activation", ACTIVATIONS, "silu")
    shapes = [
        [sum(widths[each.sort.name] for each in op.parameters), *hidden, widths[op.result.name]]
        for op in theory.operations
    ]
    limit_weights(sum(map(perceptron_weights, shapes)), call.span)
    networks = [
        perceptron(each, activation) if each[0] else _LearnedVector(each[-1]) for each in shapes
    ]
    return Networks(theory, widths, networks, _read_symmetric(arguments, theory))


def _read_symmetric(arguments: Arguments, theory: Theory) -> list[str]:
    """`true` for every operation that can be symmetric, or the names of some."""
    able = [
        operation.name
        for operation in theory.operations
        if 2 <= operation.arity <= MAX_SYMMETRIC_ARITY
        and len({parameter.sort.name for parameter in operation.parameters}) == 1
    ]
    value = arguments.given.get("symmetric")
    lone = isinstance(value, Name) and value.text.lower() not in ("true", "false")
    if value is None or not (lone or isinstance(value, Items)):
        return able if arguments.flag("symmetric", False) else []
    items = items_of(value)
    for item in items:
        if item.span.text not in able:
            raise AlgebraError(
                f"`{item.span.text}` is not an operation of 2 to {MAX_SYMMETRIC_ARITY} arguments "
                "of one sort",
                item.span,
                suggest(item.span.text, able),
            )
    return [item.span.text for item in items]
