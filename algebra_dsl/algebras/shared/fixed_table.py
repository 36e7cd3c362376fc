"""Generator matrices that are not learned, kept in float64 whatever the model's dtype."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.kernels.exportable import inverse
from algebra_dsl.nn.complex_numbers import as_pairs, from_pairs
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.logarithms import fixed_logarithms
from algebra_dsl.nn.modes import like, traced_as_constant
from algebra_dsl.theory.letter_matrices import letter_matrices


class FixedTable(ConstantTable):
    """The letter table of `generators`, `[count, blocks, size, size]`. Only they are saved.

    Complex entries are stored as pairs, since a cast to a real dtype would drop a part.
    """

    _logs: np.ndarray | None

    def __init__(self, generators: Tensor, invertible: bool) -> None:
        self.invertible, self.is_complex = invertible, generators.is_complex()
        self._changes = 0
        super().__init__(as_pairs(generators))

    def assign(self, values: Tensor) -> None:
        super().assign(as_pairs(values))

    @property
    def table(self) -> Tensor:
        return from_pairs(self.rounded) if self.is_complex else self.rounded

    @property
    def generators(self) -> Tensor:
        """In the model's dtype."""
        return self.table[1 : len(self.values) + 1]

    def exact_table(self) -> Tensor:
        """The table in float64, on the CPU."""
        entries = self.exact()
        return table_of(from_pairs(entries) if self.is_complex else entries, self.invertible)

    @cached_property
    def stretch(self) -> float:
        return largest_stretch(self.exact_table())

    def logarithms(self, names: Sequence[str]) -> Tensor:
        """Of the generators, in float64 on the CPU."""
        return self._logarithms(self._changes, names)

    @traced_as_constant
    def _logarithms(self, changes: int, names: Sequence[str]) -> Tensor:
        """A compiled graph holds the result, and is made anew when `changes` differs."""
        if self._logs is None:
            entries = self._array @ np.array([1, 1j]) if self.is_complex else self._array
            self._logs = fixed_logarithms(entries, names)
        return torch.from_numpy(self._logs)

    def _place(self, other: Tensor) -> None:
        super()._place(other)
        self._array, self._changes = self.exact().numpy(), self._changes + 1
        self._logs = None

    def _cast(self, other: Tensor) -> Tensor:
        vars(self).pop("stretch", None)
        return like(as_pairs(self.exact_table()), other)


def largest_stretch(table: Tensor) -> float:
    """A bound on the letters' norms that is 1 for orthogonal ones, and needs no decomposition."""
    table = table.detach()
    return (table.mH @ table).abs().sum(-1).max().item() ** 0.5


def table_of(generators: Tensor, invertible: bool) -> Tensor:
    """The letter table of a tensor of generators, with gradients."""
    return letter_matrices(generators, invertible, torch, inverse)
