"""How block-diagonal matrices move vectors: at a cost that follows the letters in the batch."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from algebra_dsl.algebras.shared.moving import ActingAlgebra
from algebra_dsl.kernels import letter_table, word_product
from algebra_dsl.kernels.dispatch import without_autocast
from algebra_dsl.kernels.exportable import is_exporting
from algebra_dsl.kernels.letters import used_generators
from algebra_dsl.kernels.portable import combined_exponentials
from algebra_dsl.kernels.states import exponential_states, letter_states
from algebra_dsl.laws.interpretation import Property
from algebra_dsl.laws.relative_position import RELATIVE_POSITION, relative_position
from algebra_dsl.nn.logarithms import logarithms_of

Blocks = list[Tensor]
"""Block-diagonal matrices: one tensor `[..., count, size, size]` for each run of equal blocks."""

_ROWS_PER_VECTOR = 8
"""A product of matrices takes about as long as moving an eighth as many vectors as it has rows."""


class MatrixAlgebra(ActingAlgebra):
    """A subclass gives `exponents` or `tables_of`.

    Both take the generators that are wanted, numbered from 0, or None for all of them.
    """

    dim: int

    @property
    def vector_size(self) -> int:
        return self.dim

    @property
    def largest_block(self) -> int:
        return self.dim

    def exponents(self, chosen: Tensor | None) -> Blocks | None:
        """Real matrices, if the generators are made as their exponentials."""
        return None

    def tables_of(self, chosen: Tensor | None) -> Blocks:
        """The letter tables of the group or monoid that has only these generators."""
        return [letter_table(logs) for logs in self.exponents(chosen) or ()]

    def logarithms(self) -> Blocks:
        """Of every generator. Raises AlgebraError if one has none."""
        names = self.theory.generators
        return self.exponents(None) or [
            logarithms_of(table[1 : len(names) + 1], names) for table in self.tables_of(None)
        ]

    def tables_for(self, words: Tensor) -> tuple[Blocks, Tensor]:
        """Tables of few more letters than `words` has, and the words in their numbering."""
        chosen, words = used_generators(words, len(self.theory.generators))
        return self.tables_of(chosen), words

    def word_blocks(self, words: Tensor) -> Blocks:
        """The matrices of words `[batch, length]`."""
        tables, words = self.tables_for(words)
        return [word_product(table, words) for table in tables]

    def may_cancel(self, words: Tensor, powers: int = 1) -> bool:
        """Whether `word_blocks` must mind large entries that cancel in these products."""
        return False

    def keeps_lengths(self) -> bool:
        """Whether the matrices are orthogonal, by construction or as fixed numbers."""
        return False

    def properties(self) -> tuple[Property, ...]:
        if not self.keeps_lengths() or any(x.name == RELATIVE_POSITION for x in self.theory.laws):
            return ()
        return (relative_position(self.word_theory, self.act, self.dim, self.floats),)

    def follow(self, steps: Tensor, start: Tensor) -> Tensor:
        return self._along(steps, start, False)

    def move(self, elements: Tensor, vectors: Tensor) -> Tensor:
        """An element's matrix is formed only where enough vectors share it."""
        shape = torch.broadcast_shapes(elements.shape[:-1], vectors.shape[:-1])
        is_rows, own = elements.is_floating_point(), elements.shape[:-1]
        most = math.prod(own) * self.largest_block // (1 if is_rows else _ROWS_PER_VECTOR)
        is_shared = is_exporting() or not 0 < math.prod(shape) < most or elements.shape[-1] == 0
        if not is_shared and (is_rows or not self.may_cancel(elements)):
            steps = elements.expand(*shape, -1).reshape(-1, elements.shape[-1])
            start = vectors.expand(*shape, -1).reshape(-1, self.dim)
            moved = self._along(steps[:, None] if is_rows else steps.flip(1), start, True)
            return moved[:, -1].reshape(*shape, self.dim)
        if is_rows:
            runs = [combined_exponentials(logs, elements) for logs in self._placed_logs(vectors)]
        else:
            words = elements[None].flatten(0, -2)
            runs = [run.reshape(*own, *run.shape[1:]) for run in self.word_blocks(words)]

        def times(run: Tensor, part: Tensor) -> Tensor:
            # Unlike `matmul`, this does not copy a matrix for each vector that shares it.
            run = run.to(part.dtype)[(None,) * (len(shape) - len(own))]
            return torch.einsum("...ij,...j->...i", run, part[(None,) * (run.ndim - part.ndim - 1)])

        with without_autocast(vectors):
            return _by_runs(runs, vectors, times)

    def _along(self, steps: Tensor, start: Tensor, transposed: bool) -> Tensor:
        runs: Blocks | None
        kernel: Callable[[Tensor, Tensor, Tensor], Tensor]
        if steps.is_floating_point():
            runs, kernel = self._placed_logs(start), exponential_states
        else:
            chosen, steps = used_generators(steps, len(self.theory.generators))
            runs = self.exponents(chosen)
            kernel = letter_states if runs is None else exponential_states
            runs = runs or self.tables_of(chosen)

        def walk(run: Tensor, part: Tensor) -> Tensor:
            return kernel((run.mT if transposed else run).to(part.dtype), steps, part)

        return _by_runs(runs, start, walk)

    def _placed_logs(self, vectors: Tensor) -> Blocks:
        return [logs.to(vectors.dtype).to(vectors.device) for logs in self.logarithms()]


def _by_runs(runs: Blocks, vectors: Tensor, move: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """`move` gets each run with its part of the vectors, `[..., count, size]`."""
    sizes = [run.shape[-3] * run.shape[-1] for run in runs]
    parts = vectors.split(sizes, -1) if len(runs) > 1 else [vectors]
    moved = [
        move(run, part.unflatten(-1, run.shape[-3:-1])).flatten(-2)
        for run, part in zip(runs, parts, strict=True)
    ]
    return torch.cat(moved, -1) if len(moved) > 1 else moved[0]
