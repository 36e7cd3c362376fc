"""The rows of a data file as a model's examples: words, or rows of numbers, and their targets."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from os import PathLike
from typing import Any

import numpy as np
import torch

from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import LOSSES, Task
from algebra_dsl.data.cells import (
    Cells,
    codes_of,
    read_labels,
    read_numbers,
    read_one_hot,
    read_word_cells,
)
from algebra_dsl.data.records import Request
from algebra_dsl.data.tables import WORD, Rows, TableReader, open_table
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.training.feeds import Feed
from algebra_dsl.training.ragged import Ragged
from algebra_dsl.training.reading import ExampleReader
from algebra_dsl.training.targets import (
    ExampleError,
    miscounted_labels,
    word_lengths,
)

_INPUT_IS_TEXT = "`--input` picks the columns of the inputs, and `--one-hot` those that hold codes."
_TARGET_IS_TEXT = "For class labels, write `task classification`. `--target` picks other columns."
_FEWEST_SUMMED = 5
"""Of fewer rows, the last may be the sum by chance."""
_SUMMARY = re.compile(r"(?i)(?:(?:grand |sub)?totals?|sum|mean|average):?")


def takes_numbers(model: Model) -> bool:
    """Whether an input is a row of numbers, and not a word. Tables hold nothing else."""
    if model.algebra.input_size is not None:
        return True
    if not (model.theory.reads_words and model.theory.generators):
        raise AlgebraError(
            "data files hold words or rows of numbers, and this algebra takes neither",
            model.spec.algebra.span,
            "In Python, train it with `ad.fit(model, inputs, targets)` and call `model(inputs)`.",
        )
    return False


def open_for(
    model: Model,
    path: str | PathLike[str],
    inputs: Sequence[str],
    targets: Sequence[str],
    **options: Any,
) -> AbstractContextManager[TableReader]:
    """The table whose header has these columns."""
    of_words = not takes_numbers(model)
    columns = [*(inputs or [WORD] * of_words), *targets]
    return open_table(path, Request(**options, columns=columns, of_words=of_words))


def read_examples(
    model: Model, reader: ExampleReader, table: TableReader, one_hot: list[str] | None = None
) -> Feed:
    """The reader's schema names the columns. Each side defaults to those that the other leaves.

    For words, the input defaults to `word`.
    """
    schema = reader.schema
    sources, columns = _split_columns(model, table, schema.inputs or [], schema.columns or [])
    schema.inputs, schema.columns = _names(table, sources), _names(table, columns)
    rows = table.all_rows()
    if one_hot is not None and model.record.codes is None:
        model.record.codes = _read_codes(model, rows, sources, one_hot)
    require_width(model, table, sources)
    if schema.task is None:
        kind = "regression" if len(columns) == model.out_size else "classification"
        schema.task = Task(kind, LOSSES[kind][0])
    regression = schema.task.kind == "regression"
    if len(columns) > 1 and (not regression or len(columns) != model.out_size):
        raise _wrong_targets(model, table, columns, len(columns), regression)
    given, numbers = read_inputs(model, rows, sources, columns if regression else [])
    if numbers is not None and numbers.shape[1] != model.out_size:
        raise _wrong_targets(model, table, columns, numbers.shape[1], regression)
    _refuse_total(rows, columns[0], [each for each in (given, numbers) if hasattr(each, "sum")])
    try:
        known = schema.classes or []
        return reader.read(
            given, numbers if regression else read_label_column(rows, columns[0], given, known)
        )
    except ExampleError as error:
        raise placed(error, rows, sources if error.part == "inputs" else columns) from None


def input_columns(
    model: Model, table: TableReader, names: Sequence[str], taken: list[int]
) -> list[int]:
    """The columns `names`. Without them: `word`, or for numbers all that are not `taken`."""
    if takes_numbers(model):
        return _named(table, names, "--input") if names else _others(table, taken)
    if table.is_numbered and not names:
        columns = _others(table, taken) if taken else [0]
    else:
        columns = _named(table, names or [WORD], "--input")
    if len(columns) != 1:
        raise AlgebraError("the model reads one column of words", hint="Give one `--input`.")
    return columns


def require_width(model: Model, table: TableReader, inputs: list[int]) -> None:
    """As far as the header shows it: a lone column may hold lists."""
    codes, size = model.record.codes, model.algebra.input_size
    if len(inputs) not in ((len(codes),) if codes else (1, size)):
        raise _wrong_inputs(model, table, inputs, len(inputs))


def read_inputs(
    model: Model, rows: Rows, columns: list[int], targets: Sequence[int] = ()
) -> tuple[Ragged | torch.Tensor, np.ndarray | None]:
    """Words or rows of numbers; and the numbers of `targets`, which have the same decimal mark."""
    table, of_words = rows.table, not takes_numbers(model)
    codes = model.record.codes or [None] * len(columns)
    pairs = [] if of_words else list(zip(columns, codes, strict=True))
    runs = [(its, [column for column, _ in run]) for its, run in groupby(pairs, lambda x: x[1])]
    groups = [(run, _INPUT_IS_TEXT) for its, run in runs if not its]
    groups += [(list(targets), _TARGET_IS_TEXT)] if targets else []
    numbers = read_numbers(rows, *zip(*groups, strict=True)) if groups else []
    wanted = numbers.pop() if targets else None
    if of_words:
        letters, lengths = read_word_cells(
            Cells.of(rows, *columns, may_be_empty=True), model.theory
        )
        return Ragged.of(torch.from_numpy(letters), lengths), wanted
    parts = [
        read_one_hot(Cells.of(rows, *run), its).reshape(len(rows), -1) if its else numbers.pop(0)
        for its, run in runs
    ]
    if (count := sum(part.shape[1] for part in parts)) != model.algebra.input_size:
        raise _wrong_inputs(model, table, columns, count)
    return torch.from_numpy(np.concatenate(parts, 1) if len(parts) > 1 else parts[0]), wanted


def _read_codes(
    model: Model, rows: Rows, inputs: list[int], given: list[str]
) -> list[list[str] | None]:
    """For each input column, from the arguments of `--one-hot`."""
    table, codes = rows.table, {} if given else dict.fromkeys(inputs, "")
    for each in given:
        names, _, listed = (each, "", "") if table.has(each) else each.partition("=")
        codes |= dict.fromkeys(_named(table, [names], "--one-hot"), listed)
    if not takes_numbers(model) or not codes.keys() <= set(inputs):
        raise AlgebraError("`--one-hot` is for input columns of a model that takes numbers")
    found = {at: _listed_codes(x) or codes_of(Cells.of(rows, at)) for at, x in codes.items()}
    count = sum(map(len, found.values())) + len(inputs) - len(found)
    if count != model.algebra.input_size:
        sizes = listing(f"`{table.names[at]}` has {len(each)}" for at, each in found.items())
        raise AlgebraError(
            f"with one for each code, a row is {count:,} numbers, but the model takes "
            f"{model.algebra.input_size}: {sizes}",
            hint="If the file lacks a code, list them all: `--one-hot NAME=1..13` or `NAME=a,b,c`.",
        )
    return [found.get(column) for column in inputs]


def _listed_codes(text: str) -> list[str]:
    if ends := re.fullmatch(r"(-?\d{1,5})\.\.(-?\d{1,5})", text):
        return [str(code) for code in range(int(ends[1]), int(ends[2]) + 1)]
    return list(dict.fromkeys(code.strip() for code in text.split(",") if code.strip()))


def placed(error: ExampleError, rows: Rows, columns: list[int]) -> AlgebraError:
    subject = "it" if len(columns) == 1 else "the row"
    return rows.error(error.row, columns[0], f"{subject} {error.cause}", error.hint)


def _split_columns(
    model: Model, table: TableReader, inputs: Sequence[str], targets: Sequence[str]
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
    if both := sorted(set(columns) & set(sources)):
        message = f"{_shown(table, both[:1])} is an input, and cannot be a target"
        raise AlgebraError(message, hint="Name another.")
    return sources, columns


def _named(table: TableReader, given: Sequence[str], flag: str) -> list[int]:
    mend = f"`{flag}` names the columns to read. If every row is data, add `--no-header`."
    names = [name for each in given for name in ([each] if table.has(each) else each.split(","))]
    columns = [table.column(name, mend) for name in names]
    if len(set(columns)) < len(columns):
        raise AlgebraError(f"`{flag}` names a column twice", hint="Keep one.")
    return columns


def _others(table: TableReader, taken: list[int]) -> list[int]:
    left = set(range(len(table.names))) - set(taken)
    return [table.column(table.names[at]) for at in sorted(left) if table.names[at]]


def _refuse_total(rows: Rows, column: int, parts: list[Any]) -> None:
    """The sums that a spreadsheet has below a table would pass for an example."""
    hint = "Delete a total. If it is data, move it up."
    for at, cell in enumerate(rows.cells[-1].tolist() if len(rows) > 2 else ()):
        if _SUMMARY.fullmatch(cell) and not any(map(_SUMMARY.fullmatch, rows.cells[:-1, at])):
            raise rows.error(len(rows) - 1, at, f"`{cell}` marks a summary of the rows above", hint)
    if len(rows) <= _FEWEST_SUMMED or not parts:
        return
    last, sums = (
        np.concatenate([np.asarray(x)[at].sum(0) for x in parts]) for at in ([-1], np.s_[:-1])
    )
    stands_out = len(last) > 2 or any((abs(x[-1]) > abs(x[:-1])).all() for x in parts)
    if stands_out and last.any() and np.allclose(last, sums, rtol=1e-4, atol=0):
        raise rows.error(len(rows) - 1, column, "it is the sum of the rows above", hint)


def read_label_column(
    rows: Rows, column: int, inputs: Ragged | torch.Tensor, known: list[Any]
) -> list[Any]:
    """Lists as long as their words label the prefixes. Any other list is the name of a class."""
    if isinstance(inputs, Ragged):
        cells = Cells.of(rows, column, may_be_empty=True)
        bracketed = cells.items()
        items = bracketed or cells.unbracketed_items()
        assert items.counts is not None
        if _follow_the_words(items.counts, inputs, bracketed is not None):
            return read_labels(items, known)
    return read_labels(Cells.of(rows, column), known)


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
    model: Model, table: TableReader, columns: list[int], count: int, regression: bool
) -> AlgebraError:
    demand, hint = "classification takes one", "Pick the column of labels with `--target NAME`."
    if regression:
        demand = f"the model has {model.out_size} output(s)"
        hint = f"Pick columns with `--target NAME ...`, or write `out={count}` in the readout."
    return AlgebraError(f"{_found(table, columns, count, 'target')}, but {demand}", hint=hint)


def _wrong_inputs(model: Model, table: TableReader, columns: list[int], count: int) -> AlgebraError:
    algebra = model.algebra
    layout = f"It expects {algebra.input_layout}.\n" if algebra.input_layout else ""
    return AlgebraError(
        f"{_found(table, columns, count, 'input')}, but the model takes {algebra.input_size}",
        hint=f"{layout}Pick the columns, in that order, with `--input NAME ...`. "
        "`--one-hot` makes a number for each code of a column.",
    )


def _found(table: TableReader, columns: list[int], count: int, role: str) -> str:
    if count != len(columns):
        return f"each list in {_shown(table, columns)} of {table.name} has {count} numbers"
    return f"{table.name} has {count} {role} column(s){', ' * bool(count)}{_shown(table, columns)}"


def _names(table: TableReader, columns: list[int]) -> list[str]:
    return [table.names[column] for column in columns]


def _shown(table: TableReader, columns: list[int]) -> str:
    return listing(f"`{name}`" for name in _names(table, columns))
