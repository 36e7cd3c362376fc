"""Complex values beside a model whose dtype is real."""

from __future__ import annotations

import torch
from torch import Tensor


def complex_dtype(dtype: torch.dtype) -> torch.dtype:
    """Torch has next to no arithmetic in complex half precision, so that is widened."""
    return torch.promote_types(dtype, torch.complex64)


def as_pairs(values: Tensor) -> Tensor:
    """Complex values with a last axis for their two parts. Real ones stay as they are."""
    return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values


def from_pairs(pairs: Tensor) -> Tensor:
    return torch.complex(*pairs.to(torch.promote_types(pairs.dtype, torch.float32)).unbind(-1))
