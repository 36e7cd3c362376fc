"""The matrices of the letters, from the logarithms of the generators."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import dispatch, native

_LARGEST_NATIVE_SIZE = 32
_LARGEST_ENTRY = 1e6
"""Squaring multiplies the rounding error by the norm, so past this even a rotation is wrong."""


def letter_table(logs: Tensor, signs: Tensor | None = None) -> Tensor:
    """`[2n + 1, ..., d, d]`: the identity, `exp(logs)`, then the inverses from last to first.

    `logs` is `[n, ..., d, d]`. `signs`, `[n, ...]` of 1 and -1, multiplies each generator's first
    row, and so sets the sign of its determinant. The work is done in float64 and then cast.

    NaN in gives NaN out. A finite logarithm whose exponential overflows or cannot be trusted raises
    AlgebraError; under a tracer or a transform, which cannot raise, it gives inf or NaN.
    """
    dispatch.require_square(logs, "the logarithms")
    if dispatch.runs_natively(logs, _LARGEST_NATIVE_SIZE):
        return _LetterTable.apply(logs, signs)
    table = _portable_table(logs, signs)
    if dispatch.is_eager(logs) and not table.isfinite().all():
        _refuse_overflow(logs)
    return table


def _portable_table(logs: Tensor, signs: Tensor | None) -> Tensor:
    wide = logs.cpu().double() if logs.is_mps else logs.double()  # MPS has no float64.
    trusted = (wide.abs() <= _LARGEST_ENTRY).flatten(-2).all(-1)[..., None, None]
    wide = torch.where(trusted, wide, 0)
    exponentials = torch.linalg.matrix_exp(torch.stack([wide, -wide]).contiguous())
    generators, inverses = torch.where(trusted, exponentials, torch.nan).unbind()
    identity = torch.eye(logs.shape[-1], dtype=wide.dtype, device=wide.device)
    if signs is not None:
        flips = torch.where(identity[0] == 1, signs.detach().to(wide)[..., None], 1.0)
        generators, inverses = generators * flips[..., :, None], inverses * flips[..., None, :]
    return torch.cat([identity.expand(1, *logs.shape[1:]), generators, inverses.flip(0)]).to(logs)


class _LetterTable(torch.autograd.Function):
    """In numpy, whose calls cost a fraction of torch's on a handful of small matrices."""

    @staticmethod
    def forward(ctx: Any, logs: Tensor, signs: Tensor | None) -> Tensor:
        ctx.save_for_backward(logs, signs)
        values = logs.numpy(force=True)
        ctx.letter_logs = np.concatenate([values, -values[::-1]], dtype=np.float64)
        if not np.abs(values).max() <= _LARGEST_ENTRY:
            _refuse_overflow(logs)
        letters = native.exponentiate(ctx.letter_logs)
        if not np.abs(letters).max() <= np.finfo(values.dtype).max:
            _refuse_overflow(logs)
        table = logs.new_empty((1 + len(letters), *logs.shape[1:]))
        rows = table.numpy()
        rows[0], rows[1:] = np.eye(logs.shape[-1]), _flip(letters, signs)
        return table

    @staticmethod
    def backward(ctx: Any, table_gradient: Tensor) -> tuple[Tensor, None]:
        logs, signs = ctx.saved_tensors
        if dispatch.needs_torch_backward(table_gradient):
            table = partial(_portable_table, signs=signs)
            return dispatch.torch_backward(table, logs, table_gradient), None
        # The adjoint of exp's derivative at A is its derivative at the transpose of A.
        directions = _flip(table_gradient.numpy(force=True)[1:].astype(np.float64), signs)
        slopes = native.exponentiate(ctx.letter_logs.swapaxes(-1, -2), directions)
        count = logs.shape[0]
        return torch.from_numpy(slopes[:count] - slopes[: count - 1 : -1]).to(logs.dtype), None


def _flip(letters: np.ndarray, signs: Tensor | None) -> np.ndarray:
    """Applies the signs in place, to a generator's first row and to its inverse's first column."""
    if signs is not None:
        factors, count = signs.numpy(force=True)[..., None], len(letters) // 2
        letters[:count, ..., 0, :] *= factors
        letters[: count - 1 : -1, ..., :, 0] *= factors
    return letters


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
