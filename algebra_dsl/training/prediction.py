"""A trained model's answers, in the terms of the targets that it was given."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from algebra_dsl.compiler import Model
from algebra_dsl.training.objectives import chosen_classes, evaluating, rows_at_once
from algebra_dsl.training.targets import ExampleError, word_lengths


def predict(model: Model, inputs: Any) -> Any:
    """A tensor `[batch, out]` for regression, and a list of labels for classification.

    A model trained on a label for every prefix gives a list of labels for each word.
    """
    prepared = model.algebra.prepare(inputs)
    answers, classes = encoded_predictions(model, prepared), classes_of(model)
    if classes is None:
        return answers
    if answers.ndim == 1:
        return [classes[index] for index in answers.tolist()]
    rows = zip(answers.tolist(), word_lengths(prepared).tolist(), strict=True)
    return [[classes[index] for index in row[:length]] for row, length in rows]


def classes_of(model: Model) -> list[Any] | None:
    """The label of each output, or None if the model does not classify."""
    if model.record.classes is None and model.task and model.task.kind == "classification":
        return list(range(model.out_size))
    return model.record.classes


def encoded_predictions(model: Model, prepared: Tensor) -> Tensor:
    """Outputs `[batch, out]`, class indices `[batch]`, or one for each prefix `[batch, length]`."""
    forward = model.prefixes if model.record.metrics.get("per_prefix") else model
    classifies = classes_of(model) is not None
    rows, answers = rows_at_once(prepared), []
    with evaluating(model):
        for number, part in enumerate(prepared.split(rows)):
            outputs = forward(part)
            _refuse_overflow(outputs, number * rows)
            answers.append(chosen_classes(model, outputs) if classifies else outputs)
    return torch.cat(answers)


def _refuse_overflow(outputs: Tensor, first_row: int) -> None:
    """The largest of several NaNs would pass for an answer."""
    for row in (~outputs.isfinite().flatten(1).all(1)).nonzero()[:1]:
        dtype = str(outputs.dtype).removeprefix("torch.")
        hint = "Try the dtype float64. With `orthogonal=true`, no word overflows."
        cause = f"gives an output that is not finite in {dtype}"
        raise ExampleError("inputs", first_row + int(row), cause, hint)
