"""Braid groups: recognised from their relators, with Garside's normal form."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from algebra_dsl.answers import INFINITE, Size
from algebra_dsl.budget import Meter
from algebra_dsl.symbolic.presentation import Presentation, embed
from algebra_dsl.symbolic.solvers.base import Solver
from algebra_dsl.symbolic.solvers.coxeter_diagrams import Diagram, arm
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import invert

Simple = list[int]
"""A positive braid in which no two strands cross twice, as its permutation."""
Numbers = TypeVar("Numbers", int, np.ndarray)

_SAFE_COORDINATE = 2**58
"""One crossing multiplies a Dynnikov coordinate by less than 16."""


class BraidSolver(Solver):
    """`chain` lists the letters that stand for s1, s2, ... Positive braids form the monoid."""

    method = "Garside's normal form and Dynnikov's coordinates"
    order = INFINITE

    def __init__(self, chain: Sequence[int], meter: Meter) -> None:
        self.strands = len(chain) + 1
        self._chain = chain
        self._crossings = np.zeros(2 * len(chain) + 1, dtype=np.int64)
        self._crossings[list(chain)] = range(1, self.strands)
        self._crossings[[-letter for letter in chain]] = range(-1, -self.strands, -1)
        self._meter = meter

    @classmethod
    def recognise(cls, presentation: Presentation, meter: Meter) -> BraidSolver | None:
        """Generators may come in any order or inverted, and further relators must be redundant."""
        chain = _read_chain(presentation)
        if chain is None:
            return None
        braids = cls(chain, meter)
        # Cancelling letters is no part of a monoid, so there the relations must be the usual.
        if not presentation.is_group and not all(
            lhs == rhs or (len(lhs) == len(rhs) and _artin_relation(lhs + invert(rhs)))
            for lhs, rhs in presentation.relations
        ):
            return None
        return braids if all(braids.equal(word, ()) for word in presentation.relators) else None

    def equal(self, left: Letters, right: Letters) -> bool:
        xs, ys = [0] * self.strands, [1] * self.strands
        for crossing in self._crossings[list(left + invert(right))].tolist():
            one, other, sign = abs(crossing) - 1, abs(crossing), 1 if crossing > 0 else -1
            moved = _cross(sign, xs[one], ys[one], xs[other], ys[other])
            xs[one], ys[one], xs[other], ys[other] = moved
            if abs(xs[one]) > _SAFE_COORDINATE:
                self._meter.check()
        return not any(xs) and set(ys) == {1}

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        """Dynnikov's coordinates, on which braids act faithfully."""
        places = np.zeros((len(words), 2 * self.strands), dtype=np.int64)
        places[:, 1::2] = 1
        for crossings in self._crossings[words.T]:
            self._meter.check()
            rows = np.flatnonzero(crossings)
            columns = 2 * abs(crossings[rows]) - 2 + np.arange(4)[:, None]
            moved = np.array(_cross(np.sign(crossings[rows]), *places[rows, columns]))
            if places.dtype != object and abs(moved).max(initial=0) > _SAFE_COORDINATE:
                places = places.astype(object)
            places[rows, columns] = moved
        return list(map(tuple, places.tolist()))

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        """Braid groups have no torsion."""
        return [1 if key == (0, 1) * self.strands else INFINITE for key in self.keys(words)]

    def normal_form(self, word: Letters) -> Letters:
        """The left normal form, with each inverse half twist cancelled into a simple factor."""
        inverses, factors = self._left_normal_form(self._crossings[list(word)].tolist())
        crossings: list[int] = []
        for place, factor in enumerate(factors):
            if place < inverses:
                factor = _flipped(factor) if (inverses - place) % 2 == 0 else factor
                crossings += invert(_spelled(_inverse(factor)[::-1]))
            else:
                crossings += _spelled(factor)
        return embed(crossings, self._chain)

    def _left_normal_form(self, crossings: list[int]) -> tuple[int, list[Simple]]:
        """(k, factors) for the half twist to the power -k times the factors; k is least."""
        identity = list(range(self.strands))
        twist = identity[::-1]
        inverses = later = sum(crossing < 0 for crossing in crossings)
        factors: list[Simple] = []
        twists = 0
        for crossing in crossings:
            self._meter.check()
            later -= crossing < 0
            place = self.strands - abs(crossing) if later % 2 else abs(crossing)
            factor = list(identity if crossing > 0 else twist)
            factor[place - 1], factor[place] = factor[place], factor[place - 1]
            factors.append(factor)
            last = len(factors) - 1
            while last and _slide(factors[last - 1], factors[last]):
                last -= 1
            while factors and factors[-1] == identity:
                factors.pop()
            if factors and factors[0] == twist:
                factors, twists = factors[1:], twists + 1
        factors = [twist] * (twists - inverses) + factors
        inverses = max(0, inverses - twists)
        return inverses, factors + [identity] * (inverses - len(factors))


