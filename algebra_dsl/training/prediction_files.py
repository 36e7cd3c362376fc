"""Predictions for the rows of a data file, as CSV, a chunk at a time."""

from __future__ import annotations

import json
from collections.abc import Iterator

import polars as pl
import torch
from torch import Tensor

from algebra_dsl.compiler import Model
from algebra_dsl.data.cells import Values, guard_formulas, read_word_cells
from algebra_dsl.data.layouts import WORD
from algebra_dsl.data.tables import Rows, Table
from algebra_dsl.training.prediction import classes_of, encoded_predictions
from algebra_dsl.training.targets import ExampleError, word_lengths

_MOST_PADDED_CHARACTERS = 2**22


def predictions_as_csv(model: Model, table: Table) -> Iterator[str]:
    """Pieces of the text. The header comes with the first rows, so an early fault prints none."""
    names = guard_formulas(pl.Series([WORD, *_column_names(model)]))
    header = _csv([names[at : at + 1] for at in range(len(names))])
    for chunk in table.chunks():
        for rows in _evenly_padded(chunk):
            yield header + _csv(_predict_rows(model, rows))
            header = ""
    yield header


def _column_names(model: Model) -> list[str]:
    if model.record.columns:
        return model.record.columns
    if classes_of(model) is not None:
        return ["label"]
    return [f"output{number}" for number in range(1, model.out_size + 1)]


def _evenly_padded(rows: Rows) -> Iterator[Rows]:
    """Cut the rows up where one long word would make the padding of the others large."""
    lengths = rows.columns[rows.table.word_column].str.len_bytes().fill_null(0).to_numpy()
    if len(rows) == 1 or len(rows) * int(lengths.max()) <= _MOST_PADDED_CHARACTERS:
        yield rows
    else:
        yield from _evenly_padded(rows[: len(rows) // 2])
        yield from _evenly_padded(rows[len(rows) // 2 :])


def _predict_rows(model: Model, rows: Rows) -> list[pl.Series]:
    cells = Values.of(rows, rows.table.word_column, may_be_empty=True)
    words = model.algebra.prepare(torch.from_numpy(read_word_cells(cells, model.theory)))
    try:
        answers = encoded_predictions(model, words).cpu()
    except ExampleError as error:
        raise rows.error(error.row, cells.column, f"it {error.cause}", error.hint) from None
    return [guard_formulas(cells.texts), *_answer_columns(model, answers, words.cpu())]


def _answer_columns(model: Model, answers: Tensor, words: Tensor) -> list[pl.Series]:
    classes = classes_of(model)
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
