"""The rows of a data file as examples for a model of words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import Task
from algebra_dsl.data.cells import Values, read_labels, read_numbers, read_word_cells
from algebra_dsl.data.tables import Rows, Table
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.training.objectives import Examples
from algebra_dsl.training.targets import (
    ExampleError,
    default_task,
    encode_examples,
    miscounted_labels,
    word_lengths,
)


@dataclass(frozen=True)
class Dataset:
    task: Task
    examples: Examples
    columns: list[str]
    classes: list[Any] | None


def require_word_model(model: Model) -> None:
    if not (model.theory.has_words and model.theory.generators):
        raise AlgebraError(
            "data files hold words in the generators of a group or monoid, "
            f"and {model.theory.name} is not one with generators",
            model.spec.algebra.span,
            "In Python, train it with `ad.fit(model, inputs, targets)` and call `model(inputs)`.",
        )


def read_dataset(
    model: Model, table: Table, targets: Sequence[str], classes: list[Any] | None
) -> Dataset:
    """`targets` names the target columns; by default, all but `word`. `classes` are kept."""
    columns = _target_columns(table, targets)
    rows = table.all_rows()
    words = read_word_cells(Values.of(rows, table.word_column, may_be_empty=True), model.theory)
    task = model.task or default_task(regression=len(columns) == model.out_size)
    values: Any
    try:
        if task.kind == "regression":
            values = _numbers(model, rows, columns)
        else:
            values = _labels(rows, columns, words, classes or [])
        examples, classes = encode_examples(model, task, words, values, classes)
    except ExampleError as error:
        raise rows.error(error.row, columns[0], f"it {error.cause}", error.hint) from None
    return Dataset(task, examples, [table.names[column] for column in columns], classes)


def _target_columns(table: Table, targets: Sequence[str]) -> list[int]:
    others = [name for at, name in enumerate(table.names) if name and at != table.word_column]
    names = [
        name
        for given in targets or others
        for name in ([given] if given in table.names else given.split(","))
    ]
    columns = [table.column(name) for name in names]
    if not columns:
        hint = "Add a column of targets beside it."
        raise AlgebraError(f"{table.name} has no column but `word`", hint=hint)
    if table.word_column in columns:
        raise AlgebraError("`word` is the input, and cannot be a target", hint="Name another.")
    if len(set(columns)) < len(columns):
        raise AlgebraError("`--target` names a column twice", hint="Keep one.")
    return columns


def _numbers(model: Model, rows: Rows, columns: list[int]) -> np.ndarray:
    """One column for each output, or one column of lists."""
    wanted = model.out_size
    items = Values.of(rows, columns[0]).items() if len(columns) == 1 else None
    if items is None and len(columns) != wanted:
        raise _wrong_columns(
            rows.table,
            columns,
            f"the model has {wanted} output(s)",
            f"Pick columns with `--target NAME ...`, or write `out={len(columns)}` in the readout.",
        )
    if items is not None and items.counts is not None:
        for row in np.flatnonzero(items.counts != wanted)[:1]:
            cause = f"the list has {items.counts[row]} numbers, and the model {wanted} output(s)"
            raise rows.error(int(row), columns[0], cause)
    values = [Values.of(rows, column) for column in columns] if items is None else [items]
    separator = getattr(rows.table.layout, "separator", None)
    return np.stack(read_numbers(values, separator), axis=1).reshape(len(rows), wanted)


def _labels(rows: Rows, columns: list[int], words: np.ndarray, known: list[Any]) -> list[Any]:
    """Lists as long as their words label the prefixes. Any other list is the name of a class."""
    if len(columns) > 1:
        hint = "Pick the column of labels with `--target NAME`."
        raise _wrong_columns(rows.table, columns, "classification takes one", hint)
    values = Values.of(rows, columns[0])
    items = values.items()
    if items is None or items.counts is None:
        return read_labels(values, known)
    lengths = word_lengths(torch.from_numpy(words)).numpy()
    # A word may end in letters 0, which have labels but look like padding.
    zeros = rows.columns[rows.table.word_column].str.count_matches(r"\b0\b").to_numpy()
    fitting = (lengths <= items.counts) & (items.counts <= lengths + zeros)
    if fitting.mean() < 0.5:
        return read_labels(values, known)
    for row in np.flatnonzero(~fitting)[:1]:
        raise miscounted_labels(int(row), items.counts[row], lengths[row])
    return read_labels(items, known)


def _wrong_columns(table: Table, columns: list[int], demand: str, hint: str) -> AlgebraError:
    names = listing(f"`{table.names[column]}`" for column in columns)
    message = f"{table.name} has {len(columns)} target column(s), {names}, but {demand}"
    return AlgebraError(message, hint=hint)
