"""A user's targets as the tensors that the losses take: numbers, or the indices of classes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.nn.trees import map_tensors, read_batch, tensor_list, tensors_of
from algebra_dsl.training.ragged import Ragged, even_parts
from algebra_dsl.training.tasks import IGNORED

_MOST_LOST = 1e-3
"""Of the variance of the targets, by rounding them."""


class ExampleError(AlgebraError):
    """A fault in one example, which a caller who read it from a file can place there."""

    def __init__(self, part: str, row: int, cause: str, hint: str | None = None) -> None:
        super().__init__(f"{part}[{row}] {cause}", hint=hint)
        self.part, self.row, self.cause = part, row, cause


def as_numbers(targets: Any, count: int | None) -> Any:
    """A tensor, or a tuple or dictionary of them; None for text, or rows of different lengths.

    A list is one of rows, unless each item has the `count` of the examples and the list has not.
    """
    if isinstance(targets, Tensor):
        return torch.atleast_1d(targets.detach())
    is_rows = hasattr(targets, "__array__") or not _has_parts(targets, count)
    if not is_rows:
        return map_tensors(Tensor.detach, read_batch(targets))
    try:
        array = np.array(targets if hasattr(targets, "__array__") else as_rows(targets), ndmin=1)
        return torch.from_numpy(np.array(array.tolist()) if array.dtype == object else array)
    except (TypeError, ValueError):
        return None


def as_rows(targets: Any) -> list[Any]:
    """Plain Python values: a label, or a list of them, for each example."""
    rows = _plain(targets)
    if not isinstance(rows, list):
        raise AlgebraError(f"the targets must be a list, an array or a tensor, not {targets!r}")
    return rows


def label_rows(rows: list[Any], per_position: bool, words: Any = None) -> list[list[Any]]:
    """For each example, its label or those of its positions, up to the padding of its word."""
    if not per_position:
        rows = [row if isinstance(row, list) and len(row) == 1 else [row] for row in rows]
    elif words is not None:
        lengths, width = word_lengths(words).tolist(), words.shape[1]
        rows = [row if isinstance(row, list) else [row] for row in rows]
        for at, (row, length) in enumerate(zip(rows, lengths, strict=True)):
            if not length <= len(row) <= width:
                raise miscounted_labels(at, len(row), length)
        rows = [row[:length] for row, length in zip(rows, lengths, strict=True)]
    return [[_label(label, at) for label in row] for at, row in enumerate(rows)]


def new_labels(labels: set[Any], known: Sequence[Any]) -> list[Any]:
    """Those that are not `known`, sorted."""
    new = sorted(labels - set(known), key=lambda label: (isinstance(label, str), label))
    spellings = {_loosely(label): label for label in known if label is not None}
    for label in (each for each in new if _loosely(each) in spellings):
        raise AlgebraError(
            f"the label {label!r} is new, but looks like the class {spellings[_loosely(label)]!r}",
            hint="Spell each class in one way throughout.",
        )
    return new


def require_known(rows: list[list[Any]], classes: Sequence[Any]) -> None:
    known = {*classes, IGNORED}
    for at, row in enumerate(rows):
        for label in (each for each in row if each not in known):
            cause = f"has the label `{label}`, which training never saw"
            raise ExampleError("targets", at, cause, "Train on it too, or remove that example.")


def assign_outputs(labels: set[Any], known: Sequence[Any], outputs: int) -> list[Any]:
    """Labels from 0 to outputs - 1 get the output of their number; others go in sorted order."""
    classes, new = [*known, *[None] * (outputs - len(known))], new_labels(labels, known)
    free = [index for index, label in enumerate(classes) if label is None]
    if len(new) > len(free):
        count = len(classes) - len(free) + len(new)
        shown = listing(f"`{label}`" for label in (*known, *new) if label is not None)
        raise AlgebraError(
            f"there are {count:,} classes, but the model has {outputs} outputs: {shown}",
            hint=f"Give it {count}, as with `out={count}` in a readout.",
        )
    if not labels and not known:
        raise AlgebraError("there are no labels")
    for index, label in zip(new if set(new) <= set(free) else free, new, strict=False):
        classes[index] = label
    while classes[-1] is None:
        classes.pop()
    return classes


def class_indices(rows: list[list[Any]], classes: list[Any]) -> Ragged:
    index_of = {IGNORED: IGNORED} | {label: index for index, label in enumerate(classes)}
    indices = np.fromiter(map(index_of.__getitem__, chain.from_iterable(rows)), np.int64)
    return Ragged.of(torch.from_numpy(indices), np.fromiter(map(len, rows), np.int64), IGNORED)


def checked_indices(labels: Tensor, classes: int) -> Tensor:
    """Labels that are the indices of their outputs already."""
    if labels.is_floating_point() and not labels.equal(labels.round()):
        raise AlgebraError("class labels are whole numbers", hint='Pass `task="regression"`.')
    indices = labels.long()
    for label in indices[((indices < 0) | (indices >= classes)) & (indices != IGNORED)][:1]:
        raise AlgebraError(
            f"there is a label {int(label)}, but the module scores {classes} classes",
            hint=f"Number the classes from 0 to {classes - 1}. The label {IGNORED} is ignored.",
        )
    return indices


def require_resolved(given: Any, rounded: Any) -> None:
    """Targets far from 0 may lose their differences in the model's dtype, and then seem learned."""
    for wide, narrow in zip(tensor_list(given), tensor_list(rounded), strict=True):
        if narrow.is_floating_point() and wide.dtype != narrow.dtype and len(wide) > 1:
            wide = wide.detach().cpu().double()
            lost, spread = ((wide - each).var(0).sum() for each in (narrow.detach().cpu(), 0))
            if lost > _MOST_LOST * spread and spread.sqrt() > 1e-13 * wide.abs().max():
                dtype = str(narrow.dtype).removeprefix("torch.")
                raise AlgebraError(
                    f"the targets reach {wide.abs().max():.3g} and vary by {spread.sqrt():.3g}, "
                    f"which {dtype} rounds away",
                    hint="Subtract their mean, or use a model in float64.",
                )


