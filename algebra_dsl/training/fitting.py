"""`fit`: from a model and examples to a trained model."""

from __future__ import annotations

from typing import Any

import torch

from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import Task, TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.training.attempts import Job, best_attempt
from algebra_dsl.training.checkpoint import Checkpoint
from algebra_dsl.training.objectives import Examples, is_per_prefix
from algebra_dsl.training.outcome import FitResult, read_seed, split_indices
from algebra_dsl.training.targets import encode_examples, encode_validation, task_of
from algebra_dsl.training.terms import fit_terms

_TERM_KEYWORDS = {"operations", "encoder", "decoder", "examples"}


def fit(model: Model, inputs: Any = None, targets: Any = None, **keywords: Any) -> FitResult:
    """Train `model` in place and leave it in eval mode.

    `targets` holds for each input a row of numbers, a class label, or a label for each letter.
    Keywords override the model's `train` line. There are also `seed` (default: the model's) and
    `progress`, and `validation` may be a pair `(inputs, targets)` in place of a share.
    With `operations=...` there are no targets, and the model learns from random terms.
    """
    if not isinstance(model, Model):
        raise AlgebraError(
            f"`fit` trains a compiled model, not a {type(model).__name__}",
            hint='Get one with `ad.load("model.alg").compile()`.',
        )
    if _TERM_KEYWORDS & keywords.keys():
        if targets is not None:
            raise AlgebraError("with `operations`, the targets are computed", hint="Give none.")
        return fit_terms(model, inputs, **keywords)
    if targets is None:
        raise AlgebraError("`fit` needs targets", hint="Write `fit(model, inputs, targets)`.")
    progress, seed = keywords.pop("progress", True), read_seed(model, keywords.pop("seed", None))
    explicit = isinstance(keywords.get("validation"), tuple | list)
    held_out = keywords.pop("validation") if explicit else None
    settings = model.settings.override(**keywords)
    task = task_of(model, targets)
    training, classes = encode_examples(model, task, inputs, targets, model.record.classes)
    validation = None
    if held_out is not None:
        validation, classes = encode_validation(model, task, held_out, classes)
    return run_job(plan_job(model, task, training, validation, classes, settings, seed), progress)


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
