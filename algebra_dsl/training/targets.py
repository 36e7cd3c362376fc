"""A user's targets as the tensors that the losses take."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import LOSSES, Task
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.syntax.words import read_letters
from algebra_dsl.training.objectives import IGNORED, Examples
from algebra_dsl.training.ragged import Ragged, even_parts, is_uneven


class ExampleError(AlgebraError):
    """A fault in one example, which a caller who read it from a file can place there."""

    def __init__(self, part: str, row: int, cause: str, hint: str | None = None) -> None:
        super().__init__(f"{part}[{row}] {cause}", hint=hint)
        self.part, self.row, self.cause = part, row, cause


def task_of(model: Model, targets: Any) -> Task:
    """The `task` line. Without one, a number for each output means regression."""
    if model.task is not None:
        return model.task
    try:
        fits = math.prod(_as_numbers(targets).shape[1:]) == model.out_size
    except AlgebraError:
        fits = False
    return default_task(regression=fits)


def default_task(regression: bool) -> Task:
    kind = "regression" if regression else "classification"
    return Task(kind, LOSSES[kind][0])


def prepare_inputs(model: Model, inputs: Any) -> Any:
    """What the algebra's `prepare` gives; but words of very different lengths stay Ragged."""
    algebra = model.algebra
    if algebra.reads_words and _are_uneven(inputs):
        letters, lengths = read_letters(inputs, model.theory)
        inputs = Ragged.of(torch.from_numpy(letters), lengths)
    if not isinstance(inputs, Ragged):
        return algebra.prepare(inputs)
    if is_uneven(inputs.lengths):
        return replace(inputs, values=inputs.values.to(algebra.anchor.device))
    return algebra.prepare(inputs.padded())


def encode_examples(
    model: Model, task: Task, inputs: Any, targets: Any, classes: Sequence[Any] | None = None
) -> tuple[Examples, list[Any] | None]:
    """The examples, and for classification the label of each output, keeping those of `classes`."""
    prepared = prepare_inputs(model, inputs)
    if len(prepared) == 0:
        raise AlgebraError("there are no examples")
    if prepared.is_floating_point():
        prepared = prepared.detach()
        _require_finite("inputs", prepared)
    if task.kind == "regression":
        return (prepared, _encode_numbers(model, targets, len(prepared))), None
    encoded, classes = _encode_labels(model, prepared, _as_rows(targets), classes or [])
    return (prepared, encoded), classes


def encode_validation(
    model: Model, task: Task, pair: Any, classes: list[Any] | None
) -> tuple[Examples, list[Any] | None]:
    if len(pair) != 2:
        raise AlgebraError("`validation` is a share such as 0.1, or a pair `(inputs, targets)`")
    try:
        return encode_examples(model, task, pair[0], pair[1], classes)
    except AlgebraError as error:
        message = f"in the validation data, {error.message}"
        raise AlgebraError(message, error.span, error.hint) from None


def word_lengths(words: Tensor | Ragged) -> Tensor:
    """The position of each word's last letter, on the CPU; the zeros after it are padding."""
    lengths = torch.zeros(len(words), dtype=torch.int64, device="cpu")
    for rows, padded in even_parts(words):
        lengths[rows] = ((padded != 0).flip(1).cumsum(1) > 0).sum(1).cpu()
    return lengths


def miscounted_labels(row: int, labels: int, letters: int) -> ExampleError:
    hint = "Give one label for the whole word, or one for each of its letters."
    return ExampleError(
        "targets", row, f"has {labels} labels for a word of {letters} letters", hint
    )


def _are_uneven(words: Any) -> bool:
    """Judged before they are read, by the lengths of the texts or lists."""
    if not isinstance(words, list | tuple) or not all(
        isinstance(w, str | list | tuple) for w in words
    ):
        return False
    return is_uneven(np.fromiter(map(len, words), np.int64, len(words)))


def _encode_numbers(model: Model, targets: Any, count: int) -> Tensor:
    numbers = _as_numbers(targets)
    _require_count(len(numbers), count)
    width = numbers.shape[1:].numel()
    if width != model.out_size:
        raise AlgebraError(
            f"the targets have shape {list(numbers.shape)}, "
            f"but the model's outputs have [{count}, {model.out_size}]",
            hint=f"Write `out={width}` in the readout, or for class labels, `task classification`.",
        )
    encoded = model.algebra.floats(numbers).reshape(count, width)
    _require_finite("targets", encoded)
    return encoded