def _cross(
    sign: Numbers, x1: Numbers, y1: Numbers, x2: Numbers, y2: Numbers
) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """One crossing, on the Dynnikov coordinates of its two strands."""

    def plus(value: Numbers) -> Numbers:
        return value * (value > 0)

    low1, high2 = y1 - plus(y1), plus(y2)
    z = sign * (x1 - x2) - low1 + high2
    return (
        x1 + sign * (y1 - low1 + plus(high2 - z)),
        y2 - plus(z),
        x2 + sign * (y2 - high2 - plus(-low1 - z)),
        y1 + plus(z),
    )


def _slide(left: Simple, right: Simple) -> bool:
    """Move crossings from the start of `right` to the end of `left` while both stay simple."""
    undone = _inverse(right)
    place, moved = 1, False
    while place < len(left):
        if undone[place - 1] > undone[place] and left[place - 1] < left[place]:
            for simple in (left, undone):
                simple[place - 1], simple[place] = simple[place], simple[place - 1]
            place, moved = max(1, place - 1), True
        else:
            place += 1
    right[:] = _inverse(undone)
    return moved


def _inverse(simple: Simple) -> Simple:
    return sorted(range(len(simple)), key=simple.__getitem__)


def _flipped(simple: Simple) -> Simple:
    """Conjugated by the half twist."""
    return [len(simple) - 1 - strand for strand in reversed(simple)]


def _spelled(simple: Simple) -> list[int]:
    undone, crossings = _inverse(simple), []
    for end in range(1, len(undone)):
        for place in range(end, 0, -1):
            if undone[place - 1] < undone[place]:
                break
            undone[place - 1], undone[place] = undone[place], undone[place - 1]
            crossings.append(place)
    return crossings


def _read_chain(presentation: Presentation) -> list[int] | None:
    """The generators in a row in which neighbours braid and all others commute."""
    diagram: Diagram = {generator: {} for generator in presentation.generators}
    commuting = set()
    for relator in presentation.relators:
        if relation := _artin_relation(relator):
            one, other, sign = relation
            if len(relator) == 4:
                commuting.add(frozenset((one, other)))
            else:
                diagram[one][other] = diagram[other][one] = sign
    ends = [node for node, edges in diagram.items() if len(edges) == 1]
    if len(ends) != 2 or any(len(edges) > 2 for edges in diagram.values()):
        return None
    path = arm(diagram, ends[0], *diagram[ends[0]])
    far = {frozenset((one, other)) for k, one in enumerate(path) for other in path[k + 2 :]}
    if len(path) != presentation.rank or not far <= commuting:
        return None
    chain = [path[0]]
    for one, other in pairwise(path):
        chain.append(other * diagram[one][other] * (chain[-1] // one))
    return chain


def _artin_relation(relator: Letters) -> tuple[int, int, int] | None:
    """(a, b, sign) if the relator says that a commutes or braids with b^sign."""
    if len(relator) not in (4, 6) or abs(relator[0]) == abs(relator[1]):
        return None
    one, other = abs(relator[0]), abs(relator[1])
    half = len(relator) // 2
    for sign in (1, -1):
        lhs, rhs = ((one, sign * other) * 2)[:half], ((sign * other, one) * 2)[:half]
        for word in (lhs + invert(rhs), rhs + invert(lhs)):
            if any(relator == word[k:] + word[:k] for k in range(len(word))):
                return one, other, sign
    return None
