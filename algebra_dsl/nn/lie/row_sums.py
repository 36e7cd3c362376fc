"""Weighted sums of a table's rows, in one fused call that still has second derivatives."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from algebra_dsl.kernels.dispatch import is_eager


def sum_rows(table: Tensor, picks: Tensor, weights: Tensor) -> Tensor:
    """For `picks` and `weights` `[sums, terms]`: the sum over k of weights[k] table[picks[k]]."""
    sums = functional.embedding_bag(picks, table, mode="sum", per_sample_weights=weights)
    return _DifferentiableGradient.apply(sums, table, picks, weights) if is_eager(table) else sums


class _DifferentiableGradient(torch.autograd.Function):
    """Torch's gradient of `embedding_bag` has none of its own, so `create_graph` goes round it."""

    @staticmethod
    def forward(ctx: Any, sums: Tensor, table: Tensor, picks: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(table, picks, weights)
        return sums

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return gradient, None, None, None
        table, picks, weights = ctx.saved_tensors
        shares = (weights[..., None] * gradient[:, None]).flatten(0, 1)
        of_table = torch.zeros_like(table).index_add(0, picks.flatten(), shares)
        return None, of_table, None, (table[picks] * gradient[:, None]).sum(-1)
