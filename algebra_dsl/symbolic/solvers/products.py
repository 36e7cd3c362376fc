"""Direct and free products of groups or monoids whose word problems are solved."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from math import lcm, prod

import numpy as np

from algebra_dsl.answers import INFINITE, Size
from algebra_dsl.concrete.points import PointMaps, disjoint_union
from algebra_dsl.symbolic.presentation import embed, project, renumbering
from algebra_dsl.symbolic.solvers.base import Solver, number_type
from algebra_dsl.symbolic.solvers.factors import Parts
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import padded, unpadded

Syllable = tuple[int, Letters]
"""A factor's place, and a normal form in that factor's own letters."""


class _Product(Solver):
    def __init__(
        self, parts: Parts, factors: Sequence[Solver], order: Size, is_group: bool
    ) -> None:
        self.order = order
        self._parts = parts
        self._factors = factors
        self._is_group = is_group
        self._names = [renumbering(part) for part in parts]
        self._rank = sum(map(len, parts))
        self.method = "; ".join(dict.fromkeys(factor.method for factor in factors))

    def _spell(self, syllables: Sequence[Syllable]) -> Letters:
        return tuple(k for place, word in syllables for k in embed(word, self._parts[place]))


class DirectProduct(_Product):
    def normal_form(self, word: Letters) -> Letters:
        pairs = zip(self._factors, self._names, strict=True)
        forms = (factor.normal_form(project(word, names)) for factor, names in pairs)
        return self._spell(list(enumerate(forms)))

    def equal(self, left: Letters, right: Letters) -> bool:
        return all(
            factor.equal(project(left, names), project(right, names))
            for factor, names in zip(self._factors, self._names, strict=True)
        )

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        return list(zip(*(factor.keys(part) for factor, part in self._split(words)), strict=True))

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        columns = [factor.element_orders(part) for factor, part in self._split(words)]
        return [self._joint_order(orders) for orders in zip(*columns, strict=True)]

    def numbers(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray | None:
        sizes = [factor.order for factor in self._factors if factor.order != INFINITE]
        if len(sizes) < len(self._factors):  # As for matrices that are too many to act on vectors.
            return None
        total: np.ndarray = np.zeros((len(ends), len(words)), dtype=number_type(prod(sizes)))
        for (factor, part), size in zip(self._split(words), sizes, strict=True):
            if (digits := factor.numbers(part, ends)) is None:
                return None
            total = total * size + digits
        return total

    def faithful_action(self) -> PointMaps | None:
        actions = []
        for part, factor in zip(self._parts, self._factors, strict=True):
            if (action := factor.faithful_action()) is None:
                return None
            actions.append(np.tile(np.arange(action.shape[1]), (self._rank, 1)))
            actions[-1][np.array(part) - 1] = action
        return disjoint_union(actions)

    def _split(self, words: np.ndarray) -> Iterator[tuple[Solver, np.ndarray]]:
        """Each factor with the words in its own letters; the other letters become padding."""
        for factor, names in zip(self._factors, self._names, strict=True):
            renamed = np.zeros(2 * self._rank + 1, dtype=np.int64)
            renamed[list(names)] = list(names.values())
            yield factor, renamed[words]

    def _joint_order(self, orders: Sequence[Size | None]) -> Size | None:
        if INFINITE in orders:
            return INFINITE
        finite = [order for order in orders if isinstance(order, int)]
        return lcm(*finite) if self._is_group and len(finite) == len(orders) else None


class FreeProduct(_Product):
    def __init__(
        self, parts: Parts, factors: Sequence[Solver], order: Size, is_group: bool
    ) -> None:
        super().__init__(parts, factors, order, is_group)
        self._places = {
            letter: place for place, names in enumerate(self._names) for letter in names
        }

    def normal_form(self, word: Letters) -> Letters:
        return self._spell(self._syllables(word))

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        if not self._is_group:
            return super().element_orders(words)
        return [self._element_order(word) for word in unpadded(words)]

    def _syllables(self, word: Letters) -> list[Syllable]:
        syllables: list[Syllable] = []
        for place, run in groupby(word, self._places.__getitem__):
            self._append(syllables, place, project(run, self._names[place]))
        return syllables

    def _append(self, syllables: list[Syllable], place: int, word: Letters) -> None:
        if syllables and syllables[-1][0] == place:
            word = syllables.pop()[1] + word
        if form := self._factors[place].normal_form(word):
            syllables.append((place, form))

    def _element_order(self, word: Letters) -> Size | None:
        """Only the conjugates of a factor's elements can have finite order."""
        syllables = self._syllables(word)
        while len(syllables) > 1 and syllables[0][0] == syllables[-1][0]:
            self._append(syllables, *syllables.pop(0))
        if len(syllables) != 1:
            return INFINITE if syllables else 1
        place, form = syllables[0]
        return self._factors[place].element_orders(padded([form]))[0]
