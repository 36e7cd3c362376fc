"""Change the layers of a compiled model's readout by hand."""

from __future__ import annotations

import torch
from torch import Tensor, nn

_CONSTANT = 1e-6
"""A column of targets that varies this little beside its own size is a constant."""
_PASSING = (nn.ReLU, nn.GELU, nn.SiLU)
"""Activations with `f(x) - f(-x) = x`."""


def linear_layers(readout: nn.Module) -> list[nn.Linear]:
    """Those of a perceptron that still learns. Any other readout has none."""
    if not isinstance(readout, nn.Sequential):
        return []
    if not all(weights.requires_grad for weights in readout.parameters()):
        return []
    return [layer for layer in readout if isinstance(layer, nn.Linear)]


def weights_of(layer: nn.Linear) -> Tensor:
    """With the bias, if there is one, as the last column."""
    columns = [layer.weight] if layer.bias is None else [layer.weight, layer.bias[:, None]]
    return torch.cat(columns, 1).detach()


@torch.no_grad()
def write_readout(readout: nn.Module, output: Tensor, hidden: Tensor | None = None) -> None:
    """Make `readout` the map `output`, after the units `hidden` if any, given as by `weights_of`.

    Other hidden units keep their inputs, so that further training can use them.
    """
    *inner, last = linear_layers(readout)
    if hidden is not None:
        write_layer(inner[0], hidden)
    elif inner:
        # A unit and its negative carry each output through the activations.
        identity = torch.eye(len(output)).to(output)
        difference = torch.cat([identity, -identity, 0 * identity[:, : last.bias is not None]], 1)
        for layer in inner:
            write_layer(layer, torch.cat([output, -output]))
            output = difference
    write_layer(last, output)


def holds_linear_maps(readout: nn.Module) -> bool:
    """Whether `write_readout` can make this perceptron any linear map."""
    *inner, last = linear_layers(readout)
    between = list(readout.children())[1::2]
    wide = all(layer.out_features >= 2 * last.out_features for layer in inner)
    return wide and all(isinstance(each, _PASSING) for each in between)


def units_of(targets: Tensor, centred: bool) -> tuple[Tensor, Tensor]:
    """For each column of regression targets, the origin and the unit in which to measure it."""
    wide = targets.detach().cpu().double()
    origin = wide.mean(0) * centred
    spread, size = ((wide - each).square().mean(0).sqrt() for each in (origin, 0))
    unit = torch.where(spread > _CONSTANT * size, spread, size.maximum(spread.max()))
    return origin, torch.where(unit > 0, unit, 1)


@torch.no_grad()
def rescale(layer: nn.Linear, origin: Tensor, unit: Tensor) -> None:
    """Make `layer` give `origin + unit * output`."""
    layer.weight.mul_(unit.to(layer.weight)[:, None])
    if layer.bias is not None:
        layer.bias.mul_(unit.to(layer.bias)).add_(origin.to(layer.bias))


@torch.no_grad()
def write_layer(layer: nn.Linear, weights: Tensor) -> None:
    """Into the first units of `layer`, which then read only its first inputs."""
    if layer.bias is not None:
        layer.bias[: len(weights)], weights = weights[:, -1], weights[:, :-1]
    layer.weight[: len(weights)] = nn.functional.pad(
        weights, (0, layer.in_features - weights.shape[1])
    )
