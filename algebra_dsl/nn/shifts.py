"""Powers of one operator applied along an axis, and the sum over a grid that they give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Shift(Protocol):
    """An operator R on vectors `[..., dim]`."""

    def apply(self, steps: int, vectors: Tensor) -> Tensor:
        """R^steps v."""

    def spread(self, length: int, vectors: Tensor) -> Tensor:
        """R^i v for each i below `length`: `[rows, dim]` to `[length, rows, dim]`."""

    def gather(self, vectors: Tensor) -> Tensor:
        """The sum of R^i v_i: `[..., length, dim]` to `[..., dim]`."""


@dataclass(frozen=True)
class PhaseShift:
    """Turns the plane of coordinates 2k and 2k + 1 by `angles[k]`."""

    angles: Tensor

    def apply(self, steps: float, vectors: Tensor) -> Tensor:
        return _turn(steps * self.angles, vectors)

    def spread(self, length: int, vectors: Tensor) -> Tensor:
        return _turn(self._phases(length)[:, None], vectors)

    def gather(self, vectors: Tensor) -> Tensor:
        return _turn(self._phases(vectors.shape[-2]), vectors).sum(-2)

    def _phases(self, length: int) -> Tensor:
        return torch.arange(length, device=self.angles.device)[:, None] * self.angles


@dataclass(frozen=True)
class MatrixShift:
    matrix: Tensor

    def apply(self, steps: int, vectors: Tensor) -> Tensor:
        return vectors @ torch.linalg.matrix_power(self.matrix, steps).T

    def spread(self, length: int, vectors: Tensor) -> Tensor:
        spread, power = vectors[None], self.matrix
        while len(spread) < length:
            spread = torch.cat([spread, spread[: length - len(spread)] @ power.T])
            power = power @ power
        return spread

    def gather(self, vectors: Tensor) -> Tensor:
        power = self.matrix
        while vectors.shape[-2] > 1:
            padded = torch.nn.functional.pad(vectors, (0, 0, 0, vectors.shape[-2] % 2))
            vectors = padded[..., 0::2, :] + padded[..., 1::2, :] @ power.T
            power = power @ power
        return vectors.squeeze(-2)


def grid_sum(cells: Tensor, lift: Tensor, shifts: Sequence[Shift]) -> Tensor:
    """The sum of Y^i X^j (cells[:, i, j] @ lift), for any number of axes.

    `cells` is `[batch, ..., height, width, channels]`, `lift` is `[channels, dim]`, and
    `shifts` starts with X, the operator of the innermost axis.
    """
    table, waiting = lift, list(shifts)
    # An axis goes into the table while that is cheaper than gathering along it for every input.
    while waiting and len(table) <= cells.shape[:-2].numel():
        table = waiting.pop(0).spread(cells.shape[-2], table).flatten(0, 1)
        cells = cells.flatten(-2)
    vectors = cells @ table
    for shift in waiting:
        vectors = shift.gather(vectors)
    return vectors


def _turn(angles: Tensor, vectors: Tensor) -> Tensor:
    cos, sin = angles.cos().to(vectors.dtype), angles.sin().to(vectors.dtype)
    x, y = vectors.unflatten(-1, (-1, 2)).unbind(-1)
    return torch.stack([cos * x - sin * y, sin * x + cos * y], dim=-1).flatten(-2)
