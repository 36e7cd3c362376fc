"""Read a column of plainly written words at once: each distinct factor is parsed only once."""

from __future__ import annotations

import numpy as np
import polars as pl

from algebra_dsl.limits import MAX_WORD_CELLS
from algebra_dsl.syntax import WordError, read_words
from algebra_dsl.theory import Theory

_LETTER = r"-?[0-9]{1,9}"
_TIETZE_LIST = rf"^(?:\[(?:{_LETTER}(?:, ?{_LETTER})*)?\])?$"
_FACTOR = r"[A-Za-zα-ω][A-Za-zα-ω0-9₀-₉]*(?:\^-?[0-9]{1,2}|⁻¹)?"
_PRODUCT = rf"^(?:{_FACTOR}(?:[ *]{_FACTOR})*|1)?$"


def read_word_column(texts: pl.Series, theory: Theory) -> np.ndarray:
    """What `read_words` gives. It reads all that is unusual here, and reports every fault."""
    words = None
    if theory.kind != "semigroup":
        if texts.str.contains(_TIETZE_LIST).all():
            words = _from_lists(texts, theory)
        elif texts.str.contains(_PRODUCT).all():
            words = _from_products(texts, theory)
    return read_words(texts.to_list(), theory) if words is None else words


def _from_lists(texts: pl.Series, theory: Theory) -> np.ndarray | None:
    pieces, counts = _cut(texts.str.strip_chars("[]").str.replace_all(" ", "", literal=True), ",")
    letters = pieces.cast(pl.Int64).to_numpy()
    return _padded(letters, counts) if np.isin(letters, (0, *theory.alphabet)).all() else None


def _from_products(texts: pl.Series, theory: Theory) -> np.ndarray | None:
    pieces, counts = _cut(texts.str.replace_all("*", " ", literal=True), " ")
    factors = pieces.unique()
    try:
        table = read_words(factors.to_list(), theory)
    except WordError:
        return None
    if len(pieces) * table.shape[1] > MAX_WORD_CELLS:
        return None
    letters = table[pieces.cast(pl.Enum(factors)).to_physical().to_numpy()]
    present = letters != 0
    letters_before = np.concatenate([[0], present.sum(1).cumsum()])
    return _padded(letters[present], np.diff(letters_before[counts.cumsum()], prepend=0))


def _cut(texts: pl.Series, separator: str) -> tuple[pl.Series, np.ndarray]:
    """All pieces in a row, and how many each text has."""
    filled = texts != ""
    lists = texts.filter(filled).str.split(separator)
    counts = np.zeros(len(texts), dtype=np.int64)
    counts[filled.to_numpy()] = lists.list.len().to_numpy()
    return lists.explode(), counts


def _padded(letters: np.ndarray, lengths: np.ndarray) -> np.ndarray | None:
    longest = int(lengths.max(initial=0))
    if len(lengths) * longest > MAX_WORD_CELLS:
        return None
    words = np.zeros((len(lengths), longest), dtype=np.int64)
    words[np.arange(longest) < lengths[:, None]] = letters
    return words
