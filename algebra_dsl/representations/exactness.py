"""The one definition of `exact` for matrices of floats: a residual of at most EXACT_RESIDUAL.

The residual of `u = v` is the largest entry of M(u) - M(v) over the largest entry of either side,
in the block where that is worst. It depends on the scale of neither the matrices nor their basis.
That of a sum in a ring is its largest entry over that of its smallest term: large terms that cancel
must not hide a small one, as they would the 1 in `d x = x d + 1`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cache, cached_property

import numpy as np

from algebra_dsl.representations.blocks import diagonal_blocks, equilibrated
from algebra_dsl.theory import Letters
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.letter_matrices import letter_matrices
from algebra_dsl.theory.polynomials import AnyRelation, Vanishing

_SINGULAR = 1e12
"""From this condition number, a matrix counts as singular."""
_CANCELLED = 1e-12
"""A product with a singular factor is zero if it is this much smaller than its terms."""

_Scaled = tuple[np.ndarray, int]
"""A matrix with entries below 1, and the power of 2 to multiply it by: it cannot overflow."""


class RelationTest:
    """Measures equations between words on real or complex `generators`, `[count, dim, dim]`.

    Without `zero_counts`, a product that only cancels to rounding is not taken for zero.
    """

    def __init__(self, generators: np.ndarray, invertible: bool, zero_counts: bool = True) -> None:
        self.faulty = ~np.isfinite(generators).all((1, 2))
        """For each generator, whether it is not finite, or singular though it must not be."""
        self._blocks: list[_Block] = []
        if self.faulty.any():
            return
        generators = equilibrated(generators)
        seen: dict[bytes, _Block] = {}
        for connection in ("strong", "weak"):
            for block in diagonal_blocks(generators, connection):
                if (key := block.tobytes()) not in seen:
                    seen[key] = _Block(block, invertible, zero_counts and not invertible)
                    if invertible and connection == "strong":
                        self.faulty |= seen[key].singular
        self._blocks = list(seen.values())

    def residual(self, lhs: Letters, rhs: Letters) -> float:
        if self.faulty.any():
            return math.inf
        with np.errstate(all="ignore"):
            return max(block.residual(lhs, rhs) for block in self._blocks)

    def sum_residual(self, relation: Vanishing) -> float:
        if self.faulty.any():
            return math.inf
        with np.errstate(all="ignore"):
            return max(block.sum_residual(relation) for block in self._blocks)

    def worst(self, equations: Iterable[AnyRelation]) -> float:
        residuals = (
            self.sum_residual(each) if isinstance(each, Vanishing) else self.residual(*each)
            for each in equations
        )
        return max(residuals, default=self.residual((), ()))


def bracket_residual(matrices: np.ndarray, constants: np.ndarray) -> float:
    """The largest error of any `[X_i, X_j] = sum of c_ijk X_k`, in the block where it is worst.

    It is relative to the largest term on the right or, if there is none, to `|X_i| |X_j|`.
    """
    if not np.isfinite(matrices).all():
        return math.inf
    worst = 0.0
    for block in diagonal_blocks(matrices, "weak"):
        sizes = np.abs(block).max((1, 2))
        divisors = np.where(sizes, sizes, 1)
        units = block / divisors[:, None, None]
        for i, (unit, divisor) in enumerate(zip(units, divisors, strict=True)):
            weights = constants[i, i:] * (sizes / divisor) / divisors[i:, None]
            errors = unit @ units[i:] - units[i:] @ unit - np.tensordot(weights, units, 1)
            terms = np.abs(weights).max(1)
            relative = np.abs(errors).max((1, 2)) / np.where(terms, terms, 1)
            worst = max(worst, float(np.nan_to_num(relative, nan=np.inf).max()))
    return worst


class _Block:
    def __init__(self, generators: np.ndarray, invertible: bool, zero_counts: bool) -> None:
        self.generators, self.invertible, self.zero_counts = generators, invertible, zero_counts
        self.conditions = np.linalg.cond(generators)
        self.singular = ~(self.conditions < _SINGULAR)

    def residual(self, lhs: Letters, rhs: Letters) -> float:
        used = [abs(letter) - 1 for letter in {*lhs, *rhs} if letter]
        singular = bool(self.singular[used].any())
        may_vanish = singular and self.zero_counts
        error = _gap(*(_product(self._letters, word, may_vanish) for word in (lhs, rhs)))
        if singular or self.conditions[used].max(initial=1) < 1 + EXACT_RESIDUAL:
            return error
        # A block that shrinks is invisible in a basis that mixes it with others. The inverses and
        # determinants show it. They round more, so they refute only beyond their own sensitivity.
        for letters, shaken in zip(*self._inverses_and_determinants, strict=True):
            left, right = _product(letters, lhs), _product(letters, rhs)
            if (gap := _gap(left, right)) > max(error, EXACT_RESIDUAL):
                noise = _gap(left, _product(shaken, lhs)) + _gap(right, _product(shaken, rhs))
                error = gap if gap > 10 * noise else error
        return error

    def sum_residual(self, relation: Vanishing) -> float:
        terms = []
        for word, coefficient in relation.terms:
            may_vanish = self.zero_counts and self.singular[[x - 1 for x in word]].any()
            matrix, exponent = _product(self._letters, word, may_vanish)
            terms += [_scaled(float(coefficient) * matrix, exponent)] * bool(matrix.any())
        top = max((exponent for _, exponent in terms), default=0)
        matrices = [matrix * 2.0 ** (exponent - top) for matrix, exponent in terms]
        if not matrices:
            return 0.0
        gap = np.abs(sum(matrices)).max() / min(np.abs(each).max() for each in matrices)
        # A term that is lost in the rounding of the others was never put to the test.
        least = 2.0 ** min(top - min(exponent for _, exponent in terms) - 53, 0)
        return (
            math.inf
            if math.isnan(gap)
            else float(gap if least <= EXACT_RESIDUAL else max(gap, least))
        )

    @cached_property
    def _letters(self) -> list[_Scaled]:
        return self._table(self.generators)

    @cached_property
    def _inverses_and_determinants(self) -> list[list[list[_Scaled]]]:
        """The tables of those two representations; then again, with every entry shaken a little."""
        identity = np.eye(self.generators.shape[-1])
        regular = np.where(self.singular[:, None, None], identity, self.generators)
        shake = 1 + EXACT_RESIDUAL / 10 * np.random.default_rng(0).normal(size=regular.shape)
        tables = []
        for matrices in (regular, regular * shake):
            signs, logs = np.linalg.slogdet(matrices)
            roots = (signs * np.exp(logs / len(identity)))[:, None, None]
            tables.append([self._table(np.linalg.inv(matrices).mT), self._table(roots)])
        return tables

    def _table(self, generators: np.ndarray) -> list[_Scaled]:
        return [_scaled(matrix, 0) for matrix in letter_matrices(generators, self.invertible)]


def _product(letters: list[_Scaled], word: Letters, may_vanish: bool = False) -> _Scaled:
    """By halves, so that a power costs as little as repeated squaring."""

    @cache
    def of(part: Letters) -> _Scaled:
        if len(part) < 2:
            return letters[part[0] if part else 0]
        (left, first), (right, second) = of(part[: len(part) // 2]), of(part[len(part) // 2 :])
        matrix = left @ right
        if may_vanish and np.abs(matrix).max() <= _CANCELLED * (abs(left) @ abs(right)).max():
            matrix = 0 * matrix
        return _scaled(matrix, first + second)

    return of(tuple(word))


def _scaled(matrix: np.ndarray, exponent: int) -> _Scaled:
    shift = max(math.frexp(np.abs(matrix).max())[1], -1000)
    return matrix * 2.0**-shift, exponent + shift


def _gap(first: _Scaled, second: _Scaled) -> float:
    top = max((exponent for matrix, exponent in (first, second) if matrix.any()), default=None)
    if top is None:
        return 0.0
    left, right = (matrix * 2.0 ** min(exponent - top, 0) for matrix, exponent in (first, second))
    gap = float(np.abs(left - right).max() / max(np.abs(left).max(), np.abs(right).max()))
    return math.inf if math.isnan(gap) else gap
