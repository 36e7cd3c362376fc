"""Refuse a function whose first axis does not hold separate examples, such as a graph's nodes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from algebra_dsl.actions.symmetrize.stage import ONE_GRAPH, Function, copies, count_of
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn import precision
from algebra_dsl.nn.modes import in_eval_mode, seeded
from algebra_dsl.nn.trees import tensor_list

_LARGEST_DRIFT = 1e-4
"""Of a row that keeps its place in the batch, relative to how much the rows differ."""


def require_separate_examples(function: Function, data: Any) -> None:
    """Every other example is replaced by its neighbour, which must change nothing else."""
    rows = torch.arange(count_of(data), device="cpu") // 2 * 2
    if len(rows) == 1:
        return
    every = torch.arange(len(rows), device="cpu")
    plain, changed = (trial_outputs(function, copies(data, each)) for each in (every, rows))
    if all(map(_agree, plain, changed, [rows] * len(plain))):
        return
    again = trial_outputs(function, copies(data, every), seed=1)
    if all(map(_agree, plain, again, [every] * len(plain))):  # Else it is random.
        raise AlgebraError(
            "the module's output for one row of the batch depends on the other rows, or on "
            "its place among them, so the rows cannot be moved one by one",
            hint=ONE_GRAPH,
        )


def trial_outputs(function: Function, data: Any, seed: int = 0) -> list[Tensor]:
    """Of a call that leaves no trace in the module or in the random state."""
    # Gradients stay as they are, since a module may take forces from an energy.
    with seeded(seed), in_eval_mode([function]), _WithoutBatchEffects():
        return [each.detach().clone() for each in tensor_list(function(data))]


def _agree(plain: Tensor, changed: Tensor, rows: Tensor) -> bool:
    if plain.shape != changed.shape or not plain.numel():
        return True  # Such as padding to the longest example.
    values = precision.as_rows(plain).double().nan_to_num(0, 0, 0)
    gaps = (values[rows] - precision.as_rows(changed).double().nan_to_num(0, 0, 0)).abs()
    unit = max(2 * precision.epsilon(plain.dtype), precision.uncertainty(torch.float32))
    sizes, spread = values.abs().amax(0), (values.amax(0) - values.amin(0)).max()
    # Another place in the batch may take another path through a kernel, which rounds otherwise.
    return bool(
        (gaps[::2] <= unit * sizes.maximum(sizes.median()) + _LARGEST_DRIFT * spread).all()
        and (gaps <= precision.largest_rounding(unit) * sizes.max()).all()
    )


class _WithoutBatchEffects(TorchFunctionMode):
    """Batch statistics mix the examples harmlessly, and `eval` does not reach into a closure."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_skipped = func in (torch.nn.functional.batch_norm, torch.nn.functional.dropout)
        return args[0] if is_skipped else func(*args, **(kwargs or {}))
