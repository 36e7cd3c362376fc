"""Relative errors, and the units of rounding. `judge.py` says which errors are rounding."""

from __future__ import annotations

import math

import torch
from torch import Tensor

_UNITS = {4: 16, 8: 256}
"""By the bytes of a dtype. Half precision has too few digits to spare any."""


def epsilon(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).eps if dtype.is_floating_point else 0.0


def uncertainty(dtype: torch.dtype) -> float:
    """How far, relatively, a stored number may be from the one that was meant.

    It is several units in the last place, since the number was itself computed.
    """
    return epsilon(dtype) * _UNITS.get(dtype.itemsize, 1)


def largest_rounding(unit: float) -> float:
    """No larger error is called rounding: 1%, or a few units of `uncertainty` in a coarse dtype."""
    return max(0.01, 4 * unit) if unit else 0.0


def is_exact(values: Tensor) -> Tensor:
    """Which entries are whole numbers that their dtype counts without rounding."""
    if not values.is_floating_point():
        return torch.ones_like(values, dtype=torch.bool)
    return (values == values.round()) & (values.abs() <= 2 / epsilon(values.dtype))


def working_dtype(values: Tensor) -> torch.dtype:
    """float32 for float64 `values` that were only widened, as `tolist` does; else their own."""
    if values.dtype != torch.float64:
        return values.dtype
    finite = values[values.isfinite()]
    # Whole numbers and short binary fractions fit any dtype, so they are no evidence.
    fractions = finite[finite != finite.round()].float()
    fills_float32 = (fractions.view(torch.int32) % 4 != 0).any()
    return torch.float32 if fills_float32 and (finite.float() == finite).all() else values.dtype


def magnitude(values: Tensor) -> Tensor:
    """The largest finite entry of each row of `[batch, ...]`, in float64."""
    return as_rows(values).double().nan_to_num(0, 0, 0).abs().amax(1)


def as_rows(values: Tensor) -> Tensor:
    """`[batch, entries]`, real and on the CPU, where float64 always exists."""
    values = values.detach().cpu()
    values = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    return values.reshape(len(values), math.prod(values.shape[1:]))
