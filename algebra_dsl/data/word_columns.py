"""Read a column of plainly written words at once: each distinct factor is parsed only once."""

from __future__ import annotations

import numpy as np
import polars as pl

from algebra_dsl.limits import MAX_WORD_CELLS
from algebra_dsl.syntax.words import WordError, read_letters
from algebra_dsl.theory import Theory

Words = tuple[np.ndarray, np.ndarray]
"""The letters of all the words in a row, and how many each has."""

_LETTER = r"-?[0-9]{1,9}"
_TIETZE_LIST = rf"^(?:\[(?:{_LETTER}(?:, ?{_LETTER})*)?\])?$"
_FACTOR = r"[A-Za-zα-ω][A-Za-zα-ω0-9₀-₉]*(?:\^-?[0-9]{1,2}|⁻¹)?"
_PRODUCT = rf"^(?:{_FACTOR}(?:[ *]{_FACTOR})*|1)?$"


def read_word_column(texts: pl.Series, theory: Theory) -> Words:
    """What `read_letters` gives. It reads all that is unusual here, and reports every fault."""
    words = None
    if theory.kind != "semigroup":
        if texts.str.contains(_TIETZE_LIST).all():
            words = _from_lists(texts, theory)
        elif texts.str.contains(_PRODUCT).all():
            words = _from_products(texts, theory)
    return read_letters(texts.to_list(), theory) if words is None else words


def _from_lists(texts: pl.Series, theory: Theory) -> Words | None:
    pieces, counts = _cut(texts.str.strip_chars("[]").str.replace_all(" ", "", literal=True), ",")
    letters = pieces.cast(pl.Int64).to_numpy()
    return (letters, counts) if np.isin(letters, (0, *theory.alphabet)).all() else None


def _from_products(texts: pl.Series, theory: Theory) -> Words | None:
    pieces, counts = _cut(texts.str.replace_all("*", " ", literal=True), " ")
    factors = pieces.unique()
    try:
        letters, sizes = read_letters(factors.to_list(), theory)
    except WordError:
        return None
    picks = pieces.cast(pl.Enum(factors)).to_physical().to_numpy()
    before = np.concatenate([[0], sizes[picks].cumsum()])
    if before[-1] > MAX_WORD_CELLS:
        return None
    shifts = np.repeat((sizes.cumsum() - sizes)[picks] - before[:-1], sizes[picks])
    return letters[np.arange(before[-1]) + shifts], np.diff(before[counts.cumsum()], prepend=0)


def _cut(texts: pl.Series, separator: str) -> tuple[pl.Series, np.ndarray]:
    """All pieces in a row, and how many each text has."""
    filled = texts != ""
    lists = texts.filter(filled).str.split(separator)
    counts = np.zeros(len(texts), dtype=np.int64)
    counts[filled.to_numpy()] = lists.list.len().to_numpy()
    return lists.explode(), counts
