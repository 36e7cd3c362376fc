"""`fit`: from a model and examples to a trained model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import Task, TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.loss import is_theory
from algebra_dsl.nn.modes import seeded
from algebra_dsl.training.attempts import Job, best_attempt
from algebra_dsl.training.checkpoint import Checkpoint
from algebra_dsl.training.modules.feeds import gathered, holds_pairs
from algebra_dsl.training.modules.fitting import fit_module, holds_examples
from algebra_dsl.training.objectives import Examples, is_per_prefix
from algebra_dsl.training.outcome import FitResult, read_seed, split_indices
from algebra_dsl.training.penalties import Laws
from algebra_dsl.training.scoring import compiled_task
from algebra_dsl.training.targets import encode_examples, encode_validation
from algebra_dsl.training.terms import fit_terms


def fit(
    model: nn.Module,
    inputs: Any = None,
    targets: Any = None,
    *,
    task: str | None = None,
    loss: str | Callable[[Any, Any], Tensor] | None = None,
    laws: Any = None,
    law_weight: float = 1.0,
    outputs: Any = None,
    letters: Iterable[int] | None = None,
    per_position: bool | None = None,
    examples: Mapping[str, Any] | None = None,
    operations: Mapping[str, Any] | None = None,
    encoder: Any = None,
    decoder: Any = None,
    sizes: int | tuple[int, int] | None = None,
    adapt: bool | int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    batch: int | None = None,
    rate: float | None = None,
    validation: Any = None,
    weight_decay: float | None = None,
    clip: float | None = None,
    patience: int | None = None,
    separation: float | None = None,
    restarts: int | None = None,
    goal: float | None = None,
    polish: bool | None = None,
    seed: int | None = None,
    progress: bool = True,
    **unknown: Any,
) -> FitResult:
    """Train a compiled model or any other module in place, and leave it in eval mode.

    The optimizer is AdamW, with a rate that rises and falls once. A setting that is left out is
    taken from a compiled model's `train` line, and otherwise has the default given here.

    Args:
        model: any `nn.Module`. A compiled model also learns its own regularized laws.
        inputs: whatever the model takes, one example in each row; or a `Dataset` or
            `DataLoader` of pairs `(input, target)`.
        targets: numbers `[n, out]`, class labels `[n]`, or a label for each position
            `[n, length]`. Only a compiled model takes labels that are text.
        task: `"regression"` or `"classification"`. By default the targets decide.
        loss: `"smooth_l1"` (the default), `"mse"` or `"l1"` for regression. A plain module also
            takes a function of its outputs and the targets.
        laws: an action, or for a function of words a group such as `"Sym(5)"`. Their
            `ad.law_loss` on each batch is added to the loss.
        law_weight: the factor of that law loss.
        outputs, letters, per_position: as for `ad.law_loss`. By default, `per_position` is true
            if there is a target for each position.
        examples: for `transport` and `networks`, in place of `inputs`: by operation, a column of
            elements for each argument and then one of results, as in `{"join": (a, b, a_or_b)}`.
        operations: in place of `examples`, a function for each operation. The model then learns
            from random terms in the elements `inputs`, with `sizes` variables (2 to 10).
        encoder, decoder: from elements to latents, and from latents to what `loss` compares.
        adapt: whether to whiten the latents before a flow learns, or on how many components. By
            default the latents decide.
        epochs: passes over the data (50).
        steps: about how many steps to take, in place of `epochs`.
        batch: examples in each step, over all processes (128). A `DataLoader` keeps its own.
        rate: the peak learning rate (0.01).
        validation: the share to hold out (0.1), or the examples themselves: a pair
            `(inputs, targets)`, a `Dataset` or a `DataLoader`.
        weight_decay: AdamW's decay (0).
        clip: the largest norm of the gradient (0, which is off).
        patience: stop after so many epochs without a lower validation loss (0, which is off).
        separation, restarts, goal, polish: for a compiled model: the weight of a penalty on
            collapse (0), how often to start again (0), the validation score that ends the
            restarts, and whether to make learned relations exact at the end (False).
        seed: fixes the split, the batches and every other draw (that of `compile`, or 0).
        progress: whether to report progress on standard error.
        unknown: any other keyword is refused, with the nearest name.

    >>> net, x = torch.nn.Linear(2, 1), torch.randn(200, 2)
    >>> swap = ad.action("Cyclic(2)", a=lambda x: x.flip(-1))
    >>> result = fit(net, x, x.sum(1), laws=swap, epochs=30, rate=0.3, progress=False)
    >>> result.metrics["validation_mse"] < 0.01
    True
    """
    if not isinstance(model, nn.Module):
        raise AlgebraError(
            f"`fit` trains a compiled model or an nn.Module, not a {type(model).__name__}",
            hint='Compile one with `ad.load("model.alg").compile()`.',
        )
    settings = _given(
        epochs=epochs, steps=steps, batch=batch, rate=rate, validation=validation,
        weight_decay=weight_decay, clip=clip, patience=patience, separation=separation,
        restarts=restarts, goal=goal, polish=polish,
    ) | unknown  # fmt: skip
    on_latents = _given(
        examples=examples, operations=operations, encoder=encoder, decoder=decoder, sizes=sizes,
        adapt=adapt,
    )  # fmt: skip
    added = Laws(laws, law_weight, outputs, letters, per_position)
    seed = read_seed(model, seed)
    has_latents = isinstance(model, Model) and model.algebra.widths is not None
    if on_latents or (has_latents and targets is None and not holds_pairs(inputs)):
        if not isinstance(model, Model):
            raise AlgebraError("training on terms or examples of operations needs a compiled model")
        for name in _given(targets=targets, task=task, laws=laws):
            message = "with `operations` or `examples`, the targets are computed or among them"
            raise AlgebraError(message, hint=f"Give no `{name}`.")
        settings |= on_latents | _given(loss=loss)
        return fit_terms(model, inputs, seed=seed, progress=progress, **settings)
    if isinstance(model, Model):
        job = _job_of(model, inputs, targets, task, loss, seed, settings)
        return run_job(_with_laws(job, added), progress)
    return fit_module(
        model,
        inputs,
        targets,
        added,
        seed=seed,
        task=task,
        loss=loss,
        progress=progress,
        **settings,
    )


def _given(**keywords: Any) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def _job_of(
    model: Model,
    inputs: Any,
    targets: Any,
    kind: Any,
    loss: Any,
    seed: int,
    keywords: dict[str, Any],
) -> Job:
    held_out = keywords.pop("validation") if holds_examples(keywords.get("validation")) else None
    settings = model.settings.override(**keywords)
    with seeded(seed):
        inputs, targets = gathered(inputs, targets)
        held_out = gathered(held_out, None) if holds_pairs(held_out) else held_out
    task = compiled_task(model, targets, kind, loss)
    training, classes = encode_examples(model, task, inputs, targets, model.record.classes)
    validation = None
    if held_out is not None:
        validation, classes = encode_validation(model, task, held_out, classes)
    return plan_job(model, task, training, validation, classes, settings, seed)


def _with_laws(job: Job, laws: Laws) -> Job:
    if laws.per_position is None and is_theory(laws.laws):
        laws = replace(laws, per_position=is_per_prefix(job.training[1]))
    return replace(
        job, penalty=laws.penalty(job.model.prefixes if laws.per_position else job.model)
    )


def plan_job(
    model: Model,
    task: Task,
    examples: Examples,
    validation: Examples | None,
    classes: list[Any] | None,
    settings: TrainSettings,
    seed: int,
) -> Job:
    """Without `validation`, a share of the examples is held out."""
    inputs, targets = examples
    if task.kind == "classification" and (settings.goal or 0) > 1:
        raise AlgebraError(
            "for classification, `goal` is an accuracy from 0 to 1", hint="Try `goal=0.99`."
        )
    if validation is None:
        kept, held_out = split_indices(len(inputs), settings.validation, seed)
        if len(held_out):
            examples = inputs[kept], targets[kept]
            validation = inputs[held_out], targets[held_out]
    elif is_per_prefix(validation[1]) != is_per_prefix(targets):
        raise AlgebraError("training and validation must both have labels for prefixes, or neither")
    if not model.record.history:
        with torch.no_grad():
            model.algebra.adapt(*examples)
    model.task, model.record.classes = task, classes
    return Job(model, task, examples, validation, settings.for_examples(len(examples[0])), seed)


def run_job(job: Job, progress: bool = True, checkpoint: Checkpoint | None = None) -> FitResult:
    best = best_attempt(job, progress, checkpoint)
    record = job.model.eval().record
    record.metrics, record.history = best["metrics"], best["history"]
    return FitResult(record.metrics, record.history)
