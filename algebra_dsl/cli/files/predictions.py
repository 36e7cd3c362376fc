"""Predictions for the rows of a data file, as CSV, a chunk at a time."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from algebra_dsl.cli.files.examples import (
    input_columns,
    placed,
    read_inputs,
    require_width,
    takes_numbers,
)
from algebra_dsl.compiler import Model
from algebra_dsl.data.records import FAULT, folded
from algebra_dsl.data.tables import WORD, Rows, TableReader
from algebra_dsl.outputs import guard_formula
from algebra_dsl.training.encoding import encoding_of
from algebra_dsl.training.prediction import classes_of, predict
from algebra_dsl.training.targets import ExampleError

_RISKY_STARTS = frozenset(f"'=+-@＝＋－＠{FAULT}")


def predictions_as_csv(model: Model, table: TableReader, inputs: Sequence[str]) -> Iterator[str]:
    """Pieces of the text: the columns of the file, but for the targets, and then the answers.

    The header comes with the first rows, so that an early fault prints none.
    """
    outputs = _column_names(model)
    answered = set(map(folded, outputs))
    taken = [at for at, name in enumerate(table.names) if folded(name) in answered]
    columns = input_columns(model, table, inputs, taken)
    require_width(model, table, columns)
    dropped, kept = set(taken) - set(columns), None
    for rows in table.chunks():
        is_first = kept is None
        if kept is None:  # A column without a name is an index, or else a margin.
            filled = [name or cell for name, cell in zip(table.names, rows.cells[0], strict=True)]
            kept = [at for at, text in enumerate(filled) if text and at not in dropped]
        text = _csv(
            zip(*_copied(model, rows, kept, columns), *_answers(model, rows, columns), strict=True)
        )
        yield _header(table, kept, outputs) + text if is_first else text
    if kept is None:
        yield _header(table, [at for at in range(len(table.names)) if at not in dropped], outputs)


def _column_names(model: Model) -> list[str]:
    if model.record.columns:
        return model.record.columns
    if classes_of(encoding_of(model)) is not None:
        return ["label"]
    return [f"output{number}" for number in range(1, model.out_size + 1)]


def _header(table: TableReader, kept: list[int], outputs: list[str]) -> str:
    given = (WORD if folded(table.names[at]) == WORD else table.names[at] for at in kept)
    return _csv([map(guard_formula, (*given, *outputs))])


def _copied(model: Model, rows: Rows, kept: list[int], inputs: list[int]) -> Iterator[list[str]]:
    is_flat = takes_numbers(model) and len(inputs) > 1 and not model.record.codes
    numbers = set(inputs if is_flat else ())
    for column in kept:
        texts = rows.cells[:, column].tolist()
        if column in numbers:  # With decimal points, whatever came in.
            texts = [text.replace(",", ".") for text in texts]
        yield [_harmless(text) if text[:1] in _RISKY_STARTS else text for text in texts]


def _harmless(text: str) -> str:
    """A cell that has its `'` already keeps just that one."""
    is_guarded = text[0] == "'" and guard_formula(text[1:]) == text
    return "" if text[0] == FAULT else text if is_guarded else guard_formula(text)


def _answers(model: Model, rows: Rows, columns: list[int]) -> list[list[str]]:
    """The text of each column."""
    try:
        answers = predict(model, read_inputs(model, rows, columns)[0])
    except ExampleError as error:
        raise placed(error, rows, columns) from None
    if isinstance(answers, list) and isinstance(answers[0], list):
        return [
            list(map(json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode, answers))
        ]
    if isinstance(answers, list):
        texts = {label: guard_formula(str(label)) for label in set(answers)}
        return [list(map(texts.__getitem__, answers))]
    numbers = (answers if answers.dtype == torch.float64 else answers.float()).cpu().numpy()
    printed = numbers.astype(np.str_)
    if len(_column_names(model)) == model.out_size:
        return printed.T.tolist()
    return [[f"[{','.join(row)}]" for row in printed.tolist()]]


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()
