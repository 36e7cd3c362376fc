"""Finitely generated abelian groups, as integer vectors modulo a lattice."""

from __future__ import annotations

from collections import Counter
from math import gcd, prod

from algebra_dsl.answers import INFINITE, Size
from algebra_dsl.budget import Meter
from algebra_dsl.theory.primes import prime_powers

Vector = dict[int, int]
"""Sparse: the entries that are not zero."""


class IntegerLattice:
    """A sublattice of Z^dimension, kept in echelon form: `rows[k]` starts in column k."""

    def __init__(self, dimension: int, meter: Meter) -> None:
        self.dimension = dimension
        self.rows: dict[int, Vector] = {}
        self.steps = 0
        self._meter = meter

    def add(self, vector: Vector) -> None:
        row = self.remainder(vector)
        while row:
            self._meter.check()
            lead = min(row)
            if row[lead] < 0:
                row = {column: -value for column, value in row.items()}
            # Euclid's algorithm on the leading entries, by swapping rows.
            replaced = self.rows.pop(lead, {})
            self.rows[lead] = self.remainder(row)
            row = self.remainder(replaced)

    def remainder(self, vector: Vector) -> Vector:
        """The one representative whose entry under each pivot is in 0..pivot-1."""
        rest, remainder = dict(vector), {}
        while rest:
            lead = min(rest)
            if row := self.rows.get(lead):
                self._subtract(rest, rest[lead] // row[lead], row)
            if value := rest.pop(lead, 0):
                remainder[lead] = value
            self.steps += 1 + len(rest) // 8
        return remainder

    def order_of(self, vector: Vector) -> Size:
        """The order of `vector` in the quotient."""
        order, rest = 1, self.remainder(vector)
        while rest:
            lead = min(rest)
            if lead not in self.rows:
                return INFINITE
            pivot = self.rows[lead][lead]
            factor = pivot // gcd(pivot, rest[lead])
            order *= factor
            rest = self.remainder({column: factor * value for column, value in rest.items()})
        return order

    @property
    def index(self) -> Size:
        """The order of the quotient."""
        if len(self.rows) < self.dimension:
            return INFINITE
        return prod(row[lead] for lead, row in self.rows.items())

    def functional(self) -> Vector:
        """If the index is infinite: a vector, not zero, whose product with each row is zero."""
        found = {max(set(range(self.dimension)) - self.rows.keys()): 1}
        for lead, row in sorted(self.rows.items(), reverse=True):
            if rest := sum(value * found.get(column, 0) for column, value in row.items()):
                common = gcd(rest, row[lead])
                if common != row[lead]:
                    found = {column: k * (row[lead] // common) for column, k in found.items()}
                found[lead] = -rest // common
        return found

    def invariants(self) -> list[int]:
        """Of the quotient: 0 for each Z, then prime powers in ascending order."""
        rows = [
            {lead: row[lead]} | self.remainder({k: v for k, v in row.items() if k != lead})
            for lead, row in self.rows.items()
            if row[lead] > 1
        ]
        powers = (power for factor in _diagonal(rows) for power in prime_powers(factor))
        return [0] * (self.dimension - len(self.rows)) + sorted(powers)

    def _subtract(self, vector: Vector, multiple: int, row: Vector) -> None:
        if not multiple:
            return
        self.steps += len(row) * (1 + multiple.bit_length() // 64)
        for column, value in row.items():
            if entry := vector.get(column, 0) - multiple * value:
                vector[column] = entry
            else:
                del vector[column]


def _diagonal(rows: list[Vector]) -> list[int]:
    """The diagonal of an equivalent diagonal matrix. Importing sympy is most of the cost."""
    uses = Counter(column for row in rows for column in row)
    if all(count == 1 for count in uses.values()):
        return [gcd(*row.values()) for row in rows]
    from sympy import Matrix
    from sympy.matrices.normalforms import invariant_factors

    matrix = Matrix([[row.get(column, 0) for column in uses] for row in rows])
    return [abs(int(factor)) for factor in invariant_factors(matrix)]
