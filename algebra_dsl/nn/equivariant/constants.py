"""Numbers that are computed once in float64, and saved with the weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn


class Constant(nn.Module):
    """An array that keeps its float64 digits, as int64 bits, through any cast of its module."""

    bits: Tensor
    rounded: Tensor

    def __init__(self, values: np.ndarray, saved: bool = True) -> None:
        super().__init__()
        bits = torch.tensor(np.array(values, float, order="C").view(np.int64))
        self.register_buffer("bits", bits, persistent=saved)
        self.register_buffer("rounded", torch.empty(0), persistent=False)
        self.register_load_state_dict_post_hook(_round_after_loading)
        self.round()

    def like(self, other: Tensor) -> Tensor:
        """The array in the dtype of `other`."""
        if other.dtype == self.rounded.dtype:
            return self.rounded
        if other.dtype == torch.float64:
            return self.bits.view(torch.float64)
        return self.rounded.to(other.dtype)

    def exact(self) -> Tensor:
        """The array in float64, on the CPU."""
        return self.bits.cpu().view(torch.float64)

    def assign(self, values: Tensor) -> None:
        self.bits.copy_(values.detach().cpu().double().contiguous().view(torch.int64))
        self.round()

    def round(self) -> None:
        self.rounded = self.exact().to(self.rounded.dtype, copy=True).to(self.rounded.device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        if not self.bits.is_meta:
            self.round()
        return self


def _round_after_loading(module: Constant, _keys: Any) -> None:
    module.round()
