"""Train any torch module with the loop that compiled models use."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import seeded
from algebra_dsl.nn.trees import call_or_explain
from algebra_dsl.training import distributed
from algebra_dsl.training.loop import run_epochs
from algebra_dsl.training.modules.feeds import Feed, holds_pairs, keeps_its_batches, read_feed
from algebra_dsl.training.modules.objective import ModuleObjective, placed, score_module
from algebra_dsl.training.modules.tasks import ModuleTask, likely_kind, read_task
from algebra_dsl.training.objectives import Scores, prefixed
from algebra_dsl.training.outcome import FitResult, refuse_word_settings
from algebra_dsl.training.packing import copy_weights
from algebra_dsl.training.penalties import Laws
from algebra_dsl.training.source import in_eval_mode


def fit_module(
    module: nn.Module,
    inputs: Any,
    targets: Any,
    laws: Laws,
    *,
    seed: int,
    task: Any = None,
    loss: Any = None,
    progress: bool = True,
    **keywords: Any,
) -> FitResult:
    held_out = keywords.pop("validation") if holds_examples(keywords.get("validation")) else None
    settings = TrainSettings().override(**keywords)
    refuse_word_settings(settings, "a plain module")
    if keeps_its_batches(inputs) and keywords.get("validation"):
        raise AlgebraError(
            f"no share of a {type(inputs).__name__} can be held out",
            hint="Pass a second one as `validation`.",
        )
    with seeded(seed):
        training = read_feed(inputs, targets, settings.batch)
        if held_out is None:
            training, validation = training.split(settings.validation, seed)
        else:
            validation = _read_validation(held_out, settings.batch)
        # This first pass also gives lazy layers their weights.
        batch, outputs = _first_outputs(module, training, settings.batch)
    if not any(weights.requires_grad for weights in module.parameters()):
        raise AlgebraError(f"this {type(module).__name__} has no weights to learn")
    job = _task_of(task, loss, outputs, batch[1])
    laws = laws.suited_to(*batch, outputs)
    unweighted = replace(laws, weight=1.0).penalty(module)

    def scores(name: str, feed: Feed | None) -> Scores:
        if feed is None:
            return {}
        with seeded(seed):
            return prefixed(name, score_module(module, job, feed, settings.batch, unweighted))

    with _restored_on_error(module):
        history = run_epochs(
            ModuleObjective(module, job, training, laws.penalty(module)),
            training.count,
            _in_epochs(settings, training),
            seed=seed,
            evaluate=lambda: scores("validation", validation),
            progress=progress,
        )
        metrics = distributed.from_first_rank(
            lambda: scores("train", training) | scores("validation", validation)
        )
    counts = {
        "train_examples": training.count,
        "validation_examples": validation.count if validation else 0,
        "epochs": len(history),
    }
    return FitResult(metrics | counts, history)


def score_plain(module: nn.Module, inputs: Any, targets: Any, task: Any, loss: Any) -> Scores:
    size = TrainSettings.batch
    with seeded(0):
        feed = read_feed(inputs, targets, size)
        batch, outputs = _first_outputs(module, feed, size)
        return score_module(module, _task_of(task, loss, outputs, batch[1]), feed, size)


def holds_examples(validation: Any) -> bool:
    return isinstance(validation, tuple | list) or holds_pairs(validation)


def _read_validation(data: Any, size: int) -> Feed:
    if not holds_pairs(data) and len(data) != 2:
        raise AlgebraError("`validation` is a share such as 0.1, or a pair `(inputs, targets)`")
    try:
        inputs, targets = (data, None) if holds_pairs(data) else data
        return read_feed(inputs, targets, size)
    except AlgebraError as error:
        raise AlgebraError(f"in the validation data, {error.message}", hint=error.hint) from None


@torch.no_grad()
def _first_outputs(module: nn.Module, feed: Feed, size: int) -> tuple[tuple[Any, Any], Any]:
    batch = placed(module, next(feed.in_order(size)))
    with in_eval_mode([module]):
        return batch, call_or_explain(module, batch[0])


def _task_of(task: Any, loss: Any, outputs: Any, targets: Any) -> ModuleTask:
    own_loss = loss if callable(loss) else None
    return ModuleTask(read_task(task, loss, likely_kind(outputs, targets)), own_loss)


def _in_epochs(settings: TrainSettings, feed: Feed) -> TrainSettings:
    if not settings.steps:
        return settings
    return replace(settings, epochs=math.ceil(settings.steps / feed.steps(settings.batch)), steps=0)


@contextmanager
def _restored_on_error(module: nn.Module) -> Iterator[None]:
    """An interruption keeps what was learned, but a fault leaves the module as it was."""
    weights, modes = copy_weights(module), {part: part.training for part in module.modules()}
    gradients = {each: each.grad for each in module.parameters()}
    try:
        yield
    except Exception:
        module.load_state_dict(weights)
        for part, training in modes.items():
            part.training = training
        for each, gradient in gradients.items():
            each.grad = gradient
        raise
