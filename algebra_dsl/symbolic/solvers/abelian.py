"""Free, cyclic and abelian groups, and free monoids."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import gcd

import numpy as np

from algebra_dsl.answers import INFINITE, Size
from algebra_dsl.budget import Meter, OutOfBudget
from algebra_dsl.concrete.points import PointMaps, disjoint_union
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.solvers.base import Solver
from algebra_dsl.symbolic.solvers.lattice import IntegerLattice
from algebra_dsl.symbolic.solvers.tables import TableSolver
from algebra_dsl.theory import Letters
from algebra_dsl.theory.primes import prime_powers
from algebra_dsl.theory.words import exponent_sums, free_reduce, unpadded


class Free(Solver):
    """At least one generator, and no relations."""

    method = "free reduction"
    order = INFINITE

    def normal_form(self, word: Letters) -> Letters:
        return free_reduce(word)

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        return [INFINITE if key else 1 for key in self.keys(words)]


class Cyclic(Solver):
    """A finite group on one generator, whose power k has the number k."""

    method = "exponent sums"

    def __init__(self, order: int) -> None:
        self.order: int = order

    def normal_form(self, word: Letters) -> Letters:
        exponent = sum(word) % self.order
        return min((1,) * exponent, (-1,) * (self.order - exponent), key=len)

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        return (words.sum(axis=1) % self.order).tolist()

    def numbers(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray:
        return np.pad(words, ((0, 0), (1, 0))).cumsum(axis=1).T[list(ends)] % self.order

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        return [self.order // gcd(self.order, total) for total in words.sum(axis=1).tolist()]

    def faithful_action(self) -> PointMaps:
        lengths = prime_powers(self.order) or [1]
        return disjoint_union([np.roll(np.arange(length), -1)[None] for length in lengths])


class Abelian(Solver):
    """A group whose generators commute, with the lattice of its relators' exponent sums."""

    method = "exponent sums"

    def __init__(self, presentation: Presentation, lattice: IntegerLattice, meter: Meter) -> None:
        self.order = lattice.index
        self._presentation = presentation
        self._lattice = lattice
        self._meter = meter
        self._table: TableSolver | None = None

    def normal_form(self, word: Letters) -> Letters:
        exponents = self._lattice.remainder(exponent_sums(word))
        self._meter.check(8 * sum(map(abs, exponents.values())))
        letters: Letters = ()
        for column, exponent in sorted(exponents.items()):
            letters += (column + 1 if exponent > 0 else -column - 1,) * abs(exponent)
        return letters

    def equal(self, left: Letters, right: Letters) -> bool:
        return self._key(left) == self._key(right)

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        return [self._key(word) for word in unpadded(words)]

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        return [self._lattice.order_of(exponent_sums(word)) for word in unpadded(words)]

    def numbers(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray:
        return self._listed().numbers(words, ends)

    def faithful_action(self) -> PointMaps:
        return self._listed().faithful_action()

    def _key(self, word: Letters) -> Hashable:
        return tuple(self._lattice.remainder(exponent_sums(word)).items())

    def _listed(self) -> TableSolver:
        if self._table is None:
            regular = quotient_action(self._lattice, self._meter)
            self._table = TableSolver(self._presentation, regular, self._meter)
        return self._table


def quotient_action(lattice: IntegerLattice, meter: Meter) -> PointMaps:
    """The regular action of the quotient by `lattice`, whose points are its remainders."""
    order, rank = lattice.index, lattice.dimension
    if order == INFINITE:
        raise OutOfBudget
    meter.check(64 * rank * order)
    sizes = np.array([lattice.rows[column][column] for column in range(rank)])
    places = np.cumprod(sizes) // sizes
    remainders = np.arange(order) // places[:, None] % sizes[:, None]
    regular = np.empty((rank, order), dtype=np.int32)
    for generator in range(rank):
        product = remainders.copy()
        product[generator] += 1
        for lead, row in sorted(lattice.rows.items()):
            carry, product[lead] = np.divmod(product[lead], row[lead])
            for column in row.keys() - {lead}:
                product[column] = (product[column] - carry * (row[column] % order)) % order
        regular[generator] = places @ product
    return regular
