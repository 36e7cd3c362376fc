"""Checks on the arguments of the Lie convolutions."""

from __future__ import annotations

from numbers import Integral

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import MAX_WIDTH


def require_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, Integral) or not 1 <= size <= MAX_WIDTH:
            raise AlgebraError(f"`{name}` is a whole number from 1 to {MAX_WIDTH:,}, not {size!r}")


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