def _as_numbers(targets: Any) -> Tensor:
    if isinstance(targets, Tensor):
        return torch.atleast_1d(targets.detach())
    try:
        rows = targets if hasattr(targets, "__array__") else _as_rows(targets)
        return torch.from_numpy(np.array(rows, dtype=np.float64, ndmin=1))
    except (TypeError, ValueError, OverflowError) as error:
        raise AlgebraError(
            f"regression needs the same count of numbers for every example: {error}",
            hint="For class labels, write `task classification` in the model.",
        ) from None


def _as_rows(targets: Any) -> list[Any]:
    """Plain Python values: a label, or a list of them, for each example."""
    rows = _plain(targets)
    if not isinstance(rows, list):
        raise AlgebraError(f"the targets must be a list, an array or a tensor, not {targets!r}")
    return rows


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.tolist()
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    if isinstance(value, str | int | float) or not isinstance(value, Iterable):
        return value
    return [_plain(item) for item in value]


def _encode_labels(
    model: Model, prepared: Tensor | Ragged, rows: list[Any], known: Sequence[Any]
) -> tuple[Tensor | Ragged, list[Any]]:
    _require_count(len(rows), len(prepared))
    nested = all(isinstance(row, list) for row in rows)
    per_prefix = nested and (prepared.shape[1:] == (1,) or any(len(row) != 1 for row in rows))
    if per_prefix:
        rows = _without_padding(model, prepared, rows)
    elif not nested:
        rows = [[row] for row in rows]
    rows = [[_label(label, at) for label in row] for at, row in enumerate(rows)]
    labels = list(chain.from_iterable(rows))
    padding = {IGNORED} if per_prefix else set()
    classes = _assign_outputs(set(labels) - padding, known, model.out_size)
    indices = _indices(labels, classes).to(model.algebra.anchor.device)
    if not per_prefix:
        return indices, classes
    encoded = Ragged.of(indices, np.fromiter(map(len, rows), np.int64), IGNORED)
    return encoded if isinstance(prepared, Ragged) else encoded.padded(prepared.shape[1]), classes


def _without_padding(
    model: Model, words: Tensor | Ragged, rows: list[list[Any]]
) -> list[list[Any]]:
    if not model.algebra.reads_words:
        raise AlgebraError(
            f"classification takes one label for each example, not a list of {len(rows[0])}",
            hint="Give the labels themselves, not one-hot rows.",
        )
    lengths, width = word_lengths(words).tolist(), words.shape[1]
    for at, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        if not length <= len(row) <= width:
            raise miscounted_labels(at, len(row), length)
    return [row[:length] for row, length in zip(rows, lengths, strict=True)]


def _label(value: Any, row: int) -> str | int:
    if isinstance(value, str | int):
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    raise ExampleError(
        "targets",
        row,
        f"holds {value!r}, which is not a class label",
        "A label is text or a whole number. For other numbers, write `task regression`.",
    )


def _assign_outputs(labels: set[Any], known: Sequence[Any], outputs: int) -> list[Any]:
    """Labels from 0 to outputs - 1 get the output of their number; others go in sorted order."""
    classes = [*known, *[None] * (outputs - len(known))]
    new = sorted(labels - set(known), key=lambda label: (isinstance(label, str), label))
    free = [index for index, label in enumerate(classes) if label is None]
    if len(new) > len(free):
        count = outputs - len(free) + len(new)
        shown = listing(f"`{label}`" for label in (*known, *new) if label is not None)
        raise AlgebraError(
            f"there are {count:,} classes, but the model has {outputs} outputs: {shown}",
            hint=f"Write `out={count}` in the readout.",
        )
    if not labels:
        raise AlgebraError("there are no labels")
    for index, label in zip(new if set(new) <= set(free) else free, new, strict=False):
        classes[index] = label
    while classes[-1] is None:
        classes.pop()
    return classes


def _indices(labels: list[Any], classes: list[Any]) -> Tensor:
    index_of = {IGNORED: IGNORED} | {label: index for index, label in enumerate(classes)}
    return torch.from_numpy(np.fromiter(map(index_of.__getitem__, labels), np.int64, len(labels)))


def _require_count(targets: int, inputs: int) -> None:
    if targets != inputs:
        raise AlgebraError(f"there are {inputs:,} inputs but {targets:,} targets")


def _require_finite(part: str, values: Tensor) -> None:
    faulty = ~values.isfinite().reshape(len(values), -1).all(1)
    if faulty.any():
        row = int(faulty.nonzero()[0])
        dtype = str(values.dtype).removeprefix("torch.")
        found = "NaN" if values[row].isnan().any() else f"a number that is infinite in {dtype}"
        raise ExampleError(part, row, f"holds {found}", "Mend or remove that example.")
