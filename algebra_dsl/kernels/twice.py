"""Steps whose second derivatives torch takes slowly, as training on forces needs them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from algebra_dsl.kernels.dispatch import is_eager

_silu_backward = torch.ops.aten.silu_backward


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    """`torch.cat`, without the copy of a lone tensor."""
    if len(parts) == 1:
        return parts[0]
    is_worthwhile = len(parts) > 2 and _is_followed(parts[0]) and all(map(is_eager, parts[1:]))
    return _Join.apply(axis, *parts) if is_worthwhile else torch.cat(list(parts), axis)


def silu(values: Tensor) -> Tensor:
    return _Silu.apply(values) if _is_followed(values) else functional.silu(values)


def _is_followed(values: Tensor) -> bool:
    return values.requires_grad and is_eager(values)


class _Join(torch.autograd.Function):
    """Torch slices the gradient, and then pads each slice to the full size again."""

    @staticmethod
    def forward(ctx: Any, axis: int, *parts: Tensor) -> Tensor:
        ctx.axis, ctx.sizes = axis, [each.shape[axis] for each in parts]
        return torch.cat(parts, axis)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return None, *gradient.split_with_sizes(ctx.sizes, ctx.axis)


class _Silu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ctx.save_for_backward(values)
        return functional.silu(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _slope_times(gradient, *ctx.saved_tensors)


class _SiluSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: Tensor, values: Tensor) -> Tensor:
        ctx.save_for_backward(gradient, values)
        return _silu_backward(gradient, values)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor]:
        gradient, values = ctx.saved_tensors
        share = values.sigmoid()
        # The curvature is s (1 - s) (2 + x (1 - 2 s)).
        bend = torch.addcmul(values + 2, values, share, value=-2) * gradient * outer
        return _slope_times(outer, values), torch.ops.aten.sigmoid_backward(bend, share)


def _slope_times(gradient: Tensor, values: Tensor) -> Tensor:
    if not is_eager(gradient):
        share = values.sigmoid()
        return gradient * share * (1 + values * (1 - share))
    return (_SiluSlope.apply if torch.is_grad_enabled() else _silu_backward)(gradient, values)
