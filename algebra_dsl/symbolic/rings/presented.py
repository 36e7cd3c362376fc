"""What is proved of a ring: a search for its Gröbner basis, seen only through the verifier."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

from algebra_dsl.answers import Size
from algebra_dsl.budget import Meter, charged_seconds
from algebra_dsl.symbolic.rewriting.normal_words import count_avoiding
from algebra_dsl.symbolic.rings.groebner import Groebner
from algebra_dsl.symbolic.verify.rejection import require
from algebra_dsl.symbolic.verify.rings import CompleteRules, Sum, derived, replay
from algebra_dsl.theory import Letters
from algebra_dsl.theory.polynomials import Polynomial


class PresentedRing:
    """The free algebra on `rank` generators over `relations`. Methods may raise OutOfBudget."""

    def __init__(self, rank: int, relations: Sequence[Sum], meter: Meter) -> None:
        self.rank, self._relations, self._meter = rank, relations, meter
        self._search, self._facts = Groebner(relations, meter), list(relations)
        self.seconds_searched = 0.0

    def search(self, until: float) -> bool:
        """Go on until the search has had so many seconds in all. Returns whether it has ended."""
        start = charged_seconds() - self.seconds_searched
        try:
            while not self._search.is_complete and charged_seconds() - start < until:
                self._search.advance()
        finally:
            self.seconds_searched = charged_seconds() - start
        return self._search.is_complete

    @cached_property
    def rules(self) -> CompleteRules:
        """For a search that has ended."""
        self._meter.restart()
        facts = self._verified_facts()
        rules = [facts[place] for place in self._search.rules.values()]
        return CompleteRules(rules, self._relations, self._meter)

    @cached_property
    def dimension(self) -> Size:
        if "" in self.rules.by_lead:  # 1 = 0
            return 0
        return self._meter.finish(count_avoiding(self.rules.by_lead, self.rank))

    def basis(self, most: int) -> list[str]:
        """The first so many normal words, the shortest first."""
        words = [""] * (self.dimension != 0)
        for word in words:
            self._meter.check()
            if len(words) >= most:
                break
            words += filter(self.rules.is_normal, (word + chr(k) for k in range(self.rank)))
        require(len(words) >= most or len(words) == self.dimension, "the basis was counted wrongly")
        return words[:most]

    def is_proved_zero(self, value: Sum) -> bool:
        """By the rules that have been found so far."""
        rest, steps = self._search.reduced(value)
        if not rest:
            undone = derived([(-1, "", 0, "")], [derived(steps, self._verified_facts())])
            require(undone == value, "a reduction to zero does not add up")
        return not rest

    def known_relations(self) -> list[Sum]:
        """The given ones, and the rules that have been found so far."""
        facts = self._verified_facts()
        return [*self._relations, *(facts[place] for place in self._search.rules.values())]

    @cached_property
    def commutative_quotient(self) -> PresentedRing:
        """What differs in it differs here, and if its dimension is infinite then so is this one."""
        pairs = combinations(map(chr, range(self.rank)), 2)
        commutators = [{a + b: 1, b + a: -1} for a, b in pairs]
        return PresentedRing(self.rank, [*self._relations, *commutators], self._meter)

    def _verified_facts(self) -> list[Sum]:
        done = len(self._facts) - len(self._relations)
        replay(self._facts, self._search.derivations[done:], self._meter)
        return self._facts


def as_sum(value: Polynomial) -> Sum:
    return {"".join(chr(letter - 1) for letter in word): each for word, each in value.items()}


def as_letters(word: str) -> Letters:
    return tuple(ord(character) + 1 for character in word)
