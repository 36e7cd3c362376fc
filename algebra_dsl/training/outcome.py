"""What every way of fitting shares: its seed, its split of the examples, and its result."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import torch

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.training.loop import History, derive_seed


@dataclass(frozen=True)
class FitResult:
    """Both parts are also kept in `model.record`, and saved with the model."""

    metrics: dict[str, Any]
    """Measured on the final weights."""
    history: History = field(repr=False)
    """One entry for each epoch."""


def read_seed(model: Model, seed: Any) -> int:
    if seed is None:
        return model.origin.seed
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise AlgebraError(f"a seed is a whole number from 0 up, not {seed!r}")
    return int(seed)


def split_indices(count: int, share: float, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The examples to train on and those to hold out. The share is rounded down."""
    order = torch.randperm(count, generator=torch.Generator().manual_seed(derive_seed(seed)))
    held_out = min(int(count * share + 1e-9), count - 1)
    return order[held_out:], order[:held_out]
