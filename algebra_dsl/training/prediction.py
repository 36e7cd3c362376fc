"""A trained model's answers, in the terms of the targets that it was given."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from algebra_dsl.compiler import Model
from algebra_dsl.training.objectives import chosen_classes, evaluating, rows_at_once
from algebra_dsl.training.ragged import even_parts
from algebra_dsl.training.targets import ExampleError, prepare_inputs, word_lengths


def predict(model: Model, inputs: Any) -> Any:
    """A trained model's answers, in eval mode, without gradients and in batches that fit in memory.

    Args:
        model: a compiled model.
        inputs: whatever `model(inputs)` takes, such as a list of words.

    Returns:
        For regression, a tensor `[batch, out]`. For classification, a list of labels, as they
        were given to `fit`; or a list of them for each word, if every prefix had a label.

    Raises:
        AlgebraError: if an output is not finite.

    >>> text = "model M of Cyclic(2) { algebra representation() readout linear(out=2) }"
    >>> model, words = ad.parse(text).compile(), [[1], [1, 1]]
    >>> _ = ad.fit(model, words, ["odd", "even"], epochs=50, rate=0.1, validation=0, progress=False)
    >>> predict(model, [[1, 1, 1], []])
    ['odd', 'even']
    """
    parts, order = predicted_parts(model, prepare_inputs(model, inputs))
    classes = classes_of(model)
    if classes is None:
        return torch.cat([answers for _, answers in parts])[order]
    labels = [label for part in parts for label in _as_labels(*part, classes)]
    return [labels[row] for row in order.tolist()]


def classes_of(model: Model) -> list[Any] | None:
    """The label of each output, or None if the model does not classify."""
    if model.record.classes is None and model.task and model.task.kind == "classification":
        return list(range(model.out_size))
    return model.record.classes


def predicted_parts(model: Model, prepared: Any) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
    """Inputs with their answers, in parts; and where each input stands once those are joined.

    Answers are outputs `[batch, out]`, class indices `[batch]`, or `[batch, length]` for prefixes.
    """
    forward = model.prefixes if model.record.metrics.get("per_prefix") else model
    classifies = classes_of(model) is not None
    parts, taken = [], []
    with evaluating(model):
        for _, inputs, rows in even_parts(prepared, torch.arange(len(prepared), device="cpu")):
            size = rows_at_once(inputs)
            for some, numbers in zip(inputs.split(size), rows.split(size), strict=True):
                outputs = forward(some)
                _refuse_overflow(outputs, numbers)
                parts.append((some, chosen_classes(model, outputs) if classifies else outputs))
            taken.append(rows)
    return parts, torch.cat(taken).argsort()


def _as_labels(inputs: Tensor, answers: Tensor, classes: list[Any]) -> list[Any]:
    if answers.ndim == 1:
        return [classes[index] for index in answers.tolist()]
    rows = zip(answers.tolist(), word_lengths(inputs).tolist(), strict=True)
    return [[classes[index] for index in row[:length]] for row, length in rows]


def _refuse_overflow(outputs: Tensor, rows: Tensor) -> None:
    """The largest of several NaNs would pass for an answer."""
    for row in (~outputs.isfinite().flatten(1).all(1)).nonzero()[:1]:
        dtype = str(outputs.dtype).removeprefix("torch.")
        hint = "Try the dtype float64. With `orthogonal=true`, no word overflows."
        cause = f"gives an output that is not finite in {dtype}"
        raise ExampleError("inputs", int(rows[int(row)]), cause, hint)
