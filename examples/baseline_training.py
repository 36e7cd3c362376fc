"""One recipe for all models of a comparison: the library's loop, its rate tuned on validation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import nn

from algebra_dsl.compiler.settings import Task, TrainSettings
from algebra_dsl.training.loop import run_epochs
from algebra_dsl.training.objectives import Examples, TaskObjective, merit, score

SEEDS = (0, 1, 2)


def train_seeds(
    make: Callable[[int], nn.Module],
    task: Task,
    training: Examples,
    validation: Examples,
    settings: TrainSettings,
    rates: Sequence[float],
    seeds: Sequence[int] = SEEDS,
) -> list[nn.Module]:
    """A trained `make(seed)` for each seed, at the rate that is best for the first."""

    def train(seed: int, rate: float) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            module = make(seed)
        objective, tuned = TaskObjective(module, task, training), replace(settings, rate=rate)
        run_epochs(objective, len(training[0]), tuned, seed=seed, progress=False)
        return module

    tried = {rate: train(seeds[0], rate) for rate in rates}
    best = max(rates, key=lambda rate: merit(task, score(tried[rate], task, validation)))
    return [tried[best], *(train(seed, best) for seed in seeds[1:])]


def count_weights(module: nn.Module) -> int:
    return sum(weights.numel() for weights in module.parameters())


def percent_range(shares: Sequence[float]) -> str:
    """The mean over the seeds, then the lowest and the highest."""
    mean, low, high = (100 * x for x in (sum(shares) / len(shares), min(shares), max(shares)))
    return f"{mean:.2f}" if low == high else f"{mean:.2f} ({low:.2f}–{high:.2f})"
