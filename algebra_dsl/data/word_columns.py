"""Read a column of plainly written words at once: each distinct factor is parsed only once."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import count, repeat

import numpy as np

from algebra_dsl.limits import MAX_WORD_CELLS
from algebra_dsl.syntax.words import WordError, read_letters
from algebra_dsl.theory import Theory

Words = tuple[np.ndarray, np.ndarray]
"""The letters of all the words in a row, and how many each has."""

_LETTER = r"-?[0-9]{1,9}"
_TIETZE_LIST = re.compile(rf"(?:\[(?:{_LETTER}(?:, ?{_LETTER})*+)?\])?")
_FACTOR = re.compile(r"[A-Za-zα-ω][A-Za-zα-ω0-9₀-₉]*(?:\^-?[0-9]{1,2}|⁻¹)?|1")
_WORDS_AT_ONCE = 2**15
_SAMPLE = 16


def read_word_column(texts: list[str], theory: Theory) -> Words:
    """What `read_letters` gives. It reads all that is unusual here, and reports every fault."""
    parts, total = [], 0
    is_plain = theory.kind != "semigroup" and not theory.quotes_letters
    for start in range(0, len(texts) if is_plain else 0, _WORDS_AT_ONCE):
        some = texts[start : start + _WORDS_AT_ONCE]
        is_lists = all(map(_TIETZE_LIST.fullmatch, some))
        part = _from_lists(some, theory) if is_lists else _from_products(some, theory, total)
        if part is None:
            return read_letters(texts, theory)
        parts.append(part)
        total += len(part[0])
    if not parts:
        return read_letters(texts, theory)
    letters, lengths = zip(*parts, strict=True)
    return np.concatenate(letters), np.concatenate(lengths)


def _from_lists(texts: list[str], theory: Theory) -> Words | None:
    try:
        read_letters(texts[:_SAMPLE], theory)  # It knows lists that are no words, such as DT codes.
    except WordError:
        return None
    insides = [text[1:-1] for text in texts]
    letters = np.fromstring(",".join(filter(None, insides)), np.int64, sep=",")
    return (
        (letters, _counts(insides, ",")) if np.isin(letters, (0, *theory.alphabet)).all() else None
    )


def _from_products(texts: list[str], theory: Theory, letters_before: int) -> Words | None:
    texts = [text.replace("*", " ") for text in texts]
    counts, joined = _counts(texts, " "), " ".join(filter(None, texts))
    factors: defaultdict[str, int] = defaultdict(count().__next__)
    picks = np.fromiter(map(factors.__getitem__, joined.split(" ") if joined else ()), np.int64)
    # Beside other factors, a `1` may be part of a list of letters.
    ones = np.count_nonzero(picks == factors.get("1", -1))
    if not all(map(_FACTOR.fullmatch, factors)) or ones != texts.count("1"):
        return None
    try:
        letters, sizes = read_letters(list(factors), theory)
    except WordError:
        return None
    before = np.concatenate([[0], sizes[picks].cumsum()])
    if letters_before + before[-1] > MAX_WORD_CELLS:
        return None
    shifts = np.repeat((sizes.cumsum() - sizes)[picks] - before[:-1], sizes[picks])
    return letters[np.arange(before[-1]) + shifts], np.diff(before[counts.cumsum()], prepend=0)


def _counts(texts: list[str], separator: str) -> np.ndarray:
    """How many pieces each text has."""
    marks = np.fromiter(map(str.count, texts, repeat(separator)), np.int64, len(texts))
    return marks + np.fromiter(map(bool, texts), np.int64, len(texts))
