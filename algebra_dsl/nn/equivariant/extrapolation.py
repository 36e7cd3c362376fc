"""What the network does with an input that is larger than any that it was trained on.

The network is a polynomial of high degree, and would explode there. So such an input is shrunk to
the edge of the training data, and its output is enlarged by the power law that the targets follow.
Both factors are invariant, so equivariance is kept, and both are 1 within the data.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.nn.constants import ConstantTable

_MARGIN = 1.25
"""The network is trusted up to this multiple of the largest training input."""
_STEEPEST, _SMALLEST_RUN = 4.0, 0.02


class Extrapolation(nn.Module):
    """`squares` is `[batch, terms]`: invariants that grow as the square of the input.

    An input is too large if their sum is, or their largest. Until `adapt` is called, none is.
    """

    def __init__(self) -> None:
        super().__init__()
        self.reciprocals = ConstantTable(np.zeros(2))
        """Of the largest sum and of the largest term that are trusted."""
        self.power = ConstantTable(np.zeros(()))

    def forward(self, squares: Tensor) -> tuple[Tensor, Tensor]:
        """The factors `[batch]` for the inputs and for the outputs."""
        excess = (_sizes(squares) * self.reciprocals.like(squares)).amax(1).clamp(min=1)
        return excess.rsqrt(), excess ** (self.power.like(excess) / 2)

    def adapt(self, squares: Tensor, targets: Tensor | None) -> None:
        """`targets` is `[batch, numbers]`. Without any, outputs do not grow."""
        self.reciprocals.assign(_reciprocals(squares))
        self.power.assign(torch.zeros(()) if targets is None else _power(squares, targets))

    def cover(self, squares: Tensor) -> None:
        """Trust the network on these inputs too."""
        self.reciprocals.assign(_reciprocals(squares).minimum(self.reciprocals.exact()))


def by_example(fields: Sequence[Tensor]) -> Tensor:
    """`[batch, numbers]`."""
    return torch.cat([each.transpose(0, 1).flatten(1) for each in fields], 1)


def scaled(fields: Sequence[Tensor], factors: Tensor) -> list[Tensor]:
    """Each example multiplied by its factor."""
    return [each * factors.view(-1, *[1] * (each.ndim - 2)) for each in fields]


def _sizes(squares: Tensor) -> Tensor:
    return torch.stack([squares.sum(1), squares.amax(1)], 1)


def _reciprocals(squares: Tensor) -> Tensor:
    largest = _MARGIN**2 * _sizes(squares).amax(0)
    return torch.where(largest > 0, 1 / largest, 0.0)


def _power(squares: Tensor, targets: Tensor) -> Tensor:
    """How fast the targets leave their value near the origin, on the largest inputs."""
    sizes, order = squares.sum(1).sqrt().sort()
    fifth = len(order) // 5
    distances = (targets[order] - targets[order[:fifth]].mean(0)).norm(dim=1)
    top, below = slice(4 * fifth, None), slice(2 * fifth, 4 * fifth)
    rise, run = ((each[top].mean() / each[below].mean()).log() for each in (distances, sizes))
    # Inputs of nearly one size say nothing of growth, and are taken to show none.
    return (rise * run / (run**2 + _SMALLEST_RUN**2)).nan_to_num(0, 0, 0).clamp(0, _STEEPEST)
