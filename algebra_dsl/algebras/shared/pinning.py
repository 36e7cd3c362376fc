"""Learned matrices and other weights that polish can replace with fixed ones."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.shared.fixed_table import FixedTable, table_of
from algebra_dsl.algebras.shared.word_algebra import Blocks, WordAlgebra
from algebra_dsl.laws.generators import GeneratorMatrices, LearnedConstants
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.modes import cpu_by_default
from algebra_dsl.theory import Theory

_MOST_RESERVED = 1_024
"""A larger vocabulary gets no second copy of its matrices until they are pinned."""


class Pinnable(GeneratorMatrices):
    """While the generators are pinned, `fixed` holds them and the algebra's weights are frozen."""

    can_pin = True
    pinned_flag: Tensor

    def make_room_to_pin(self, blocks: int, size: int) -> None:
        count = len(self.theory.generators)
        identities = torch.eye(size).expand(count * (count <= _MOST_RESERVED), blocks, size, size)
        self.fixed = FixedTable(identities, self.theory.kind == "group")
        self.register_buffer("pinned_flag", torch.tensor(0.0))
        self.register_load_state_dict_pre_hook(_unpinned_by_default)
        self.register_load_state_dict_post_hook(_follow_flag)

    def pin(self, constants: Tensor | None) -> None:
        if constants is not None:
            self.resize_room(len(constants))
            self.fixed.assign(constants)
        self.pinned_flag.fill_(constants is not None)
        _follow_flag(self)

    def resize_room(self, count: int) -> None:
        if count != len(self.fixed.values):
            with cpu_by_default():
                shape = self.fixed.values.shape[1:]
                fixed = FixedTable(
                    torch.eye(shape[-1]).expand(count, *shape), self.fixed.invertible
                )
            self.fixed = fixed.to(self.anchor)

    def try_out(self, constants: Tensor) -> None:
        """Gradients reach these blocks."""
        if not self.pinned:
            self.pin(constants)
        self.fixed.rounded = table_of(constants, self.fixed.invertible)
        self.fixed.stretch = 1.0  # There is no finer table to multiply with again.


class LearnedWords(WordAlgebra, Pinnable):
    """A group or monoid whose generators are learned matrices, in any way that you define.

    A subclass defines `learned_generators`. It then multiplies words with the fast word product,
    and has a law loss, collapse detection, polish and heat maps.

    Args:
        theory: a group or monoid with generators.
        size: the number of rows of a matrix, or of each block on its diagonal.
        blocks: how many such blocks there are.

    >>> class NearIdentity(LearnedWords):
    ...     def __init__(self, theory, size):
    ...         super().__init__(theory, size)
    ...         shape = len(theory.generators), size, size
    ...         self.steps = torch.nn.Parameter(0.3 * torch.randn(shape))
    ...     def learned_generators(self):
    ...         return self.steps + torch.eye(self.dim).to(self.steps)
    """

    def __init__(self, theory: Theory, size: int, blocks: int = 1) -> None:
        super().__init__(theory, [size] * blocks)
        self.shape = (len(theory.generators), blocks, size, size)
        self.make_room_to_pin(blocks, size)

    @abstractmethod
    def learned_generators(self) -> Tensor:
        """`[generators, size, size]`, or `[generators, blocks, size, size]`."""

    def learned_table(self) -> Tensor:
        """The letter table. Override this if you have the inverses without inverting."""
        generators = self.learned_generators().reshape(self.shape)
        return table_of(generators, self.theory.kind == "group")

    def tables(self) -> Blocks:
        return [self.fixed.table if self.pinned else self.learned_table()]

    def logarithms(self) -> Blocks:
        return (
            [self.fixed.logarithms(self.theory.generators)] if self.pinned else super().logarithms()
        )

    def fixed_tables(self) -> Blocks | None:
        return [self.fixed.exact_table()] if self.pinned else None

    def stretch(self) -> float:
        return self.fixed.stretch if self.pinned else 1.0

    def generator_blocks(self) -> Tensor:
        if self.pinned:
            return self.fixed.generators
        return self.learned_generators().reshape(self.shape)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"orthogonal": self.orthogonal, "polished": self.pinned}


class WeightPin(nn.Module):
    """Stands between a module and its learned weights, and can hold float64 values instead.

    Those are in the `state_dict` only while they are pinned.
    """

    table: ConstantTable | None
    anchor: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_module("table", None)
        self.register_buffer("anchor", torch.empty(0), persistent=False)
        self.register_load_state_dict_pre_hook(_take_saved_pin)

    def forward(self, *weights: Tensor, exact: bool = False) -> list[Tensor]:
        """`weights`, or the values that replace them: with `exact`, in float64 on the CPU."""
        if self.table is None:
            return list(weights)
        values = self.table.exact() if exact else self.table.like(weights[0])
        parts = values.split([each.numel() for each in weights])
        return [part.view(each.shape) for part, each in zip(parts, weights, strict=True)]

    def hold(self, values: Tensor | None) -> None:
        if values is None or self.table is None:
            self.table = None if values is None else ConstantTable(values).to(self.anchor)
        else:
            self.table.assign(values)


class PinnableWeights(LearnedConstants):
    """An algebra whose constants are all of its weights, which it reads through one WeightPin."""

    # Not those of GeneratorMatrices, which most subclasses also are.
    project, law_jacobian = LearnedConstants.project, LearnedConstants.law_jacobian

    def pin_through(self, weight_pin: WeightPin) -> None:
        """Call this once the algebra has all of its weights."""
        self.can_pin = self.learns
        self._weight_pins = (weight_pin,)  # In a tuple, since it is a submodule already.
        self.register_load_state_dict_post_hook(_follow_weight_pin)

    def constants(self) -> Tensor:
        return torch.cat([each.flatten() for each in self._weight_pins[0](*self.parameters())])

    def pin(self, constants: Tensor | None) -> None:
        if not self.can_pin:
            return LearnedConstants.pin(self, constants)
        self._weight_pins[0].hold(constants)
        return _follow_weight_pin(self)


def _take_saved_pin(pin: WeightPin, weights: dict[str, Any], prefix: str, *_: Any) -> None:
    saved = weights.get(f"{prefix}table.values")
    if saved is None or pin.table is None:
        pin.hold(saved)


def _follow_weight_pin(algebra: PinnableWeights, _keys: Any = None) -> None:
    if algebra.pinned != (algebra._weight_pins[0].table is not None):
        algebra.pinned = not algebra.pinned
        algebra.requires_grad_(not algebra.pinned)


def _unpinned_by_default(algebra: Pinnable, weights: dict[str, Any], prefix: str, *_: Any) -> None:
    # Format 1 has these keys only for `matrices` of a group or monoid.
    if algebra.theory.kind == "lie" and f"{prefix}pinned_flag" not in weights:
        weights[f"{prefix}pinned_flag"] = torch.tensor(0.0)
        weights[f"{prefix}fixed.values"] = algebra.fixed.values
    saved, count = weights.get(f"{prefix}fixed.values"), len(algebra.theory.generators)
    if saved is not None and count > _MOST_RESERVED and len(saved) in (0, count):
        algebra.resize_room(len(saved))


def _follow_flag(algebra: Pinnable, _keys: Any = None) -> None:
    # A Python copy of the flag spares every forward pass a read from the device.
    # The mean of a pinned model and a free one is free.
    if algebra.pinned != bool(algebra.pinned_flag > 0.99):
        algebra.pinned = not algebra.pinned
        algebra.requires_grad_(not algebra.pinned)
