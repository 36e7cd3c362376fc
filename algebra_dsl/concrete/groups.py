"""Multiply a group's permutations or exact matrices, a word or a whole batch at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from fractions import Fraction
from functools import cached_property, reduce
from math import lcm

import numpy as np

from algebra_dsl.answers import INFINITE, Size
from algebra_dsl.budget import Work
from algebra_dsl.concrete.points import PointMaps, letter_moves, permutation_orders
from algebra_dsl.theory import Apply, Generator, Power, Term
from algebra_dsl.theory.arithmetic import power_by_squaring
from algebra_dsl.theory.numbers import (
    Irrational,
    Number,
    conjugate,
    is_algebraic,
    mean_conjugate,
    reciprocal,
    simplest,
    terms_of,
)
from algebra_dsl.theory.realisations import Matrices, Matrix, Permutations, Realisation
from algebra_dsl.theory.terms import children


class ConcreteGroup(ABC):
    """An element is an array with one row for each point or basis vector: its image."""

    letters: np.ndarray
    """Indexed by Tietze letter: entry 0 is the identity, and entry -k the inverse of entry k."""
    cost: float
    """About how many microseconds it takes to move one row."""

    @property
    def rank(self) -> int:
        return len(self.letters) // 2

    @abstractmethod
    def times(self, rows: np.ndarray, element: np.ndarray) -> np.ndarray:
        """Any array of rows, each moved on by `element`."""

    @abstractmethod
    def order(self, element: np.ndarray, most: float) -> Work[Size | None]:
        """None if `most` powers don't settle it."""

    def keys(self, batch: np.ndarray) -> Sequence[Hashable]:
        """For each entry along the first axis; equal exactly for equal entries."""
        flat = np.ascontiguousarray(batch).reshape(len(batch), batch[:1].size)
        if flat.dtype == object:
            return list(map(tuple, flat.tolist()))
        return flat.view(f"V{flat.shape[1] * flat.itemsize}").ravel().tolist()

    def element(self, word: Sequence[int]) -> np.ndarray:
        return reduce(self.times, (self.letters[letter] for letter in word), self.letters[0])

    def is_identity(self, element: np.ndarray) -> bool:
        return bool((element == self.letters[0]).all())

    def value(self, term: Term, inverse: str | None, sign: int = 1) -> np.ndarray:
        """`inverse` names the operation that inverts; any other one multiplies."""
        if isinstance(term, Generator):
            return self.letters[sign * term.index]
        if isinstance(term, Power):
            base = self.value(term.base, inverse, sign if term.exponent > 0 else -sign)
            return self.power(base, abs(term.exponent))
        if isinstance(term, Apply) and term.operation == inverse:
            sign = -sign
        parts = [self.value(part, inverse, sign) for part in children(term)[::sign]]
        return reduce(self.times, parts) if parts else self.letters[0]

    def power(self, element: np.ndarray, exponent: int) -> np.ndarray:
        return power_by_squaring(element, exponent, self.letters[0], self.times)


class PermutationGroup(ConcreteGroup):
    cost = 0.01

    def __init__(self, action: PointMaps, base: Sequence[int] | None = None) -> None:
        """`base` holds points whose images are known to determine an element: by default, all."""
        self.action = action.astype(np.min_scalar_type(action.shape[1]))
        self.letters = letter_moves(self.action)
        self.base = self.letters[0] if base is None else self.letters[0][list(base)]

    def times(self, rows: np.ndarray, element: np.ndarray) -> np.ndarray:
        return element.take(rows)

    def order(self, element: np.ndarray, most: float) -> Work[Size | None]:
        yield 50 + len(element) // 4
        return permutation_orders(element[:, None])[0]


class MatrixGroup(ConcreteGroup):
    def __init__(self, matrices: Matrices) -> None:
        self.modulus, size = matrices.modulus, matrices.size
        inverses = [inverse_matrix(matrix, self.modulus) for matrix in matrices.generators]
        native = self.modulus is not None and size * self.modulus**2 < 2**63
        listed = [np.eye(size, dtype=int).tolist(), *matrices.generators, *inverses[::-1]]
        self.letters = np.array(listed, dtype=np.int64 if native else object)
        self.cost = size**2 * (0.005 if native else max(map(_weight, self.letters.flat)))

    def times(self, rows: np.ndarray, element: np.ndarray) -> np.ndarray:
        return rows @ element if self.modulus is None else rows @ element % self.modulus

    def order(self, element: np.ndarray, most: float) -> Work[Size | None]:
        power, exponent = element, 1
        while not self.is_identity(power):
            if self.never_returns(power):
                return INFINITE
            if exponent >= most:
                return None
            power, exponent = self.times(power, element), exponent + 1
            yield self.product_cost
        return exponent

    def from_keys(self, keys: Sequence[Hashable]) -> np.ndarray:
        """The elements that have these keys."""
        native = self.letters.dtype != object
        flat = np.frombuffer(b"".join(keys), np.int64) if native else np.array(keys, dtype=object)  # type: ignore[arg-type]
        return flat.reshape(-1, *self.letters.shape[1:])

    def never_returns(self, element: np.ndarray) -> bool:
        """Whether the trace proves the order infinite. Some power's does, whenever it is.

        At finite order the trace is a sum of d roots of unity. So it is an algebraic integer, no
        conjugate is larger than d, and it is d only for the identity.
        """
        if self.modulus is not None:
            return False
        trace, size = element.trace(), len(element)
        return (
            not is_algebraic(trace)
            or any(scale.denominator > 1 for _, scale in terms_of(trace))
            or mean_conjugate(trace * conjugate(trace)) > size**2
            or (trace == size and not self.is_identity(element))
        )

    @cached_property
    def product_cost(self) -> int:
        return int(self.cost * self.letters.shape[1]) + (10 if self.modulus else 60)


def concrete_group(realisation: Realisation) -> ConcreteGroup:
    if isinstance(realisation, Permutations):
        images = np.array(realisation.generators, dtype=np.int64)
        return PermutationGroup(images.reshape(-1, realisation.degree))
    return MatrixGroup(realisation)


def inverse_matrix(matrix: Matrix, modulus: int | None = None) -> list[list[Number]]:
    """By Faddeev-LeVerrier, which divides only by the determinant. May raise ZeroDivisionError."""
    scale = lcm(*(c.denominator for row in matrix for entry in row for _, c in terms_of(entry)))
    tidy = np.frompyfunc(lambda x: x if isinstance(x, Irrational) else simplest(x), 1, 1)
    whole = tidy(np.array(matrix, dtype=object) * scale)
    product = np.zeros_like(whole)
    coefficient: Number = 1
    for step in range(1, len(whole) + 1):
        adjugate = product
        adjugate[np.diag_indices(len(whole))] += np.array([coefficient], dtype=object)
        product = whole @ adjugate
        coefficient = tidy(product.trace() * Fraction(-1, step))
    if modulus is None:
        return tidy(adjugate * (reciprocal(coefficient) * -scale)).tolist()
    try:
        return (adjugate * pow(-coefficient, -1, modulus) % modulus).tolist()  # type: ignore[arg-type]
    except ValueError:
        raise ZeroDivisionError from None


def _weight(entry: Number) -> float:
    if isinstance(entry, Irrational):
        return 4.0 * max(len(entry.short), 2) ** 2
    return 0.1 if isinstance(entry, int) else 3.0
