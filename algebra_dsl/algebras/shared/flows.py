"""The `flow=` argument of `transport`: built-in flows, the user's own, or a list of them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments, as_call
from algebra_dsl.algebras.defaults import Defaults, defaults_in_force, keeping_defaults
from algebra_dsl.algebras.signatures import FLOWS
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.limits import limit_weights
from algebra_dsl.nn.flows import (
    Chain,
    Coupling,
    DiagonalScale,
    Flow,
    ForeignFlow,
    InvertibleLinear,
    is_foreign,
)
from algebra_dsl.nn.perceptrons import ACTIVATIONS, perceptron_weights
from algebra_dsl.nn.whitening import Adaptive
from algebra_dsl.theory.models import Call, Expression, Items

MAX_LAYERS = 256
FOREIGN_ROUND_TRIP = 1e-4
"""The relative error that a user's flow may have on standard normal vectors."""

_TRIAL_VECTORS = 64


def read_flow(expression: Expression, dim: int, sort: str, bindings: Mapping[str, Any]) -> Flow:
    """A chain that could learn any turn of the coordinates may also be adapted to the latents."""
    flow = _read(expression, dim, sort, bindings)
    turns = any(isinstance(part, InvertibleLinear) for part in flow.modules())
    if not (isinstance(flow, Chain) and turns) or is_foreign(flow):
        return flow
    build = partial(_read_again, expression, sort, defaults_in_force())
    return Adaptive(cast(Iterable[Flow], flow.flows), dim, build)


def _read_again(expression: Expression, sort: str, defaults: Defaults, dim: int) -> Chain:
    with keeping_defaults(defaults):
        return cast(Chain, _read(expression, dim, sort, {}))


def _read(expression: Expression, dim: int, sort: str, bindings: Mapping[str, Any]) -> Flow:
    if isinstance(expression, Items):
        return Chain(_read(each, dim, sort, bindings) for each in expression.values)
    call = as_call(expression)
    if call.name in bindings:
        return _foreign(call, dim, sort, bindings[call.name])
    if call.name not in _BUILT_IN:
        raise AlgebraError(
            f"there is no flow `{call.name}`",
            call.span,
            f"{suggest(call.name, [*_BUILT_IN, *bindings])}\n"
            f'A flow of your own is given as `compile(bind={{"{call.name}": module}})`.',
        )
    return _BUILT_IN[call.name](call, dim)


def _coupling(call: Call, dim: int) -> Flow:
    arguments = Arguments(call, *FLOWS[call.name].readers)
    layers = arguments.integer("layers", 2, least=0, most=MAX_LAYERS)
    hidden = arguments.integers("hidden", None)
    if hidden is None:
        hidden = (max(dim, arguments.default("fewest_units", 32)),)
    activation = arguments.choice("activation", ACTIVATIONS, "silu")
    affine, linear = arguments.flag("affine", False), arguments.flag("linear", True)
    half = dim - dim // 2
    weights = layers * perceptron_weights([half, *hidden, half * (1 + affine)])
    limit_weights(weights + linear * dim * dim, call.span)
    flows: list[Flow] = [InvertibleLinear(dim)] if linear else []
    # A single coordinate has no two halves to couple.
    for layer in range(layers if dim > 1 else 0):
        flows.append(Coupling(dim, hidden, activation, affine, moves_first=layer % 2 == 1))
    return Chain([*flows, DiagonalScale(dim)] if arguments.flag("scale", True) else flows)


def _linear(call: Call, dim: int) -> Flow:
    Arguments(call)
    limit_weights(dim * dim, call.span)
    return InvertibleLinear(dim)


def _scale(call: Call, dim: int) -> Flow:
    Arguments(call)
    return DiagonalScale(dim)


_BUILT_IN: dict[str, Callable[[Call, int], Flow]] = {
    "coupling": _coupling,
    "linear": _linear,
    "scale": _scale,
}


def _foreign(call: Call, dim: int, sort: str, bound: Any) -> Flow:
    Arguments(call)
    module = bound.get(sort) if isinstance(bound, Mapping) else bound
    if not isinstance(module, nn.Module) or not callable(getattr(module, "inverse", None)):
        raise AlgebraError(
            f"the flow `{call.name}` must be a torch module with `forward` and `inverse`",
            call.span,
            "For several sorts, bind a dictionary with one for each sort.",
        )
    flow = ForeignFlow(module)
    for mode in ("eval", "train"):
        try:
            error = _round_trip_error(flow, dim, mode == "train")
        except Exception as cause:
            message = f"the flow `{call.name}` failed on vectors [batch, {dim}]: {cause}"
            raise AlgebraError(message, call.span) from cause
        if not error <= FOREIGN_ROUND_TRIP:
            raise AlgebraError(
                f"the flow `{call.name}` is not invertible in {mode} mode: "
                f"a round trip is off by {error:.2g} (relative)",
                call.span,
                "`inverse` must undo `forward` row by row. Batch norm and dropout prevent that.",
            )
    return flow


@torch.no_grad()
def _round_trip_error(flow: Flow, dim: int, training: bool) -> float:
    """Both ways round, since a term's result need not be the image of any input."""
    trial = copy.deepcopy(flow).train(training)  # The trial must not move running statistics.
    floats = [each for each in trial.state_dict().values() if each.is_floating_point()]
    vectors = torch.randn(_TRIAL_VECTORS, dim).to(floats[0] if floats else torch.empty(0))

    def error(there: Callable[[Tensor], Tensor], back: Callable[[Tensor], Tensor]) -> Tensor:
        images = there(vectors.clone())
        if images.shape != vectors.shape:
            raise ValueError(f"it returned the shape {list(images.shape)}")
        # Other rows in between, and a smaller batch back, expose a map that depends on the batch.
        there(vectors[::2] * 2 + 1)
        wanted = vectors[: _TRIAL_VECTORS // 2]
        return (back(images[: len(wanted)]) - wanted).norm() / wanted.norm()

    return float(torch.maximum(error(trial, trial.inverse), error(trial.inverse, trial)))
