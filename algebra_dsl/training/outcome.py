"""What every way of fitting shares: its seed, its split of the examples, and its result."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import torch

from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.training.loop import History, derive_seed


@dataclass(frozen=True)
class FitResult:
    """What `ad.fit` returns. A compiled model keeps both parts in `model.record` too.

    >>> x = torch.randn(20, 2)
    >>> result = ad.fit(torch.nn.Linear(2, 1), x, x[:, 0], epochs=3, progress=False)
    >>> len(result.history), result.metrics["validation_examples"]
    (3, 2)
    """

    metrics: dict[str, Any]
    """Measured on the final weights."""
    history: History = field(repr=False)
    """One entry for each epoch."""


def read_seed(model: torch.nn.Module, seed: Any) -> int:
    if seed is None:
        return model.origin.seed if isinstance(model, Model) else 0
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise AlgebraError(f"a seed is a whole number from 0 up, not {seed!r}")
    return int(seed)


def refuse_word_settings(settings: TrainSettings, subject: str) -> None:
    for name in ("separation", "restarts", "goal", "polish"):
        if getattr(settings, name):
            raise AlgebraError(f"`{name}` does not apply to {subject}", hint="Remove it.")


def split_indices(count: int, share: float, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The examples to train on and those to hold out. The share is rounded down.

    Args:
        count: how many examples there are.
        share: the part to hold out, from 0 up to 1.
        seed: with the same seed, this is the split that `ad.fit` makes.

    >>> [len(rows) for rows in split_indices(25, 0.2, seed=0)]
    [20, 5]
    """
    order = torch.randperm(
        count, generator=torch.Generator().manual_seed(derive_seed(seed)), device="cpu"
    )
    held_out = min(int(count * share + 1e-9), count - 1)
    return order[held_out:], order[:held_out]
