"""Generator matrices that are not learned, kept in float64 whatever the model's dtype."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from algebra_dsl.kernels.exportable import inverse
from algebra_dsl.nn.complex_numbers import as_pairs, from_pairs
from algebra_dsl.theory.letter_matrices import letter_matrices


class FixedTable(nn.Module):
    """The letter table of `generators`, `[count, blocks, size, size]`.

    The float64 entries are stored as int64 bits, which casts leave alone: a model that
    goes to float32 and back still satisfies its relations to float64 rounding. Complex
    entries are stored as pairs, since a cast to a real dtype would drop their imaginary parts.
    """

    bits: Tensor
    entries: Tensor

    def __init__(self, generators: Tensor, invertible: bool) -> None:
        super().__init__()
        self.invertible = invertible
        self.is_complex = generators.is_complex()
        self.register_buffer("bits", torch.zeros(as_pairs(generators).shape, dtype=torch.int64))
        self.register_buffer("entries", torch.empty(0), persistent=False)
        self.register_load_state_dict_post_hook(_rebuild_after_loading)
        self.assign(generators)

    def assign(self, generators: Tensor) -> None:
        self.bits.copy_(as_pairs(generators.detach()).cpu().double().contiguous().view(torch.int64))
        self.rebuild()

    @property
    def table(self) -> Tensor:
        return from_pairs(self.entries) if self.is_complex else self.entries

    @property
    def generators(self) -> Tensor:
        """In the model's dtype."""
        return self.table[1 : len(self.bits) + 1]

    def exact_table(self) -> Tensor:
        """The table in float64, on the CPU."""
        entries = self.bits.cpu().view(torch.float64)
        return table_of(from_pairs(entries) if self.is_complex else entries, self.invertible)

    def rebuild(self) -> None:
        self.entries = as_pairs(self.exact_table()).to(self.entries.dtype).to(self.entries.device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        if not self.bits.is_meta:
            self.rebuild()
        return self


def table_of(generators: Tensor, invertible: bool) -> Tensor:
    """The letter table of a tensor of generators, with gradients."""
    return letter_matrices(generators, invertible, torch, inverse)


def _rebuild_after_loading(module: FixedTable, _keys: Any) -> None:
    module.rebuild()
