"""One recipe for all models of a comparison: `ad.fit`, with settings chosen on validation data."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import algebra_dsl as ad

Examples = tuple[Tensor, Tensor]

SEEDS = (0, 1, 2)


def train_seeds(
    make: Callable[..., nn.Module],
    task: str,
    training: Examples,
    validation: Examples,
    choices: Sequence[dict[str, Any]],
    seeds: Sequence[int] = SEEDS,
    **settings: Any,
) -> list[nn.Module]:
    """A trained `make(seed)` for each seed, with the one of `choices` that is best for the first.

    `choices` and `settings` are keywords of `ad.fit`. A choice's `shape` holds keywords of `make`.
    """

    def train(seed: int, choice: dict[str, Any]) -> nn.Module:
        choice = dict(choice)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            module = make(seed, **choice.pop("shape", {}))
        keywords = settings | choice
        ad.fit(module, *training, task=task, validation=0, seed=seed, progress=False, **keywords)
        return module

    def merit(module: nn.Module) -> tuple[float, float]:
        scores = ad.score(module, *validation, task=task)
        accuracy = scores["accuracy"] if task == "classification" else None
        return accuracy or 0.0, -math.inf if scores["loss"] is None else -scores["loss"]

    tried = [(train(seeds[0], choice), choice) for choice in choices]
    first, best = max(tried, key=lambda pair: merit(pair[0]))
    if len(choices) > 1:
        print(f"chosen on validation data: {best}", file=sys.stderr)
    return [first, *(train(seed, best) for seed in seeds[1:])]


def rates(*peaks: float) -> list[dict[str, Any]]:
    return [{"rate": rate} for rate in peaks]


def count_weights(module: nn.Module) -> int:
    return sum(weights.numel() for weights in module.parameters())


def percent_range(shares: Sequence[float]) -> str:
    """The mean over the seeds, then the lowest and the highest."""
    mean, low, high = (100 * x for x in (sum(shares) / len(shares), min(shares), max(shares)))
    return f"{mean:.2f}" if low == high else f"{mean:.2f} ({low:.2f}–{high:.2f})"
