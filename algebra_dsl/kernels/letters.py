"""The matrices of the letters, from the logarithms of the generators."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import dispatch, native, portable
from algebra_dsl.kernels.exportable import is_exporting

_FEW_GENERATORS, _FEW_IN_A_GRAPH = 16, 256
_LETTERS_TO_USE_ALL = 8
"""With this many letters for each generator, finding the unused ones saves next to nothing."""


def used_generators(words: Tensor, count: int) -> tuple[Tensor | None, Tensor]:
    """Of `count` generators, those that `words` needs, from 0; and the words in their numbering.

    None stands for all of them. A graph cannot depend on which letters occur, so there each
    position gets a generator of its own.
    """
    if count <= _FEW_GENERATORS or (is_exporting() and count <= _FEW_IN_A_GRAPH):
        return None, words
    if dispatch.is_eager(words):
        if words.numel() >= _LETTERS_TO_USE_ALL * count:
            return None, words
        # With a 0 and a 1 in front, 0 keeps its number, and some generator is always chosen.
        letters = torch.cat([torch.arange(2, device=words.device), words.abs().flatten()])
        used, numbers = letters.unique(return_inverse=True)
        return used[1:] - 1, numbers[2:].view(words.shape) * words.sign()
    if not is_exporting() and not 0 < words.numel() < count:
        return None, words
    numbers = torch.arange(1, words.numel() + 1, device=words.device).view(words.shape)
    return (words.abs().flatten() - 1).clamp(min=0), numbers * words.sign()


def gathered(weights: Tensor, chosen: Tensor | None) -> Tensor:
    """The `chosen` rows, or all. On a CPU, the gradient of the others costs nothing to make."""
    if chosen is None:
        return weights
    is_plain = dispatch.is_eager(weights) and dispatch.is_eager(chosen) and weights.is_cpu
    return _Rows.apply(weights, chosen) if is_plain else weights.index_select(0, chosen)


class _Rows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, chosen: Tensor) -> Tensor:
        ctx.save_for_backward(chosen)
        ctx.shape = weights.shape
        return weights.index_select(0, chosen)

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, None]:
        (chosen,) = ctx.saved_tensors
        if dispatch.needs_torch_backward(slopes):
            return slopes.new_zeros(ctx.shape).index_add(0, chosen, slopes), None
        # Torch would write every zero. NumPy gets pages that are cleared once they are touched.
        zeros = torch.from_numpy(np.zeros(ctx.shape.numel() * slopes.element_size(), np.uint8))
        return zeros.view(slopes.dtype).view(ctx.shape).index_add_(0, chosen, slopes), None


def letter_table(logs: Tensor, signs: Tensor | None = None) -> Tensor:
    """`[2n + 1, ..., d, d]`: the identity, `exp(logs)`, then the inverses from last to first.

    `logs` is `[n, ..., d, d]`. `signs`, `[n, ...]` of 1 and -1, multiplies each generator's first
    row, and so sets the sign of its determinant. The work is done in float64 and then cast.

    NaN in gives NaN out. A finite logarithm whose exponential overflows or cannot be trusted raises
    AlgebraError; under a tracer or a transform, which cannot raise, it gives inf or NaN.
    """
    dispatch.require_square(logs, "the logarithms")
    if signs is not None:
        signs = signs.to(logs).expand(logs.shape[:-2]).contiguous()
    if dispatch.runs_natively(logs):
        return _LetterTable.apply(logs, signs)
    table = portable.letter_table(logs, signs)
    if dispatch.is_eager(logs) and not table.isfinite().all():
        _refuse_overflow(logs)
    return table


class _LetterTable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logs: Tensor, signs: Tensor | None) -> Tensor:
        table, finite = native.letter_table(logs, signs)
        if not finite:
            _refuse_overflow(logs)
        ctx.save_for_backward(logs, signs)
        return table

    @staticmethod
    def backward(ctx: Any, table_gradient: Tensor) -> tuple[Tensor, None]:
        logs, signs = ctx.saved_tensors
        if dispatch.needs_torch_backward(table_gradient):
            table = partial(portable.letter_table, signs=signs)
            return dispatch.torch_backward(table, logs, table_gradient), None
        return native.letter_gradient(logs, signs, table_gradient), None


def _refuse_overflow(logs: Tensor) -> None:
    """Raises, unless the logarithms are themselves not finite, which their caller will notice."""
    largest = logs.detach().abs().flatten(1).amax(1)
    if largest.isfinite().all():
        raise AlgebraError(
            f"the generators have diverged: the logarithm of number {int(largest.argmax()) + 1} "
            f"of the {len(logs):,} in use has an entry of {float(largest.max()):.3g}, and the "
            f"exponential overflows to inf or NaN in {logs.dtype}",
            hint="Use a lower learning rate or a smaller `scale`, or `orthogonal=true`.",
        )
