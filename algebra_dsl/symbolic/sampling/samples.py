"""Data sets of labelled words."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, Literal, TextIO

import numpy as np

from algebra_dsl.budget import Budget
from algebra_dsl.errors import AlgebraError, require_count, suggest
from algebra_dsl.outputs import guard_formula, replacing
from algebra_dsl.symbolic.distances import shortest_words
from algebra_dsl.symbolic.engine import Engine
from algebra_dsl.symbolic.graphs import required_keys
from algebra_dsl.symbolic.sampling.labels import Label, label_columns
from algebra_dsl.symbolic.sampling.leaks import parts_by_group, without_leaks
from algebra_dsl.symbolic.spheres import extended
from algebra_dsl.theory import Theory

SPLITS = ("element", "length")
DEFAULT_COUNT = 1000
DEFAULT_LENGTHS = (1, 16)
MAX_SAMPLED_LETTERS = 100_000_000

_ROWS_AT_ONCE = 10_000
_LETTERS_FOR_A_ROW = 8
"""What a row costs beside its letters."""
_as_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


@dataclass(frozen=True, eq=False)
class Sample:
    words: np.ndarray = field(repr=False)
    """Tietze words [count, longest], padded with 0."""
    lengths: np.ndarray = field(repr=False)
    labels: dict[str, list[Any]] = field(repr=False)
    """By column, one value for each word."""
    engine: Engine = field(repr=False)

    def __len__(self) -> int:
        return len(self.words)

    def __repr__(self) -> str:
        return f"<{len(self)} words of {self.engine.theory.name}, labelled {list(self.labels)}>"

    def split(
        self,
        by: str = "element",
        held_out: float | Sequence[float] = 0.2,
        *,
        seed: int = 0,
        keep_equal: bool = False,
    ) -> list[Sample]:
        """The training part, then one part for each share in `held_out`. No element is in two.

        By length, later parts have longer words, and lose those equal to a word of an earlier
        part, unless `keep_equal`.
        """
        shares = np.atleast_1d(held_out).tolist()
        if by not in SPLITS:
            raise AlgebraError(f"there is no split by `{by}`", hint=suggest(by, SPLITS))
        if not (all(share > 0 for share in shares) and sum(shares) < 1):
            raise AlgebraError("the held-out shares must be above 0, and add up to less than 1")
        if by == "element":
            parts = self._parts_by_element(shares, seed)
        else:
            parts = self._parts_by_length(shares, keep_equal)
        return [self._rows(np.flatnonzero(parts == part)) for part in range(len(shares) + 1)]

    def write_csv(self, file: str | PathLike[str] | TextIO) -> None:
        """A column `word` of Tietze lists, then the labels. A path is written whole or not at all.

        Text that a spreadsheet would run as a formula gets a `'` in front, which `train` takes off.
        """
        if isinstance(file, str | PathLike):
            with (
                replacing(file) as (draft,),
                draft.open("w", encoding="utf-8", newline="") as opened,
            ):
                self.write_csv(opened)
            return
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["word", *map(guard_formula, self.labels)])
        labels = (map(_cell, column) for column in self.labels.values())
        writer.writerows(zip(self._word_cells(), *labels, strict=True))

    def _word_cells(self) -> Iterator[str]:
        for first in range(0, len(self), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            pairs = zip(self.words[rows].tolist(), self.lengths[rows].tolist(), strict=True)
            yield from (str(row[:length]).replace(" ", "") for row, length in pairs)

    def _parts_by_element(self, shares: list[float], seed: int) -> np.ndarray:
        numbers: dict[object, int] = {}
        keys = required_keys(self.engine, self.words)
        elements = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        shuffled = _generator(seed).permutation(len(numbers))
        return parts_by_group(shuffled[elements], shares, "element")

    def _parts_by_length(self, shares: list[float], keep_equal: bool) -> np.ndarray:
        parts = parts_by_group(self.lengths, shares, "length")
        if keep_equal:
            return parts
        parts = without_leaks(parts, required_keys(self.engine, self.words))
        if not np.isin(range(len(shares) + 1), parts).all():
            raise AlgebraError(
                "every held-out word equals a shorter word, so a part would be empty",
                hint="Split by element; or, to test on longer words of the same elements, "
                "use `--keep-equal` (`keep_equal=True`).",
            )
        return parts

    def _rows(self, rows: np.ndarray) -> Sample:
        labels = {name: [values[row] for row in rows] for name, values in self.labels.items()}
        words = self.words[rows, : self.lengths[rows].max()]
        return replace(self, words=words, lengths=self.lengths[rows], labels=labels)


def sample(
    theory: Theory,
    count: int | Literal["all"] | None = None,
    length: int | tuple[int, int] | None = None,
    *,
    ball: int | None = None,
    label: Label | Sequence[Label] = "element",
    identity: bool = False,
    seed: int = 0,
    budget: Budget | None = None,
) -> Sample:
    """Labelled words of a group or monoid, with `.words` as int64 `[count, longest]`.

    Args:
        theory: a group, monoid or semigroup with generators.
        count: how many random words (1,000 by default), or `"all"` words of these lengths.
        length: one length, or the shortest and the longest. The default is 1 to 16.
        ball: instead of those two, one shortest word for each element within this radius.
        label: `"element"`, `"order"`, `"prefixes"`, `"distance"` (the length of a shortest equal
            word) or a function of a Tietze word; or a list of these, one column each.
        identity: whether random words also hold the letter 0.
        seed: the same seed gives the same words.
        budget: the time and memory for each symbolic question. None is `Budget()`.

    >>> sample(ad.theory("Sym(3)"), ball=3, label="distance").labels
    {'distance': [0, 1, 1, 2, 2, 3]}
    """
    engine = Engine(theory, budget)
    if not theory.generators:
        raise AlgebraError(f"{theory.name} has no generators to make words of")
    if identity and (ball is not None or count == "all" or theory.kind == "semigroup"):
        raise AlgebraError("the identity can be a letter only in random words of a group or monoid")
    if ball is not None and (count, length) != (None, None):
        raise AlgebraError("a ball has its own count and lengths", hint="Give only the radius.")
    if ball is not None:
        words, lengths = _stacked(shortest_words(engine, ball))
    elif count == "all":
        words, lengths = _stacked(_all_words(theory.alphabet, _length_range(length, theory)))
    else:
        letters = (0,) * identity + engine.presentation.letters
        count = DEFAULT_COUNT if count is None else count
        words, lengths = _random_words(letters, count, _length_range(length, theory), seed)
    columns: dict[str, list[Any]] = {}
    for each in [label] if isinstance(label, str) or callable(label) else label:
        if each == "distance" and ball is not None:
            labelled = {"distance": lengths.tolist()}
        else:
            labelled = label_columns(engine, each, words, lengths)
        for name, values in labelled.items():
            if name in ("word", *columns):
                raise AlgebraError(f"there would be two columns named `{name}`")
            columns[name] = values
    return Sample(words, lengths, columns, engine)


def _length_range(length: int | tuple[int, int] | None, theory: Theory) -> range:
    ends = np.atleast_1d(DEFAULT_LENGTHS if length is None else length)
    least = int(theory.kind == "semigroup")
    if (
        ends.dtype.kind not in "iu"
        or ends.shape not in ((1,), (2,))
        or not least <= ends[0] <= ends[-1]
    ):
        raise AlgebraError(
            f"a length is a whole number from {least} up, or the shortest and then the longest; "
            f"{length} is neither"
        )
    return range(ends[0], ends[-1] + 1)


def _random_words(
    letters: Sequence[int], count: int, lengths: range, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(count, int | np.integer) or count < 1:
        raise AlgebraError(f"the count is a whole number from 1 up, or `all`, not {count!r}")
    _require_room(count, lengths[-1])
    draw = _generator(seed)
    drawn = draw.integers(lengths.start, lengths.stop, count)
    words = draw.choice(np.array(letters, dtype=np.int64), (count, drawn.max()))
    words[np.arange(words.shape[1]) >= drawn[:, None]] = 0
    return words, drawn


def _all_words(letters: Sequence[int], lengths: range) -> list[np.ndarray]:
    _require_room(max(len(letters) ** min(lengths[-1], 64), len(lengths)), lengths[-1])
    words, layers = np.zeros((1, 0), dtype=np.int64), []
    for length in range(lengths.stop):
        words = extended(words, letters) if length else words
        layers += [words] * (length in lengths)
    return layers


def _stacked(layers: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    if not layers:
        raise AlgebraError("there are no words this short")
    lengths = np.repeat([layer.shape[1] for layer in layers], list(map(len, layers)))
    _require_room(len(lengths), lengths[-1])
    words = np.zeros((len(lengths), lengths[-1]), dtype=np.int64)
    for layer in layers:
        first = np.searchsorted(lengths, layer.shape[1])
        words[first : first + len(layer), : layer.shape[1]] = layer
    return words, lengths


def _require_room(count: int, longest: int) -> None:
    if int(count) * (int(longest) + _LETTERS_FOR_A_ROW) > MAX_SAMPLED_LETTERS:
        raise AlgebraError(
            f"the sample would pass the limit of {MAX_SAMPLED_LETTERS:,} letters",
            hint="Ask for fewer or shorter words; other seeds give further samples.",
        )


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(require_count("seed", seed, least=0))


def _cell(value: Any) -> Any:
    if type(value) is int:
        return value
    plain = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(plain, list | tuple):
        return _as_json(plain)
    return plain if plain is None or isinstance(plain, int | float) else guard_formula(str(plain))
