"""The `readout` line of a model."""

from __future__ import annotations

from torch import nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.signatures import READOUTS
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.limits import limit_weights
from algebra_dsl.nn.perceptrons import ACTIVATIONS, perceptron, perceptron_weights
from algebra_dsl.theory.models import Call


def build_readout(call: Call | None, features: int) -> tuple[nn.Module, int]:
    """The readout and its number of outputs. Without one, the features are the output."""
    if call is None:
        return nn.Identity(), features
    if call.name not in READOUTS:
        hint = suggest(call.name, READOUTS)
        raise AlgebraError(f"there is no readout `{call.name}`", call.span, hint)
    arguments = Arguments(call, *READOUTS[call.name].readers)
    hidden = arguments.integers("hidden", (128,) if call.name == "mlp" else ())
    sizes = [features, *hidden, arguments.integer("out")]
    limit_weights(perceptron_weights(sizes), call.span)
    activation = arguments.choice("activation", ACTIVATIONS, "relu")
    return perceptron(sizes, activation, arguments.flag("bias", True)), sizes[-1]
