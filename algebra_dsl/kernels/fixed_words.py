"""Words that are multiplied out again and again, such as relations, prepared once."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from algebra_dsl.kernels.products import word_product
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import padded

_LONGEST_UNCUT_WORD = 64
_PIECE_LENGTH = 8


class FixedWords(nn.Module):
    """Maps a table to the products of `words`, of any lengths, in one batch.

    Long words are cut into pieces, and each distinct piece becomes a new letter, round after round.
    A power has the same few pieces throughout, so a round does for it what three squarings do: its
    cost grows with the logarithm of the exponent.
    """

    words: Tensor

    def __init__(self, words: Sequence[Letters]) -> None:
        super().__init__()
        self.first_new_letters: list[int] = []
        first = 1 + max((max((0, *word)) for word in words), default=0)
        while any(len(word) > _LONGEST_UNCUT_WORD for word in words):
            pieces: dict[Letters, int] = {}
            words = [_shorten(word, pieces, first) for word in words]
            self.register_buffer(f"pieces{first}", pad_words(list(pieces)), persistent=False)
            self.first_new_letters.append(first)
            first += len(pieces)
        self.register_buffer("words", pad_words(words), persistent=False)

    def forward(self, table: Tensor) -> Tensor:
        for first in self.first_new_letters:
            # In the middle, new letters move neither the generators nor their inverses.
            pieces = word_product(table, getattr(self, f"pieces{first}"))
            table = torch.cat([table[:first], pieces, table[first:]])
        return word_product(table, self.words)


def _shorten(word: Letters, pieces: dict[Letters, int], first: int) -> Letters:
    """`word` in the letters of its pieces, which are numbered from `first` as they occur."""
    if len(word) <= _LONGEST_UNCUT_WORD:
        return word
    return tuple(
        pieces.setdefault(word[start : start + _PIECE_LENGTH], first + len(pieces))
        for start in range(0, len(word), _PIECE_LENGTH)
    )


def pad_words(words: Sequence[Sequence[int]]) -> Tensor:
    """Tietze lists as one int64 tensor `[len(words), longest]`, filled up with 0.

    >>> pad_words([[1, -2], [2]])
    tensor([[ 1, -2],
            [ 2,  0]])
    """
    return torch.from_numpy(padded(words))
