"""The rows of a data file as a model's examples: words, or rows of numbers, and their targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import LOSSES, Task
from algebra_dsl.data.cells import Values, read_labels, read_numbers, read_word_cells
from algebra_dsl.data.tables import WORD, Rows, Table
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.training.feeds import Feed
from algebra_dsl.training.ragged import Ragged
from algebra_dsl.training.reading import ExampleReader
from algebra_dsl.training.targets import (
    ExampleError,
    miscounted_labels,
    word_lengths,
)

INPUT_IS_TEXT = "`--input NAME ...` picks the columns of the inputs."
_TARGET_IS_TEXT = "For class labels, write `task classification`. `--target` picks other columns."


def takes_numbers(model: Model) -> bool:
    """Whether an input is a row of numbers, and not a word. Tables hold nothing else."""
    if model.algebra.input_size is not None:
        return True
    if not (model.theory.has_words and model.theory.generators):
        raise AlgebraError(
            "data files hold words or rows of numbers, and this algebra takes neither",
            model.spec.algebra.span,
            "In Python, train it with `ad.fit(model, inputs, targets)` and call `model(inputs)`.",
        )
    return False


def header_names(model: Model, inputs: Sequence[str], targets: Sequence[str]) -> Sequence[str]:
    """The names by which `open_table` finds the header."""
    return [*inputs, *targets] if takes_numbers(model) else inputs


def read_examples(model: Model, reader: ExampleReader, table: Table) -> Feed:
    """The reader's schema names the columns. Each side defaults to those that the other leaves.

    For words, the input defaults to `word`.
    """
    schema = reader.schema
    sources, columns = _split_columns(model, table, schema.inputs or [], schema.columns or [])
    schema.inputs, schema.columns = _names(table, sources), _names(table, columns)
    rows = table.all_rows()
    if schema.task is None:
        kind = "regression" if len(columns) == model.out_size else "classification"
        schema.task = Task(kind, LOSSES[kind][0])
    regression = schema.task.kind == "regression"
    if len(columns) > 1 and (not regression or len(columns) != model.out_size):
        raise _wrong_targets(model, table, columns, len(columns), regression)
    groups = {INPUT_IS_TEXT: sources} if takes_numbers(model) else {}
    groups |= {_TARGET_IS_TEXT: columns} if regression else {}
    numbers = read_numbers(rows, list(groups.values()), list(groups)) if groups else []
    given = read_inputs(model, rows, sources, numbers[0] if takes_numbers(model) else None)
    if regression and numbers[-1].shape[1] != model.out_size:
        raise _wrong_targets(model, table, columns, numbers[-1].shape[1], regression)
    try:
        known = schema.classes or []
        return reader.read(
            given, numbers[-1] if regression else _labels(rows, columns[0], given, known)
        )
    except ExampleError as error:
        raise placed(error, rows, sources if error.part == "inputs" else columns) from None


def input_columns(model: Model, table: Table, names: Sequence[str], taken: list[int]) -> list[int]:
    """The columns `names`. Without them: `word`, or for numbers all that are not `taken`."""
    if not takes_numbers(model):
        columns = _named(table, names or [WORD], "--input")
        if len(columns) > 1:
            raise AlgebraError("the model reads one column of words", hint="Give one `--input`.")
        return columns
    columns = _named(table, names, "--input") if names else _others(table, taken)
    if len(columns) not in (1, model.algebra.input_size):  # One column may hold lists.
        raise _wrong_inputs(model, table, columns, len(columns))
    return columns


def read_inputs(
    model: Model, rows: Rows, columns: list[int], numbers: np.ndarray | None
) -> Ragged | torch.Tensor:
    """The words of the one column; or `numbers`, which were read from the columns, if they fit."""
    if numbers is None:
        cells = Values.of(rows, columns[0], may_be_empty=True)
        letters, lengths = read_word_cells(cells, model.theory)
        return Ragged.of(torch.from_numpy(letters.copy()), lengths)
    if numbers.shape[1] != model.algebra.input_size:
        raise _wrong_inputs(model, rows.table, columns, numbers.shape[1])
    return torch.from_numpy(numbers)


def placed(error: ExampleError, rows: Rows, columns: list[int]) -> AlgebraError:
    subject = "it" if len(columns) == 1 else "the row"
    return rows.error(error.row, columns[0], f"{subject} {error.cause}", error.hint)


def _split_columns(
    model: Model, table: Table, inputs: Sequence[str], targets: Sequence[str]
) -> tuple[list[int], list[int]]:
    if takes_numbers(model) and not (inputs or targets):
        last = _others(table, [])[model.algebra.input_size :]
        example = " ".join(_names(table, last)) if 0 < len(last) <= 12 else "NAME ..."
        hint = f"Name them, as in `--target {example}`. The other columns are the inputs."
        raise AlgebraError(f"which columns of {table.name} are the targets?", hint=hint)
    columns = _named(table, targets, "--target")
    sources = input_columns(model, table, inputs, columns)
    columns = columns or _others(table, sources)
    if not columns:
        hint = "Add a column of targets."
        raise AlgebraError(f"{table.name} has no column but {_shown(table, sources)}", hint=hint)
    if both := [column for column in columns if column in sources]:
        message = f"{_shown(table, both[:1])} is an input, and cannot be a target"
        raise AlgebraError(message, hint="Name another.")
    return sources, columns


def _named(table: Table, given: Sequence[str], flag: str) -> list[int]:
    names = [
        name for each in given for name in ([each] if each in table.names else each.split(","))
    ]
    columns = [table.column(name, f"`{flag}` names the columns to read.") for name in names]
    if len(set(columns)) < len(columns):
        raise AlgebraError(f"`{flag}` names a column twice", hint="Keep one.")
    return columns


def _others(table: Table, taken: list[int]) -> list[int]:
    return [table.column(name) for at, name in enumerate(table.names) if name and at not in taken]


def _labels(rows: Rows, column: int, inputs: Ragged | torch.Tensor, known: list[Any]) -> list[Any]:
    """Lists as long as their words label the prefixes. Any other list is the name of a class."""
    if isinstance(inputs, Ragged):
        cells = Values.of(rows, column, may_be_empty=True)
        bracketed = cells.items()
        items = bracketed or cells.bare_items()
        assert items.counts is not None
        if _follow_the_words(items.counts, inputs, bracketed is not None):
            return read_labels(items, known)
    return read_labels(Values.of(rows, column), known)


def _follow_the_words(counts: np.ndarray, words: Ragged, bracketed: bool) -> bool:
    """Whether each word has a label for each letter. If most have, the others are refused."""
    # Without brackets, one label for one letter is no sign of a list.
    telling = np.full(len(counts), True) if bracketed else (counts > 1) | (words.lengths > 1)
    if not telling.any() or not (bracketed or (counts > 1).any()):
        return False
    # A word may end in letters 0, which have labels but look like padding.
    lengths = word_lengths(words).numpy()
    fitting = (lengths <= counts) & (counts <= words.lengths)
    # Lists of one size are permutations or the like, even where most words have that length.
    mostly = fitting[telling].mean() >= 0.5 and (bracketed or np.ptp(counts) > 0)
    all_off_by_one = len(np.unique(counts)) > 2 and np.ptp(counts - words.lengths) == 0
    for row in np.flatnonzero(~fitting)[:1] if mostly or all_off_by_one else ():
        raise miscounted_labels(int(row), counts[row], lengths[row])
    return bool(fitting.all())


def _wrong_targets(
    model: Model, table: Table, columns: list[int], count: int, regression: bool
) -> AlgebraError:
    demand, hint = "classification takes one", "Pick the column of labels with `--target NAME`."
    if regression:
        demand = f"the model has {model.out_size} output(s)"
        hint = f"Pick columns with `--target NAME ...`, or write `out={count}` in the readout."
    return AlgebraError(f"{_found(table, columns, count, 'target')}, but {demand}", hint=hint)


def _wrong_inputs(model: Model, table: Table, columns: list[int], count: int) -> AlgebraError:
    algebra = model.algebra
    layout = f"It expects {algebra.input_layout}.\n" if algebra.input_layout else ""
    return AlgebraError(
        f"{_found(table, columns, count, 'input')}, but the model takes {algebra.input_size}",
        hint=f"{layout}Pick the columns, in that order, with `--input NAME ...`.",
    )


def _found(table: Table, columns: list[int], count: int, role: str) -> str:
    if count != len(columns):
        return f"each list in {_shown(table, columns)} of {table.name} has {count} numbers"
    return f"{table.name} has {count} {role} column(s){', ' * bool(count)}{_shown(table, columns)}"


def _names(table: Table, columns: list[int]) -> list[str]:
    return [table.names[column] for column in columns]


def _shown(table: Table, columns: list[int]) -> str:
    return listing(f"`{name}`" for name in _names(table, columns))
