"""The differences between two sides, entry by entry, and the one number that sums them up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from algebra_dsl.laws.claim import Sides
from algebra_dsl.nn.precision import as_rows, is_exact, uncertainty, working_dtype

_DWARFING = 1000
_MASKING = 30


class Gaps:
    """One part of the sides of some cases. Each tensor is `[cases, entries]`, on the CPU."""

    def __init__(self, lhs: Tensor, rhs: Tensor) -> None:
        if lhs.is_complex() != rhs.is_complex():
            lhs, rhs = lhs + 0j, rhs + 0j
        lhs, rhs = as_rows(lhs), as_rows(rhs)
        if not lhs.shape[1]:  # As for the edges of a graph that has none.
            lhs = rhs = lhs.new_zeros(len(lhs), 1)
        self.lhs, self.rhs = lhs, rhs
        self.is_float = lhs.is_floating_point() or rhs.is_floating_point()
        # Large integers that differ can round to one float.
        signed = (
            lhs.double() - rhs.double() if self.is_float else (lhs.long() - rhs.long()).double()
        )
        self.signed = signed.masked_fill_(lhs == rhs, 0)
        """Infinities that agree are equal, and NaN equals nothing."""
        self.gaps = signed.abs().nan_to_num_(math.inf, math.inf)

    @cached_property
    def unit(self) -> float:
        """How far a number of their dtype may be off, relatively; 0 for whole numbers."""
        return max(uncertainty(working_dtype(side)) for side in (self.lhs, self.rhs))

    @cached_property
    def sizes(self) -> Tensor:
        first, second = (side.double().nan_to_num(0, 0, 0).abs_() for side in (self.lhs, self.rhs))
        return first.maximum(second)

    @cached_property
    def differing(self) -> Tensor:
        """The entries whose sides are too far apart for a few roundings."""
        return self.gaps > min(16 * self.unit, 0.02) * self.sizes

    @cached_property
    def largest_differing(self) -> float:
        return float(self.sizes.where(self.differing, 0).max())

    def last_digits(self, sizes: Tensor) -> Tensor:
        """A few units in the last place of `sizes`, of float32 at most; and none in counts."""
        allowed = sizes * min(self.unit, uncertainty(torch.float32)) / 2
        return allowed.where(self._has_fractions, 0)

    @cached_property
    def _has_fractions(self) -> Tensor:
        return ~(is_exact(self.lhs) & is_exact(self.rhs))

    def errors(self, floor: float) -> Tensor:
        """For each case, its largest gap over its largest entry, or over `floor`."""
        return _ratio(self.gaps.amax(1), self.sizes.amax(1).clamp(min=floor))

    def errors_among_peers(self, floor: float, largest_differing: float = 0.0) -> Tensor:
        """`errors`, but not against entries that agree and dwarf all that differ, as masks do."""
        peer, errors = max(self.largest_differing, largest_differing), self.errors(floor)
        errors = errors.maximum(self._beside_masks)
        dwarfed = dwarfs(self.sizes.amax(1).clamp(min=floor), peer)
        if not dwarfs(self.sizes.max(), peer):
            return errors
        among_peers = _ratio(self.gaps.where(self.differing, 0).amax(1), errors.new_tensor(peer))
        return errors.maximum(among_peers.where(dwarfed, 0))

    @cached_property
    def _beside_masks(self) -> Tensor:
        """The errors of logits beside some far lower ones, which may differ if a mask is added."""
        lowest = float(self.lhs.min()) if self.is_float else 0.0
        if lowest < -_MASKING:
            is_masked = (self.lhs < lowest / 2) & (self.rhs < lowest / 2)
            rest = max(float(self.sizes.masked_fill(is_masked, 0).max()), 1.0)
            if lowest < -_MASKING * rest:
                return self.gaps.where(self.differing & ~is_masked, 0).amax(1) / rest
        return self.gaps.new_zeros(len(self.gaps))


def dwarfs(sizes: Tensor, peer: float) -> Tensor:
    """A size of 1 dwarfs nothing, since an entry beside it may be meant to be zero."""
    return sizes > _DWARFING * max(peer, 1.0)


def errors_of(sides: Sides, floors: Sequence[float]) -> Tensor:
    """For each case, the largest relative error among its parts, without a judgement."""
    parts = zip(sides, floors, strict=True)
    return torch.stack([Gaps(*pair).errors_among_peers(floor) for pair, floor in parts]).amax(0)


def _ratio(gaps: Tensor, scales: Tensor) -> Tensor:
    return torch.where(gaps == 0, 0.0, gaps / scales)
