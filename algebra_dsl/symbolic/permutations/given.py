"""Words in a group that is given by permutations."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from math import inf, lcm

import numpy as np

from algebra_dsl.answers import Size
from algebra_dsl.budget import Meter
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.groups import PermutationGroup
from algebra_dsl.concrete.orbits import Orbit, distinct_letters
from algebra_dsl.concrete.points import PointMaps, follow, permutation_orders, word_map
from algebra_dsl.limits import MAX_LISTED_ORDER
from algebra_dsl.symbolic.permutations.factoring import Transversals
from algebra_dsl.symbolic.permutations.structure import proved_order
from algebra_dsl.symbolic.solvers.base import Solver, number_type
from algebra_dsl.theory import Letters

_IMAGES_IN_A_CHUNK = 1_000_000


class GivenPermutations(Solver):
    """Equality and orders need only the permutations; numbers and normal forms wait for `order`."""

    def __init__(self, group: PermutationGroup, meter: Meter) -> None:
        self.method = f"a faithful action on {group.action.shape[1]:,} points"
        self.chain = StabiliserChain(group)
        self.order: int = 0
        """Set by the search, once it is proved."""
        self._group, self._meter = group, meter

    def equal(self, left: Letters, right: Letters) -> bool:
        letters, base = self._group.letters, self._group.base
        return bool((word_map(letters, left, base) == word_map(letters, right, base)).all())

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        self._meter.check(len(words) * self._group.base.nbytes)
        chunks = (self._moved(self._group.base, chunk).T for chunk in self._chunks(words))
        return [key for chunk in chunks for key in self._group.keys(chunk)]

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        base, letters = self._group.base, self._group.letters
        if len(base) == letters.shape[1]:
            chunks = (self._moved(base, chunk) for chunk in self._chunks(words))
            return [order for chunk in chunks for order in permutation_orders(chunk)]
        # Where a few points determine an element, follow only their cycles.
        images = np.tile(base, (len(words), 1))
        cycles, steps = np.zeros(images.shape, dtype=np.int64), 0
        while (rows := np.flatnonzero((cycles == 0).any(axis=1))).size:
            self._meter.check()
            for column in words[rows].T:
                images[rows] = letters[column[:, None], images[rows]]
            steps += 1
            cycles[(images == base) & (cycles == 0)] = steps
        return [lcm(*row.tolist()) for row in cycles]

    def numbers(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray:
        chain = self._whole_chain()
        numbers: np.ndarray = np.zeros((len(ends), len(words)), dtype=number_type(self.order))
        prefixes = follow(self._group.letters, chain.base, words, ends)
        for number, images in zip(numbers, prefixes, strict=True):
            for length, digits in chain.digits(images.T):
                number *= length
                number += digits.astype(number.dtype)
        return numbers

    def normal_form(self, word: Letters) -> Letters:
        """Shortlex for a small group, and else a product of one word from each level."""
        chain = self._whole_chain()
        if self.order > MAX_LISTED_ORDER:
            return self._transversals.word(self._group.element(word))
        if self.order == 1:
            return ()
        key = self._group.keys(self._group.element(word)[None, chain.base])[0]
        return self._elements.word(self._elements.numbers[key])

    def faithful_action(self) -> PointMaps:
        return self._group.action

    def _whole_chain(self) -> StabiliserChain:
        if not self.order:
            self.order = self._meter.finish(proved_order(self.chain))[0]
        if self.chain.size < self.order:
            self._meter.finish(self.chain.search(self.order, patience=inf))
        return self.chain

    @cached_property
    def _elements(self) -> Orbit:
        elements = Orbit(self._group, self.chain.base[None], distinct_letters(self._group))
        self._meter.finish(elements.grow(inf))
        return elements

    @cached_property
    def _transversals(self) -> Transversals:
        return Transversals(self.chain, self._meter)

    def _moved(self, points: np.ndarray, words: np.ndarray) -> np.ndarray:
        self._meter.check()
        return next(follow(self._group.letters, points, words, [words.shape[1]]))

    def _chunks(self, words: np.ndarray) -> list[np.ndarray]:
        step = 1 + _IMAGES_IN_A_CHUNK // len(self._group.base)
        return [words[first : first + step] for first in range(0, len(words), step)]
