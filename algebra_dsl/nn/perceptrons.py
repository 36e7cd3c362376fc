"""Perceptrons: the readouts, and the small networks inside algebras."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import nn

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "softsign": nn.Softsign,
    "linear": nn.Identity,
}
ODD_ACTIVATIONS = ("tanh", "softsign", "linear")


def perceptron(sizes: Sequence[int], activation: str = "relu", bias: bool = True) -> nn.Sequential:
    """Linear layers through `sizes`, with the activation between them and none at the end.

    Args:
        sizes: the widths, from the input's to the output's.
        activation: `relu`, `gelu`, `silu`, `sigmoid`, `tanh`, `softsign` or `linear`.
        bias: whether each layer has one.

    >>> perceptron([4, 16, 2])(torch.zeros(3, 4)).shape
    torch.Size([3, 2])
    """
    layers: list[nn.Module] = []
    for size_in, size_out in pairwise(sizes):
        layers += [nn.Linear(size_in, size_out, bias=bias), ACTIVATIONS[activation]()]
    return nn.Sequential(*layers[:-1])


def perceptron_weights(sizes: Sequence[int]) -> int:
    """How many weights `perceptron(sizes)` has at most."""
    return sum((size_in + 1) * size_out for size_in, size_out in pairwise(sizes))
