"""Words in Tietze form: generator k is k, its inverse is -k, and 0 is the identity and pads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import TYPE_CHECKING

from algebra_dsl.errors import AlgebraError
from algebra_dsl.theory.terms import (
    Apply,
    Generator,
    Power,
    Product,
    Term,
    Variable,
)

if TYPE_CHECKING:
    import numpy as np

Letters = tuple[int, ...]
Pair = tuple[Letters, Letters]
"""The two sides of an equation between words."""


@dataclass(frozen=True)
class Relation:
    """One equation between words, with the name of the law that it belongs to."""

    law: str
    lhs: Letters
    rhs: Letters


@dataclass(frozen=True)
class WordOperations:
    """The operations that play the parts of product, identity and inverse."""

    product: str
    identity: str | None = None
    inverse: str | None = None

    def letters(self, term: Term, variables: Mapping[str, int] | None = None) -> Letters:
        """`term` multiplied out, unreduced. `variables` gives each variable a letter."""
        match term:
            case Generator(index):
                return (index,)
            case Variable(name) if variables and name in variables:
                return (variables[name],)
            case Power(base, exponent):
                word = self.letters(base, variables)
                return (word if exponent >= 0 else invert(word)) * abs(exponent)
            case Apply(self.inverse, (argument,)):
                return invert(self.letters(argument, variables))
            case Product(parts) | Apply(self.product | self.identity, parts):
                return tuple(chain.from_iterable(self.letters(part, variables) for part in parts))
        raise AlgebraError("this term is not a word in the generators")


def invert(word: Sequence[int]) -> Letters:
    return tuple(-letter for letter in reversed(word))


def free_reduce(word: Iterable[int]) -> Letters:
    """`word` without padding, and with each letter beside its inverse cancelled."""
    reduced: list[int] = []
    for letter in word:
        if reduced and reduced[-1] == -letter:
            reduced.pop()
        elif letter:
            reduced.append(letter)
    return tuple(reduced)


def strand_count(word: Iterable[int]) -> int:
    """The number of strands of a braid word: its highest generator + 1."""
    return max(map(abs, word), default=0) + 1


def on_strands(word: Sequence[int], strands: int) -> Letters:
    """The same element on at least `strands` strands: a cancelling pair marks the last one."""
    idle = strand_count(word) < strands
    return (*word, strands - 1, 1 - strands) if idle else tuple(word)


def substitute_words(word: Letters, images: Mapping[int, Letters]) -> Letters:
    """`word` with the generators in `images` replaced, unreduced."""
    return tuple(
        new
        for letter in word
        for new in (
            images.get(letter, (letter,)) if letter > 0 else invert(images.get(-letter, (-letter,)))
        )
    )


def exponent_sums(word: Iterable[int]) -> dict[int, int]:
    """Column k - 1 counts generator k. Zeros are left out."""
    counts = Counter(word)
    sums = {abs(letter) - 1: counts[abs(letter)] - counts[-abs(letter)] for letter in counts}
    return {column: total for column, total in sums.items() if total}


def word_term(word: Iterable[int]) -> Term:
    """The term of a word, with runs of one letter as powers."""
    factors: list[Term] = []
    for letter, run in groupby(letter for letter in word if letter):
        exponent = sum(1 for _ in run) * (1 if letter > 0 else -1)
        generator = Generator(abs(letter))
        factors.append(generator if exponent == 1 else Power(generator, exponent))
    return factors[0] if len(factors) == 1 else Product(tuple(factors))


def padded(words: Sequence[Sequence[int]]) -> np.ndarray:
    """int64 `[len(words), longest]`, filled up with 0."""
    import numpy as np  # Reading a presentation does not wait for it.

    batch = np.zeros((len(words), max(map(len, words), default=0)), dtype=np.int64)
    for row, word in zip(batch, words, strict=True):
        row[: len(word)] = word
    return batch


def unpadded(words: np.ndarray) -> Iterator[Letters]:
    return (tuple(filter(None, word)) for word in words.tolist())


def period(word: Sequence[int]) -> int:
    """The length of the shortest word of which `word` is a power."""
    text = "".join(chr(2 * abs(letter) + (letter < 0)) for letter in word)
    return (text + text).find(text, 1)