def require_finite(role: str, data: Any, takes_infinity: bool = False) -> None:
    for path, values in {} if isinstance(data, Ragged) else tensors_of(data).items():
        faulty = values.isnan() if takes_infinity else ~values.isfinite()
        for row in faulty.reshape(len(values), -1).any(1).nonzero()[:1, 0].tolist():
            dtype = str(values.dtype).removeprefix("torch.")
            found = "NaN" if values[row].isnan().any() else f"a number that is infinite in {dtype}"
            raise ExampleError(role + path, row, f"holds {found}", "Mend or remove that example.")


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


def _has_parts(targets: Any, count: int | None) -> bool:
    if not isinstance(targets, tuple | list):
        return isinstance(targets, Mapping) or hasattr(targets, "__dataclass_fields__")
    columns = all(getattr(part, "ndim", 0) and count in (None, len(part)) for part in targets)
    return bool(targets) and columns and (isinstance(targets, tuple) or len(targets) != count)


def _plain(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Tensor):
        return value.tolist()
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        value = array.tolist()
        if array.dtype != object:
            return value
    return [_plain(item) for item in value] if isinstance(value, Iterable) else value


def _loosely(label: Any) -> Any:
    """The same for labels that another program may have written for each other."""
    text = str(label).casefold()
    try:
        return float({"true": "1", "false": "0"}.get(text, text).replace(",", "."))
    except ValueError:
        return text


def _label(value: Any, row: int) -> str | int:
    if isinstance(value, str | int):
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    hint = "A label is text or a whole number. For other numbers, write `task regression`."
    if isinstance(value, list):
        hint = "Give the labels themselves, not one-hot rows."
    raise ExampleError("targets", row, f"holds {value!r}, which is not a class label", hint)
