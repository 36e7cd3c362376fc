"""Powers of one operator applied along an axis, and the sum over a grid that they give."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from algebra_dsl.nn.modes import like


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
    table, lengths = lift, _lengths_in_table(cells.shape)
    for shift, length in zip(shifts, lengths, strict=False):
        table = shift.spread(length, table).flatten(0, 1)
    return _sum_with_table(cells, table, shifts[len(lengths) :])


def fourier_sum(cells: Tensor, angles: Tensor) -> Tensor:
    """`grid_sum` for one channel, the lift (1, 0, 1, 0, ...) and `angles` `[axes, planes]`.

    Phases add, and a sine is a shifted cosine, so the whole table takes one `cos`.
    """
    phases = angles.new_tensor([[0, -math.pi / 2] * angles.shape[1]])
    lengths = _lengths_in_table(cells.shape)
    for turn, length in zip(angles.repeat_interleave(2, dim=1), lengths, strict=False):
        steps = torch.arange(length, dtype=angles.dtype, device=angles.device)
        phases = torch.addcmul(phases, steps[:, None, None], turn).flatten(0, 1)
    rest = [PhaseShift(angles[axis]) for axis in range(len(lengths), len(angles))]
    return _sum_with_table(cells, like(phases.cos(), cells), rest)


def _lengths_in_table(shape: torch.Size) -> list[int]:
    """Axes go into the table, innermost first, while that is cheaper than gathering along them."""
    *outer, rows = shape
    lengths = []
    while len(outer) > 1 and rows <= math.prod(outer[:-1]):
        lengths.append(outer.pop())
        rows *= lengths[-1]
    return lengths


def _sum_with_table(cells: Tensor, table: Tensor, outer_shifts: Sequence[Shift]) -> Tensor:
    vectors = cells.flatten(1 + len(outer_shifts)) @ table
    for shift in outer_shifts:
        vectors = shift.gather(vectors)
    return vectors


def _turn(angles: Tensor, vectors: Tensor) -> Tensor:
    cos, sin = like(angles.cos(), vectors), like(angles.sin(), vectors)
    x, y = vectors.unflatten(-1, (-1, 2)).unbind(-1)
    return torch.stack([cos * x - sin * y, sin * x + cos * y], dim=-1).flatten(-2)
