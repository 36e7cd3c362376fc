"""Words in a group of exact matrices that is infinite, or too large to act on its vectors."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from math import inf

import numpy as np

from algebra_dsl.answers import INFINITE, Size
from algebra_dsl.budget import Meter
from algebra_dsl.concrete.groups import MatrixGroup
from algebra_dsl.concrete.orbits import Orbit, distinct_letters
from algebra_dsl.symbolic.solvers.base import Solver
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import free_reduce, invert, unpadded


class MatrixSolver(Solver):
    method = "multiplying the exact matrices"
    order = INFINITE
    """Nothing here relies on it: the search says whether it is proved."""

    def __init__(self, group: MatrixGroup, meter: Meter) -> None:
        self._group, self._meter = group, meter

    def equal(self, left: Letters, right: Letters) -> bool:
        return self._group.is_identity(self._matrix(free_reduce(left + invert(right))))

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        group = self._group
        products = np.repeat(group.letters[:1], len(words), axis=0)
        step = 1 + 200_000 // group.product_cost
        for first in range(0, len(words), step):
            part = products[first : first + step]
            for letters in words[first : first + step].T:
                self._meter.check(50 * products.size)
                rows = np.flatnonzero(letters)
                part[rows] = group.times(part[rows], group.letters[letters[rows]])
        return group.keys(products) if len(words) else []

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        orders = (self._group.order(self._matrix(word), inf) for word in unpadded(words))
        return list(map(self._meter.finish, orders))

    def normal_form(self, word: Letters) -> Letters:
        """A shortest word. Its first half is the first in a ball that leaves the rest in it too."""
        element, ball = self._matrix(word), self._ball
        for radius in range(len(word) // 2 + 2):
            for _ in ball.grow(inf, radius):
                self._meter.check(len(ball) * (300 + 100 * element.size))
            sphere = [key for key, k in ball.numbers.items() if ball.depths[k] == radius]
            reached = self._group.times(self._group.from_keys(sphere), element)
            self._meter.check()
            found = [
                (ball.depths[k], first, k)
                for first, key in zip(sphere, self._group.keys(reached), strict=True)
                if (k := ball.numbers.get(key)) is not None and ball.depths[k] <= radius
            ]
            if found:
                _, first, rest = min(found, key=lambda each: (each[0], ball.numbers[each[1]]))
                return free_reduce(invert(ball.word(ball.numbers[first])) + ball.word(rest))
        raise AssertionError("the word's own halves lie in the ball")

    @cached_property
    def _ball(self) -> Orbit:
        return Orbit(self._group, self._group.letters[:1], distinct_letters(self._group))

    def _matrix(self, word: Letters) -> np.ndarray:
        product = self._group.letters[0]
        for letter in word:
            self._meter.check()
            product = self._group.times(product, self._group.letters[letter])
        return product
