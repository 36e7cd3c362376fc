"""Predictions for the rows of a data file, as CSV, a chunk at a time."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

import polars as pl
import torch
from torch import Tensor

from algebra_dsl.cli.files.examples import (
    INPUT_IS_TEXT,
    input_columns,
    placed,
    read_inputs,
    takes_numbers,
)
from algebra_dsl.compiler import Model
from algebra_dsl.data.cells import Values, guard_formulas, read_numbers
from algebra_dsl.data.layouts import folded
from algebra_dsl.data.tables import WORD, Rows, Table
from algebra_dsl.training.encoding import encoding_of
from algebra_dsl.training.prediction import classes_of, predicted_parts
from algebra_dsl.training.targets import ExampleError, word_lengths


def predictions_as_csv(model: Model, table: Table, inputs: Sequence[str] = ()) -> Iterator[str]:
    """Pieces of the text. The header comes with the first rows, so an early fault prints none."""
    outputs = _column_names(model)
    taken = [at for at, name in enumerate(table.names) if folded(name) in map(folded, outputs)]
    columns = input_columns(model, table, inputs, taken)
    given = [WORD if folded(table.names[at]) == WORD else table.names[at] for at in columns]
    names = guard_formulas(pl.Series([*given, *outputs]))
    header = _csv([names[at : at + 1] for at in range(len(names))])
    for rows in table.chunks():
        yield header + _csv(_predict_rows(model, rows, columns))
        header = ""
    yield header


def _column_names(model: Model) -> list[str]:
    if model.record.columns:
        return model.record.columns
    if classes_of(encoding_of(model)) is not None:
        return ["label"]
    return [f"output{number}" for number in range(1, model.out_size + 1)]


def _predict_rows(model: Model, rows: Rows, columns: list[int]) -> list[pl.Series]:
    """The inputs, then the answers."""
    numbers = read_numbers(rows, [columns], [INPUT_IS_TEXT])[0] if takes_numbers(model) else None
    encoding = encoding_of(model)
    prepared = encoding.encode(read_inputs(model, rows, columns, numbers))
    try:
        parts, order = predicted_parts(encoding, prepared)
    except ExampleError as error:
        raise placed(error, rows, columns) from None
    pieces = [_answer_columns(model, answers.cpu(), inputs) for inputs, answers in parts]
    answered = [pl.concat(each).gather(order.numpy()) for each in zip(*pieces, strict=True)]
    if numbers is not None and numbers.shape[1] == len(columns):
        return [*map(pl.Series, numbers.T), *answered]  # With decimal points, whatever came in.
    return [guard_formulas(Values.of(rows, columns[0], may_be_empty=True).texts), *answered]


def _answer_columns(model: Model, answers: Tensor, words: Tensor) -> list[pl.Series]:
    classes = classes_of(encoding_of(model))
    if classes is None:
        numbers = answers if answers.dtype == torch.float64 else answers.float()
        if len(_column_names(model)) == model.out_size:
            return [pl.Series(column) for column in numbers.T.contiguous().numpy()]
        return [_as_lists(pl.Series(numbers.numpy()).cast(pl.List(pl.String)))]
    if answers.ndim == 1:
        return [guard_formulas(pl.Series(map(str, classes))).gather(answers.numpy())]
    if answers.numel() == 0:
        return [pl.repeat("[]", len(answers), eager=True)]
    items = pl.Series(json.dumps(label, ensure_ascii=False) for label in classes)
    lists = items.gather(answers.flatten().numpy()).reshape(tuple(answers.shape)).arr.to_list()
    frame = pl.DataFrame({"labels": lists, "length": word_lengths(words).numpy()})
    return [_as_lists(frame.select(pl.col("labels").list.head(pl.col("length"))).to_series())]


def _as_lists(lists: pl.Series) -> pl.Series:
    return "[" + lists.list.join(",") + "]"


def _csv(columns: list[pl.Series]) -> str:
    frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
    return frame.write_csv(include_header=False)
