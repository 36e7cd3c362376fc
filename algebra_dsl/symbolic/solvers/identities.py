"""Groups and monoids with laws that hold for all elements, such as x^3 = 1.

Some instances of the laws present a group that maps onto the true one. It is the true one
once the laws are seen to hold in it. Until then only its equalities carry over.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice, product

import numpy as np

from algebra_dsl.answers import INFINITE, Answer, Size
from algebra_dsl.budget import Meter, Work
from algebra_dsl.symbolic.cosets.covers import Cover, abelianisation
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.rewriting.tietze import substitute
from algebra_dsl.symbolic.search import ProofSearch
from algebra_dsl.symbolic.solvers.base import Solver
from algebra_dsl.symbolic.solvers.factors import is_commutative
from algebra_dsl.symbolic.spheres import spheres
from algebra_dsl.symbolic.strategies import start_search
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.words import Pair, free_reduce, invert, padded, unpadded

_MOST_INSTANCES = 3000
_FIRST_ROUND = 30_000
"""The work for the instances on single letters; each longer round gets three times as much."""
_BATCH = 2000
_COUNTEREXAMPLES = 20


@dataclass(frozen=True)
class Identity:
    """An equation whose variables are the letters after the generators."""

    lhs: Letters
    rhs: Letters
    variables: range

    def instance(self, values: Sequence[Letters]) -> Pair:
        images = dict(zip(self.variables, values, strict=True))
        return substitute(self.lhs, images), substitute(self.rhs, images)


def identities_of(theory: Theory) -> list[Identity]:
    first = len(theory.generators) + 1
    return [
        Identity(lhs, rhs, range(first, first + len(law.variables)))
        for law in theory.identities
        for lhs, rhs in theory.word_pairs(law)
    ]


def with_simple_instances(presentation: Presentation, laws: Sequence[Identity]) -> Presentation:
    """Each variable in turn a generator, and the others 1: all that laws say once all commute."""
    instances = [
        law.instance([value if variable == chosen else () for variable in law.variables])
        for law in laws
        for chosen in law.variables
        for value in [(), *((generator,) for generator in presentation.generators)]
    ]
    return _with(presentation, instances)


class IdentitySearch(ProofSearch):
    def __init__(
        self, presentation: Presentation, laws: Sequence[Identity], has_one: bool, meter: Meter
    ) -> None:
        """Without `has_one` this is a semigroup, whose variables never stand for the empty word."""
        super().__init__()
        self._presentation, self._laws, self._meter = presentation, laws, meter
        self._shortest = 0 if has_one else 1
        self._simple = with_simple_instances(presentation, laws)
        self._abelian: Cover | None = None
        self._above: ProofSearch | None = None
        self._exact = False
        self._start(self._approximate())

    def order_divisor(self, word: Letters) -> Size:
        return self._abelian.order_divisor(word) if self._abelian else 1

    def _compare_unsolved(self, left: Letters, right: Letters) -> Answer:
        if self._abelian and self._abelian.separates(left + invert(right)):
            return Answer.NO
        answer = self._above.compare(left, right) if self._above else Answer.UNKNOWN
        return answer if answer or self._exact else Answer.UNKNOWN

    def _approximate(self) -> Work[None]:
        self._abelian = yield from abelianisation(self._simple, self._meter)
        if self._abelian.lattice.index == INFINITE:
            self._prove_order(INFINITE, "the abelianisation has a factor Z")
        above = self._presentation if self._shortest else self._simple
        for length in count(1):
            above = _with(above, [pair for law in self._laws for pair in self._short(law, length)])
            while (solver := (yield from self._search(above, length))) is not None:
                if self._exact or not (broken := (yield from self._broken_instances(solver))):
                    self._solve(solver, "instances of the laws, which then hold for all elements")
                    return
                above = _with(above, broken)

    def _search(self, above: Presentation, length: int) -> Work[Solver | None]:
        """A solver for `above`, if it is found in this round and the laws can be checked in it."""
        balanced = all(Counter(law.lhs) == Counter(law.rhs) for law in self._laws)
        self._exact = is_commutative(above) and (balanced or not self._shortest)
        self._above = search = start_search(above, self._meter, self._meter.bytes, lead=False)
        yield 2 * sum(len(lhs + rhs) for lhs, rhs in above.relations)
        allowance = _FIRST_ROUND * 3**length
        while search.solver is None and (work := search.advance()):
            yield work
            allowance -= work * (10 if search.order == INFINITE else 1)
            if allowance < 0 and not self._exact:
                break
        return search.solver if self._exact or search.order != INFINITE else None

    def _short(self, law: Identity, longest: int) -> Iterator[Pair]:
        letters = self._presentation.letters
        spelled = (
            word
            for length in range(self._shortest, longest + 1)
            for word in product(letters, repeat=length)
        )
        words = list(islice((word for word in spelled if free_reduce(word) == word), 1000))
        values = product(words, repeat=len(law.variables))
        return map(law.instance, islice(values, _MOST_INSTANCES))

    def _broken_instances(self, solver: Solver) -> Work[list[Pair]]:
        """Some instances that fail in a finite solver; none only if all have been tried."""
        found = spheres(solver.keys, self._presentation.letters, self._meter)
        layers = [words for words, _ in found]
        elements = [word for layer in layers[self._shortest :] for word in unpadded(layer)]
        for law in self._laws:
            values = product(elements, repeat=len(law.variables))
            while pairs := list(map(law.instance, islice(values, _BATCH))):
                sides = [padded(side) for side in zip(*pairs, strict=True)]
                lefts, rights = map(solver.keys, sides)
                yield sum(map(np.size, sides)) // 4
                if broken := [pair for k, pair in enumerate(pairs) if lefts[k] != rights[k]]:
                    return broken[:_COUNTEREXAMPLES]
        return []


def _with(presentation: Presentation, pairs: Sequence[Pair]) -> Presentation:
    relations = dict.fromkeys(
        pair for pair in (*presentation.relations, *pairs) if pair[0] != pair[1]
    )
    return replace(presentation, relations=tuple(relations))
