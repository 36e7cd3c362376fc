"""Tables of numbers that a module computes once, and that training never changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.nn.modes import like


class ConstantTable(nn.Module):
    """Floats that keep their float64 digits through any cast, or indices that stay indices.

    `values` is the table, and `rounded` is a copy in the module's dtype and on its device. A
    `saved` table is in the `state_dict`, always as float64: tools that average weights or buffers
    truncate whole numbers. Any other table is no buffer at all, so that no tool can lose it.
    """

    values: Tensor
    rounded: Tensor

    def __init__(self, values: np.ndarray | Tensor, saved: bool = True) -> None:
        super().__init__()
        array = values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)
        self.holds_indices, self.saved = array.dtype.kind in "iu", saved
        dtype = np.int64 if self.holds_indices and not saved else np.float64
        with torch.inference_mode(False):
            table, empty = torch.from_numpy(np.array(array, dtype, order="C")), torch.empty(0)
        if saved:
            self.register_buffer("values", table)
        else:
            self.values = table
        if saved and not self.holds_indices:
            # What copies one module's buffers into another must then copy both.
            self.register_buffer("rounded", empty, persistent=False)
        self._place(empty)

    def like(self, other: Tensor) -> Tensor:
        """The table on the device of `other`, and unless it holds indices, in its dtype."""
        rounded = self.rounded
        if rounded.device == other.device and (self.holds_indices or rounded.dtype == other.dtype):
            return rounded
        return self._cast(other)

    def exact(self) -> Tensor:
        """The table in full precision, on the CPU."""
        values = self.values.cpu()
        return self._whole(values) if self.holds_indices else values.double()

    def assign(self, values: Tensor) -> None:
        self.values.copy_(values.detach().cpu())
        self._place(self.rounded)

    def _cast(self, other: Tensor) -> Tensor:
        if self.holds_indices:
            return self._whole(self.values).to(other.device)
        return like(self.values, other)

    def _whole(self, values: Tensor) -> Tensor:
        return values.round().long() if self.saved else values

    def _place(self, other: Tensor) -> None:
        with torch.inference_mode(False):
            if self.saved:
                # Apple's GPUs have no float64, and the meta device would forget the numbers.
                home = "cpu" if other.is_mps or other.is_meta else other.device
                self.values = self.values.to(home)
            self.rounded = self._cast(other).clone()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`fn` only shows where the table is wanted, since it may drop or round the numbers."""
        dtype = torch.float32 if self.holds_indices else self.rounded.dtype
        before = self.rounded.new_empty(0, dtype=dtype)
        after = fn(before)
        if after.device != before.device or not (self.holds_indices or after.dtype == dtype):
            self._place(after)
        return self

    def _load_from_state_dict(self, weights: dict[str, Any], prefix: str, *rest: Any) -> None:
        given = weights.get(key := f"{prefix}values")
        if not self.saved or not isinstance(given, Tensor) or given.shape != self.values.shape:
            return super()._load_from_state_dict(weights, prefix, *rest)
        with torch.inference_mode(False):
            weights[key] = (
                self.values if self._is_rounding(given) else given.cpu().double()
            ).clone()
        super()._load_from_state_dict(weights, prefix, *rest)
        goes_along = self.rounded.is_meta and not given.is_meta
        return self._place(self.rounded.new_empty(0, device=given.device if goes_along else None))

    def _is_rounding(self, given: Tensor) -> bool:
        """Whether `given` is this very table, after a cast of the `state_dict` cost it digits."""
        if given.dtype == torch.float64 or not given.is_floating_point():
            return False
        precision, ours = torch.finfo(given.dtype), self.values.cpu().double()
        allowed = 8 * precision.eps * (ours.abs() + precision.tiny)
        return bool(((given.cpu().double() - ours).abs() <= allowed).all())


def read_integer_tables(module: nn.Module, weights: dict[str, Any], prefix: str, *_: Any) -> None:
    """A hook for the `state_dict`s of format 1, which hold floats as their int64 `bits`."""
    for name, table in module.named_modules():
        if isinstance(table, ConstantTable):
            key = prefix + name
            if f"{key}.bits" in weights:
                weights[f"{key}.values"] = weights.pop(f"{key}.bits").cpu().view(torch.float64)
            elif key in weights:
                weights[f"{key}.values"] = weights.pop(key).cpu().double()
