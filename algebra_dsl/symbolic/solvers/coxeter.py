"""Coxeter groups and triangle groups, decided in the reflection representation."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property, lru_cache

import numpy as np

from algebra_dsl.answers import INFINITE, Size
from algebra_dsl.budget import Meter
from algebra_dsl.concrete.groups import PermutationGroup
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.symbolic.permutations.groups import PermutationSolver
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.solvers.base import Solver
from algebra_dsl.symbolic.solvers.coxeter_diagrams import (
    Diagram,
    coxeter_order,
    degrees,
    largest_element_order,
)
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import free_reduce, padded, period, unpadded

_LARGEST_RANK_FOR_TORSION = 12
_Neighbours = dict[int, list[tuple[int, int]]]


class Coxeter(Solver):
    """Normal forms are shortlex, by the numbers game on a point inside the chamber.

    The point's coordinates are heights of roots, at least 1 in size, so fixed-point integers
    give their signs for certain: a reflection at most triples the rounding error, and in a
    finite group, where reflections are isometries, the errors only add up.
    """

    method = "the reflection representation"

    def __init__(self, diagram: Diagram, meter: Meter) -> None:
        self.order = coxeter_order(diagram, diagram)
        self._diagram = diagram
        self._meter = meter
        self._neighbours: dict[int, _Neighbours] = {}

    def normal_form(self, word: Letters) -> Letters:
        bits = 128 if self.order != INFINITE else 256 * (1 + (len(word) + 8) // 64)
        neighbours = self._weighted(bits)
        point = dict.fromkeys(self._diagram, 1 << bits)

        def reflect(node: int) -> None:
            height = point[node]
            point[node] = -height
            for other, weight in neighbours[node]:
                point[other] += weight * height >> bits
            if bits > 1024:
                self._meter.check()

        for letter in reversed(word):
            reflect(abs(letter))
        form = []
        while descent := next((node for node, height in point.items() if height < 0), 0):
            reflect(descent)
            form.append(descent)
        return tuple(form)

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        if len(self._diagram) > _LARGEST_RANK_FOR_TORSION:
            return super().element_orders(words)
        return [self._element_order(word) for word in unpadded(words)]

    def _element_order(self, word: Letters) -> Size:
        """An element of finite order is conjugate into a finite subgroup on some generators."""
        word = self.normal_form(word)
        power: Letters = ()
        for count in range(1, self._largest_finite_order + 1):
            self._meter.check()
            if not (power := self.normal_form(power + word)):
                return count
        return INFINITE

    @cached_property
    def _largest_finite_order(self) -> int:
        subsets: list[tuple[int, ...]] = [()]
        for node in self._diagram:
            grown = [(*subset, node) for subset in subsets]
            subsets += [subset for subset in grown if degrees(self._diagram, subset)]
        return max(largest_element_order(self._diagram, subset) for subset in subsets)

    def _weighted(self, bits: int) -> _Neighbours:
        if bits not in self._neighbours:
            self._neighbours[bits] = {
                node: [(other, _twice_cosine(order, bits)) for other, order in edges.items()]
                for node, edges in self._diagram.items()
            }
        return self._neighbours[bits]


class FiniteCoxeter(PermutationSolver):
    def __init__(self, reflections: Coxeter, action: PointMaps, order: int, meter: Meter) -> None:
        super().__init__(PermutationGroup(action), order, meter)
        self._reflections = reflections

    def normal_form(self, word: Letters) -> Letters:
        return self._reflections.normal_form(word)


class Triangle(Solver):
    """<a, b | a^l, b^m, (a b)^n>, as the rotations a = s1 s2 and b = s2 s3 of a Coxeter group."""

    method = Coxeter.method

    def __init__(self, orders: tuple[int, int, int], sign: int, meter: Meter) -> None:
        """With `sign` -1, the third relator is (a b^-1)^n."""
        first, second, third = orders
        excess = sum(Fraction(1, order) for order in orders) - 1
        self.order = int(2 / excess) if excess > 0 else INFINITE
        diagram = {1: {2: first, 3: third}, 2: {1: first, 3: second}, 3: {1: third, 2: second}}
        self._reflections = Coxeter(
            {node: {k: m for k, m in edges.items() if m != 2} for node, edges in diagram.items()},
            meter,
        )
        self._images = {1: (1, 2), -1: (2, 1), 2 * sign: (2, 3), -2 * sign: (3, 2)}
        self._before_middle = {1: 1, 2: 0, 3: -2 * sign}
        """The letter of s s2 for each reflection s."""

    @classmethod
    def recognise(cls, presentation: Presentation, meter: Meter) -> Triangle | None:
        relators = [*presentation.folded_relators, *((k, k) for k in presentation.involutions)]
        roots = {frozenset(map(abs, word)): word for word in relators}
        if presentation.rank != 2 or len(relators) != 3 or len(roots) != 3:
            return None
        first, second, both = (roots[frozenset(key)] for key in ((1,), (2,), (1, 2)))
        orders = (len(first), len(second), len(both) // 2)
        if period(both) != 2 or min(orders) < 2:
            return None
        return cls(orders, both[0] * both[1] // 2, meter)

    def normal_form(self, word: Letters) -> Letters:
        form = self._reflections.normal_form(self._reflected(word))
        return free_reduce(
            self._before_middle[node] * (-1) ** place for place, node in enumerate(form)
        )

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        reflected = [self._reflected(word) for word in unpadded(words)]
        return self._reflections.element_orders(padded(reflected))

    def _reflected(self, word: Letters) -> Letters:
        return tuple(node for letter in word for node in self._images[letter])


@lru_cache(maxsize=256)
def _twice_cosine(order: int, bits: int) -> int:
    """2 cos(pi / order) in units of 2^-bits. Order 0 stands for infinity."""
    if order in (0, 3):
        return (1 if order else 2) << bits
    from mpmath import MPContext

    numbers = MPContext()
    numbers.prec = bits + 16
    return int(numbers.ldexp(numbers.cos(numbers.pi / order), bits + 1))
