"""Words in a group that is given by permutations."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import inf

import numpy as np

from algebra_dsl.budget import Meter
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.groups import PermutationGroup
from algebra_dsl.concrete.orbits import Orbit, distinct_letters
from algebra_dsl.concrete.points import follow
from algebra_dsl.limits import MAX_LISTED_ORDER
from algebra_dsl.symbolic.permutations.factoring import Transversals
from algebra_dsl.symbolic.permutations.groups import PermutationSolver
from algebra_dsl.symbolic.permutations.structure import proved_order
from algebra_dsl.symbolic.solvers.base import number_type
from algebra_dsl.theory import Letters


class GivenPermutations(PermutationSolver):
    """Equality and orders need only the permutations; numbers and normal forms wait for `order`."""

    def __init__(self, group: PermutationGroup, meter: Meter) -> None:
        super().__init__(group, 0, meter)  # The search sets the order, once it is proved.
        self.chain = StabiliserChain(group)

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
