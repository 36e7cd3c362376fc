"""The matrices of the letters, from the logarithms of the generators."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import dispatch, native, portable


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
            f"has an entry of {float(largest.max()):.3g}, and the exponential overflows to inf or "
            f"NaN in {logs.dtype}",
            hint="Use a lower learning rate or a smaller `scale`, or `orthogonal=true`.",
        )
