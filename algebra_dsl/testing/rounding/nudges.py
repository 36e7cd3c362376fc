"""Move numbers by as much as rounding may have moved them.

Equal numbers move alike, as they would round alike, so ties and symmetries survive. Whole numbers
are taken to be exact.
"""

from __future__ import annotations

from random import Random

import torch
from torch import Tensor

from algebra_dsl.nn.precision import epsilon, is_exact, uncertainty, working_dtype

_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_SINGLE = uncertainty(torch.float32)
_LARGE, _PATTERN = 2**16, 4099
_LARGEST_NEIGHBOUR = 64
"""A larger entry is a mask or in other units, and says nothing of the error of those beside it."""


class Nudges:
    """One draw of errors. No stored number is taken to be more accurate than `least`."""

    def __init__(self, seed: int, least: float) -> None:
        self._multiplier = Random(seed).getrandbits(63) | 1
        self._least = least

    def stored(self, values: Tensor, original: Tensor) -> Tensor:
        """`values` is a copy of `original`, a weight or an input, perhaps in a wider dtype."""
        if values.is_complex():
            parts = (
                torch.view_as_real(each.resolve_conj()).movedim(-1, 0)
                for each in (values, original)
            )
            return torch.complex(*self.stored(*parts))
        if values.numel() > _LARGE:
            return self._moved_quickly(values, original)
        # After `model.double()`, weights still have the errors of float32.
        dtype, sizes = working_dtype(original.detach()), values.detach().abs()
        unit = max(uncertainty(dtype), self._least)
        if values.ndim < 2 or not values.numel():
            return self._moved(values, sizes * (unit + _may_be_zero(sizes)), dtype)
        # A computed matrix is accurate beside its rows and columns, and not entry by entry.
        rows, columns = sizes.amax(-1, keepdim=True), sizes.amax(-2, keepdim=True)
        beside = rows.minimum(columns).clamp(max=_LARGEST_NEIGHBOUR)
        return self._moved(values, (sizes * unit).maximum(beside * min(unit, _SINGLE)), dtype)

    def result(self, values: Tensor, unit: float, is_spread: bool) -> Tensor:
        """With `is_spread`, each entry has the error of the largest in its row, as after an FFT."""
        if values.is_complex():
            parts = torch.view_as_real(values.resolve_conj()).flatten(-min(2, values.ndim + 1))
            moved = self.result(parts, unit, is_spread).reshape(*values.shape, 2)
            return torch.view_as_complex(moved.contiguous())
        sizes = values.detach().abs()
        sizes = sizes.amax(-1, keepdim=True) if is_spread and sizes.numel() else sizes
        return self._moved(values, sizes * unit, values.dtype)

    def scalar(self, value: float, unit: float) -> float:
        """A Python number in the code. One with few digits was written so, and is exact."""
        size = torch.tensor(abs(value), dtype=torch.float64, device="cpu")
        if not size.isfinite() or _is_short(size):
            return value
        noise = Random(hash((abs(value), self._multiplier))).uniform(-1, 1)
        return value * (1 + noise * (max(unit, self._least) + float(_may_be_zero(size))))

    def _moved_quickly(self, values: Tensor, original: Tensor) -> Tensor:
        """By a short pattern, in one pass. In so large a tensor, ties and zeros hardly matter."""
        some = original.detach().flatten()[:: values.numel() // _PATTERN]
        if is_exact(some).all():
            return values
        unit = max(uncertainty(working_dtype(some)), self._least)
        rng = torch.Generator().manual_seed(self._multiplier)
        noise = (2 * torch.rand(_PATTERN, generator=rng, device="cpu") - 1).to(values)
        flat, whole = values.reshape(-1), values.numel() // _PATTERN * _PATTERN
        with torch.no_grad():
            flat[:whole].view(-1, _PATTERN).mul_(1 + unit * noise)
        return flat.view(values.shape)

    def _moved(self, values: Tensor, amounts: Tensor, dtype: torch.dtype) -> Tensor:
        sizes = values.detach().abs()
        bits = sizes.view(_BITS[values.dtype.itemsize]).long()
        noise = ((bits ^ (bits >> 29)) * self._multiplier >> 53).to(values.dtype) / 1024
        exact = (sizes == sizes.round()) & (sizes <= 2 / epsilon(dtype))
        steps = (noise * amounts * values.detach().sign()).nan_to_num(0, 0, 0)
        return values + steps.masked_fill(exact, 0)


def _may_be_zero(sizes: Tensor) -> Tensor:
    """Such as the sine of a rounded pi, in float32 or in float64."""
    near = [
        (sizes > eps / 16) & (sizes < 16 * eps)
        for eps in map(epsilon, (torch.float32, torch.float64))
    ]
    return (near[0] | near[1]) & ~_is_short(sizes)


def _is_short(sizes: Tensor) -> Tensor:
    """Whether they have at most four significant digits."""
    digits = sizes / 10 ** (sizes.log10().floor() - 3)
    return (sizes == 0) | ((digits - digits.round()).abs() < 2e-3)
