"""Checks on the arguments of the Lie convolutions."""

from __future__ import annotations

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError, require_count
from algebra_dsl.limits import MAX_WIDTH


def require_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        require_count(name, size, most=MAX_WIDTH)


def require_shape(name: str, tensor: Tensor, *axes: int | str, hint: str | None = None) -> None:
    """An axis is given by its size, or by a name if any size will do."""
    if not isinstance(tensor, Tensor):
        raise AlgebraError(f"`{name}` must be a tensor, not a {type(tensor).__name__}")
    if tensor.ndim != len(axes) or any(
        isinstance(axis, int) and axis != size
        for axis, size in zip(axes, tensor.shape, strict=True)
    ):
        expected = ", ".join(map(str, axes))
        raise AlgebraError(f"`{name}` must be [{expected}], not {list(tensor.shape)}", hint=hint)


def read_mask(mask: Tensor | None, like: Tensor) -> Tensor:
    """True where the first two axes of `like` hold data, and False where they pad."""
    if like.shape[1] == 0:
        raise AlgebraError("the input has length 0", hint="Pad it to length 1 and give a mask.")
    if mask is None:
        return torch.ones(like.shape[:2], dtype=torch.bool, device=like.device)
    require_shape("mask", mask, *like.shape[:2])
    return mask.bool()
