"""The rule by which a gap is real, entry by entry.

A gap is real if it is still there when the computation is run again in float64, and stays put when
the stored numbers are moved by as much as rounding may have moved them.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from algebra_dsl.nn.precision import largest_rounding
from algebra_dsl.testing.rounding.gaps import Gaps, dwarfs

_MARGIN = 2
_CLEAR_MARGIN = 1000
_VANISHED = 1e-6


class Doubt(NamedTuple):
    """One part of some cases, as the model computed it. Each tensor is `[cases, entries]`."""

    seen: Tensor
    """The gaps, with zero for the entries that are not in doubt."""
    unit: float
    """The uncertainty of the model's dtype."""
    negligible: Tensor
    """Gaps that need no explanation."""


class Evidence:
    """What reruns show of a `Doubt`.

    Args:
        wide: the rerun in float64.
        left_torch: whether part of that ran outside torch, where nothing can be moved.
    """

    def __init__(self, doubt: Doubt, wide: Gaps, left_torch: bool) -> None:
        seen, self._unit, negligible = doubt
        self._wide, self._left_torch = wide, left_torch
        self._stays = (seen > 0) & (wide.gaps >= seen / 2) & wide.gaps.isfinite()
        self._limit, self._noise = negligible, torch.zeros_like(negligible)
        if left_torch and self._stays.any():
            # So the last digits of the entries beside it are allowed.
            peers = wide.sizes.masked_fill(
                dwarfs(wide.sizes, float(wide.sizes[self._stays].max())), 0
            )
            self._limit = negligible + wide.last_digits(peers.amax(1, keepdim=True))

    def add(self, moved: Gaps) -> None:
        """A rerun with the stored numbers moved."""
        changes = [moved.signed - self._wide.signed]
        if self._left_torch:  # Weights that stay put may be off by as much as the inputs.
            changes.append(moved.lhs.double() - self._wide.lhs.double())
            changes.append(moved.rhs.double() - self._wide.rhs.double())
        self._noise = self._noise.maximum(torch.stack(changes).nan_to_num(0, 0, 0).abs().amax(0))

    def add_nearby(self, nearby: Gaps) -> None:
        """A rerun on slightly larger inputs, which changes rounding but hardly a real gap."""
        self._noise = self._noise.maximum(
            (nearby.signed - self._wide.signed).nan_to_num(0, 0, 0).abs()
        )

    def vanishes(self, sizes: Tensor) -> Tensor:
        """The cases whose whole output, of these `sizes`, is what rounding left of a zero."""
        wide = self._wide.sizes.amax(1)
        is_small = (wide <= _VANISHED * sizes.amax(1)) & bool(self._unit)
        return is_small & (self._wide.gaps.amax(1) >= wide / 100)

    @property
    def real(self) -> Tensor:
        return self._stays & (self._wide.gaps > self._limit + _MARGIN * self._noise)

    @property
    def clear(self) -> Tensor:
        """Real by so wide a margin that a few more draws would not change it."""
        return self._stays & (self._wide.gaps > _CLEAR_MARGIN * (self._limit + self._noise))

    @property
    def accurate(self) -> Tensor:
        """Computed to a few digits. A logarithm can make even garbage stay nearly put."""
        return self._noise <= largest_rounding(self._unit) * self._wide.sizes
