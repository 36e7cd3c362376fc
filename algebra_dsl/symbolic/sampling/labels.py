"""The labels of sampled words."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from algebra_dsl.answers import INFINITE, UNKNOWN
from algebra_dsl.budget import OutOfBudget
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.symbolic.distances import spheres_of
from algebra_dsl.symbolic.engine import Engine
from algebra_dsl.symbolic.graphs import required_keys
from algebra_dsl.theory import Letters
from algebra_dsl.theory.printing import format_word
from algebra_dsl.theory.words import unpadded

Label = str | Callable[[Letters], Any]


def label_columns(
    engine: Engine, label: Label, words: np.ndarray, lengths: np.ndarray
) -> dict[str, list[Any]]:
    """A function gives one column, `label`, or several if it returns a mapping."""
    if not callable(label):
        if label not in LABELS:
            raise AlgebraError(f"there is no label `{label}`", hint=suggest(str(label), LABELS))
        return {label: LABELS[label](engine, words, lengths)}
    values = [label(word) for word in unpadded(words)]
    rows = [value if isinstance(value, Mapping) else {"label": value} for value in values]
    if any(row.keys() != rows[0].keys() for row in rows):
        raise AlgebraError("the label function must return the same columns for every word")
    return {str(name): [row[name] for row in rows] for name in rows[0]}


def _elements(engine: Engine, words: np.ndarray, lengths: np.ndarray) -> list[Any]:
    """Numbers where there are finitely many elements, and normal forms otherwise."""
    keys = required_keys(engine, words[:1] if engine.order() != INFINITE else words)
    if engine.order() != INFINITE:
        return _numbers(engine, words, prefixes=False).tolist()
    examples = dict(zip(keys, unpadded(words), strict=True))
    names = {key: _name(engine, word) for key, word in examples.items()}
    return [names[key] for key in keys]


def _prefixes(engine: Engine, words: np.ndarray, lengths: np.ndarray) -> list[Any]:
    required_keys(engine, words[:1])
    if engine.order() != INFINITE:
        rows = _numbers(engine, words, prefixes=True).tolist()
    else:
        ends = range(1, words.shape[1] + 1)
        columns = [_elements(engine, words[:, :end], lengths) for end in ends]
        rows = [[column[row] for column in columns] for row in range(len(words))]
    return [row[:length] for row, length in zip(rows, lengths.tolist(), strict=True)]


def _orders(engine: Engine, words: np.ndarray, lengths: np.ndarray) -> list[Any]:
    orders: list[Any] = []
    for order in engine.element_orders(words):
        if order == UNKNOWN:
            raise _undecided(engine, "order", *unpadded(words[None, len(orders)]))
        orders.append(order)
    return orders


def _distances(engine: Engine, words: np.ndarray, lengths: np.ndarray) -> list[Any]:
    try:
        return spheres_of(engine).distances(words, engine.theory.kind == "group").tolist()
    except OutOfBudget:
        raise AlgebraError(
            f"the search for shortest words of {engine.theory.name} does not fit the budget of "
            f"{engine.budget.seconds:g} s and {engine.budget.megabytes:g} MB",
            hint="Ask for shorter or fewer words, or raise the budget.",
        ) from None


def _numbers(engine: Engine, words: np.ndarray, prefixes: bool) -> np.ndarray:
    numbers = engine.element_numbers(words, prefixes)
    if numbers is None:
        raise _undecided(engine, "number", *unpadded(words[:1]))
    return numbers


def _name(engine: Engine, word: Letters) -> str:
    form = engine.normal_form(word)
    if form is None:
        raise _undecided(engine, "normal form", word)
    return format_word(form, engine.theory)


def _undecided(engine: Engine, what: str, word: Letters) -> AlgebraError:
    return AlgebraError(
        f"the {what} of `{format_word(word, engine.theory)}` was not found within the budget",
        hint="Try shorter words, another label or a larger budget.",
    )


LABELS = {"element": _elements, "order": _orders, "prefixes": _prefixes, "distance": _distances}
