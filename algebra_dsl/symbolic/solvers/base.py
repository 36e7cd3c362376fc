"""What every decision procedure for a word problem offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence

import numpy as np

from algebra_dsl.answers import Size
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import unpadded


class Solver(ABC):
    """Single words have no padding; batches are integers [words, length], padded with 0.

    Any method may raise OutOfBudget.
    """

    order: Size
    method: str
    """How words are decided, in a few words for the user."""

    @abstractmethod
    def normal_form(self, word: Letters) -> Letters:
        """An equal word, the same for all equal words, and empty for the identity."""

    def equal(self, left: Letters, right: Letters) -> bool:
        return self.normal_form(left) == self.normal_form(right)

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        """Equal exactly for equal words, within and between calls."""
        return [self.normal_form(word) for word in unpadded(words)]

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        """None where the solver has nothing better than trying powers."""
        return [None] * len(words)

    def numbers(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray | None:
        """Where finite, [ends, words]: the prefixes of lengths `ends`, numbered 0..order-1.

        The identity is 0.
        """
        return None

    def faithful_action(self) -> PointMaps | None:
        """Where finite, a faithful action, of small degree if this is a group."""
        return None


def number_type(order: int) -> type:
    """The dtype that holds numbers below `order`."""
    return np.int64 if order < 2**62 else object
