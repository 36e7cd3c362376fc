"""How often `ad.fit` with no settings solves a generated problem, beside two tuned baselines.

A run is solved if its relative MSE on inputs four times as long is at most 0.02, or its accuracy
at least 97%. The default must also end with every law exact. The baselines are the same model
with no law loss, and a GRU. Each gets the settings that validate best on the first seed.
"""

from __future__ import annotations

import argparse
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

import algebra_dsl as ad
from benchmarks.learning_problems import TEST, TUNING, Examples, Problem

_SEEDS = (0, 1, 2)
_LARGEST_ERROR = {"regression": 0.02, "classification": 0.03}
_WITHOUT_LAWS = [{"rate": rate, "steps": 1_000} for rate in (0.01, 0.03, 0.1)]
_OF_THE_GRU = [
    {"width": width, "rate": rate, "steps": 1_000, "clip": 1.0, "weight_decay": decay}
    for width, rate, decay in ((32, 0.02, 0.1), (64, 0.01, 0.01), (64, 0.02, 0.3))
]

Fitted = tuple[Callable[[Tensor], Tensor], dict[str, Any]]
"""A predictor, and the metrics of its training."""


@dataclass(frozen=True)
class Run:
    error: float
    """The relative MSE, or the share of wrong labels."""
    is_solved: bool
    has_warned: bool
    seconds: float


class GRU(nn.Module):
    """Reads a word or a path step by step, and a grid first along its rows and then down them."""

    def __init__(self, inputs: Tensor, kind: str, width: int, outputs: int) -> None:
        super().__init__()
        self.kind, self.letters = kind, int(inputs.abs().max())
        size = {"words": 2 * self.letters + 1, "paths": inputs.shape[-1], "grids": width}[kind]
        self.rows = nn.GRU(1, width, batch_first=True) if kind == "grids" else None
        self.steps = nn.GRU(size, width, batch_first=True)
        self.readout = ad.nn.perceptron([width, 64, outputs])

    def forward(self, inputs: Tensor) -> Tensor:
        lengths = (inputs != 0).reshape(*inputs.shape[:2], -1).any(2).sum(1)
        if self.kind == "words":
            inputs = nn.functional.one_hot(inputs + self.letters, 2 * self.letters + 1).float()
        if self.rows is not None:
            inputs = self.rows(inputs.flatten(0, 1)[..., None])[1].view(*inputs.shape[:2], -1)
        return self.readout(self.steps(inputs)[0][torch.arange(len(inputs)), lengths - 1])


def fit_default(problem: Problem, examples: Examples, outputs: int, seed: int) -> Fitted:
    model = ad.parse(problem.source(outputs)).compile("M", seed=seed)
    metrics = ad.fit(model, *examples, progress=False).metrics
    return model, metrics | {"exact": all(x.status == "exact" for x in model.ledger.values())}


def fit_without_laws(
    problem: Problem, examples: Examples, outputs: int, seed: int, **settings: Any
) -> Fitted:
    model = ad.parse(problem.source(outputs, "check all")).compile("M", seed=seed)
    return _fit_standardised(model, problem, examples, seed, settings)


def fit_gru(
    problem: Problem, examples: Examples, outputs: int, seed: int, width: int, **settings: Any
) -> Fitted:
    torch.manual_seed(seed)
    network = GRU(examples[0], problem.inputs, width, outputs)
    return _fit_standardised(network, problem, examples, seed, settings)


METHODS: dict[str, tuple[Callable[..., Fitted], list[dict[str, Any]]]] = {
    "default": (fit_default, [{}]),
    "no law loss": (fit_without_laws, _WITHOUT_LAWS),
    "GRU": (fit_gru, _OF_THE_GRU),
}


def runs(problem: Problem, method: str) -> Iterator[Run]:
    fit, choices = METHODS[method]
    for seed in _SEEDS:
        short, (inputs, truth) = problem.examples(seed)
        is_regression = problem.task == "regression"
        outputs = truth.shape[1] if is_regression else int(max(short[1].max(), truth.max())) + 1
        start = time.process_time()
        with warnings.catch_warnings(action="ignore", category=ad.AlgebraWarning):
            tried = [(*fit(problem, short, outputs, seed, **each), each) for each in choices]
        seconds = (time.process_time() - start) / len(tried)
        predict, metrics, best = min(tried, key=lambda each: _validation_error(problem, each[1]))
        choices = [best]
        with torch.no_grad():
            given = predict(inputs)
        if is_regression:
            # In some monoids all long words are one element, and their targets do not vary.
            error = (given - truth).square().mean() / (
                truth.var(0).mean() or short[1].var(0).mean()
            )
        else:
            error = (given.argmax(1) != truth).float().mean()
        is_solved = bool(error <= _LARGEST_ERROR[problem.task]) and metrics.get("exact", True)
        yield Run(float(error.nan_to_num(torch.inf)), is_solved, bool(metrics["warning"]), seconds)


def _fit_standardised(
    model: nn.Module, problem: Problem, examples: Examples, seed: int, settings: dict[str, Any]
) -> Fitted:
    inputs, targets = examples
    if problem.task == "classification":
        return model, ad.fit(model, *examples, seed=seed, progress=False, **settings).metrics
    mean, deviation = targets.mean(0), targets.var(0).mean().sqrt()
    standard = (targets - mean) / deviation
    metrics = ad.fit(model, inputs, standard, seed=seed, progress=False, **settings).metrics
    return lambda x: mean + deviation * model(x), metrics


def _validation_error(problem: Problem, metrics: dict[str, Any]) -> float:
    if problem.task == "classification":
        return 1 - metrics["validation_accuracy"]
    return torch.inf if metrics["validation_mse"] is None else metrics["validation_mse"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--test", action="store_true", help="in place of the tuning problems")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["default"])
    parser.add_argument("--problems", nargs="+", metavar="NAME", help="only these")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for method in arguments.methods:
        print(f"{method}: problem, solved runs, median error, longest seconds", flush=True)
        everything: list[Run] = []
        for problem in TEST if arguments.test else TUNING:
            if problem.name not in (arguments.problems or [problem.name]):
                continue
            found = list(runs(problem, method))
            everything += found
            solved, slowest = sum(x.is_solved for x in found), max(x.seconds for x in found)
            median = statistics.median(x.error for x in found)
            print(f"  {problem.name:<18} {solved}  {median:<8.2g} {slowest:.0f}", flush=True)
        failed = [each for each in everything if not each.is_solved]
        silent = sum(not each.has_warned for each in failed)
        print(f"  {len(failed)} of {len(everything)} failed, {silent} without a warning")


if __name__ == "__main__":
    main()
