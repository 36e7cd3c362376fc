"""Relative errors, and the units of rounding. `judge.py` says which errors are rounding."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_MARGIN = 32
"""Units in the last place allowed for each step. Half precision has too few digits to spare any."""
_FIXED_STEPS = 8
_JITTER_RUNS = 4
_PRODUCTS = ("matmul", "__matmul__", "linear")
_UNITS = {4: 16, 8: 256}
"""By the bytes of a dtype. Half precision has too few digits to spare any."""


def epsilon(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).eps if dtype.is_floating_point else 0.0


def uncertainty(dtype: torch.dtype) -> float:
    """How far, relatively, a stored number may be from the one that was meant.

    It is several units in the last place, since the number was itself computed.
    """
    return epsilon(dtype) * _UNITS.get(dtype.itemsize, 1)


def is_exact(values: Tensor) -> Tensor:
    """Which entries are whole numbers that their dtype counts without rounding."""
    if not values.is_floating_point():
        return torch.ones_like(values, dtype=torch.bool)
    return (values == values.round()) & (values.abs() <= 2 / epsilon(values.dtype))


def allowance(dtype: torch.dtype, steps: Any) -> Any:
    """The relative error that rounding leaves in a well-conditioned computation of `steps`."""
    return epsilon(dtype) * _margin(dtype) * (steps + _FIXED_STEPS)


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


def distance(left: Tensor, right: Tensor) -> Tensor:
    """The largest difference in each row. Infinities that agree are equal; NaN equals nothing."""
    left, right = as_rows(left), as_rows(right)
    gaps = (left.double() - right.double()).abs()
    if not left.is_floating_point():
        # Large integers that differ can round to one float.
        gaps = gaps.clamp(min=1)
    return gaps.masked_fill(left == right, 0).nan_to_num(math.inf, math.inf).amax(1)


def relative_error(left: Tensor, right: Tensor, floor: float | Tensor = 0.0) -> Tensor:
    """`distance` over the largest entry of either side, or over `floor` if that is larger."""
    scale = torch.maximum(magnitude(left), magnitude(right)).clamp(min=floor)
    gaps = distance(left, right)
    return torch.where(gaps == 0, 0.0, gaps / scale)


def within_jitter(compute: Callable[[], Sequence[Tensor]], gaps: Tensor) -> Tensor:
    """Which of `gaps` between the two results of `compute` are no more than its rounding noise.

    This is stochastic arithmetic: the computation is run again with every intermediate result
    moved by a few units in the last place, which shows its conditioning whatever it does inside.
    """
    explained = torch.zeros(len(gaps), dtype=torch.bool)
    if not gaps.isfinite().any():
        return explained
    plain = compute()
    if any(map(_differs, plain, compute())):
        return explained  # Dropout would pass for rounding.
    jitter = _Jitter()
    for _ in range(_JITTER_RUNS):
        with jitter:
            moved = compute()
        noise = sum(distance(*both).nan_to_num(0, 0) for both in zip(plain, moved, strict=True))
        explained |= gaps <= 2 * noise
        if (explained | gaps.isinf()).all():
            break
    return explained


class _Jitter(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._rng = torch.Generator().manual_seed(0)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A product may cancel inside, on factors that native code made out of our sight.
        if getattr(func, "__name__", None) in _PRODUCTS:
            args = [self._moved(each) if _is_new_float(each, ()) else each for each in args]
        result = func(*args, **(kwargs or {}))
        is_new = _is_new_float(result, [*args, *(kwargs or {}).values()])
        return self._moved(result) if is_new else result

    def _moved(self, values: Tensor) -> Tensor:
        unit = epsilon(values.dtype)
        noise = torch.randn(values.shape, generator=self._rng).to(values)
        moved = values * (1 + noise * unit * _margin(values.dtype) ** 0.5)
        # Small whole numbers are computed exactly, and code relies on that when it counts.
        return torch.where((values == values.round()) & (values.abs() < 1 / unit), values, moved)


def _is_new_float(result: Any, arguments: Sequence[Any]) -> bool:
    """False for views and in-place results, which must go on sharing their memory."""

    def address(value: Any) -> int | None:
        dense = isinstance(value, Tensor) and value.layout == torch.strided
        return value.untyped_storage().data_ptr() if dense else None

    own = address(result)
    return own is not None and result.is_floating_point() and own not in map(address, arguments)


def _margin(dtype: torch.dtype) -> int:
    return _MARGIN if dtype.itemsize >= 4 else 1


def _differs(first: Tensor, second: Tensor) -> bool:
    errors = relative_error(first, second).nan_to_num(0, 0)
    return bool((errors > allowance(first.dtype, 0)).any())


def as_rows(values: Tensor) -> Tensor:
    """`[batch, entries]`, real and on the CPU, where float64 always exists."""
    values = values.detach().cpu()
    values = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    return values.reshape(len(values), math.prod(values.shape[1:]))
