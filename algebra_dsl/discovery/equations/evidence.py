"""Accept an equation only if `check` confirms it, on samples that the search did not see."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from algebra_dsl.discovery.tolerances import LARGEST_ROUNDING, WORST_CASE
from algebra_dsl.laws.functions import GivenOperations
from algebra_dsl.nn import precision
from algebra_dsl.testing import check
from algebra_dsl.theory import Equation, Law, Parameter, Term
from algebra_dsl.theory.structure import canonical_equation
from algebra_dsl.theory.terms import variables_of

_MEASURED_CASES = 512
_REAL_CASES = 4096
_LIKE_SIZES = 3
_MOST_NUMBERS = 2**20
"""For each variable over a finite set. Three variables over 101 elements are tried in full."""


@dataclass(frozen=True)
class Confirmation:
    """On what an equation was accepted."""

    cases: int
    error: float
    """The root mean square of the difference of the sides, over their standard deviation."""
    exhaustive: bool
    """Whether the cases were every choice of elements from the samples."""


class HeldOutSamples:
    def __init__(
        self, meaning: GivenOperations, pool: Tensor, is_finite: bool, tolerance: float | None
    ) -> None:
        self._meaning, self._pool, self._is_finite = meaning, pool, is_finite
        self._is_real = pool.is_floating_point() or pool.is_complex()
        self._tolerance = tolerance if self._is_real and tolerance else None
        self._units = units_of(pool)
        self._known: dict[Term, Confirmation | None] = {}

    def evidence(self, equation: Equation) -> Confirmation | None:
        """None if the equation fails."""
        key = canonical_equation(equation.lhs, equation.rhs)
        if key not in self._known:
            names = dict.fromkeys(variables_of(equation.lhs) + variables_of(equation.rhs))
            law = Law("candidate", (equation,), tuple(map(Parameter, names)))
            self._known[key] = self._confirmed(law)
        return self._known[key]

    def _confirmed(self, law: Law) -> Confirmation | None:
        error, pool = self._error(law), self._pool
        if not error <= (self._tolerance or LARGEST_ROUNDING * self._is_real):
            return None
        result = check(
            GivenOperations(replace(self._meaning.theory, laws=(law,)), self._meaning.meanings),
            latents=pool,
            tolerance=self._tolerance and WORST_CASE * self._tolerance,
            pairs=max(_REAL_CASES, self._is_finite * _MOST_NUMBERS // pool[0].numel()),
        )[law.name]
        exhaustive = self._is_finite and result.cases >= len(pool) ** len(law.variables)
        return Confirmation(result.cases, error, exhaustive) if result.passed else None

    def _error(self, law: Law) -> float:
        """Against the spread, since a large common offset would make any two terms look alike."""
        values = {
            each.name: self._pool[torch.randint(len(self._pool), (_MEASURED_CASES,), device="cpu")]
            for each in law.variables
        }
        ((lhs, rhs),) = self._meaning.sides(law, values)
        if torch.equal(lhs, rhs):
            return 0.0
        left, right = (precision.as_rows(side).double() for side in (lhs, rhs))
        left, right = left / self._units, right / self._units
        gap = (left - right).masked_fill(left == right, 0).square().mean().sqrt()
        spreads = [spread(left), spread(right)]
        if min(spreads) == 0:  # One side is a constant.
            spreads.append(spread(precision.as_rows(self._pool) / self._units))
        return float(gap / max(spreads))


def units_of(pool: Tensor) -> Tensor:
    """A divisor for each entry, by which a small one counts about as much as a large one."""
    sizes = precision.as_rows(pool).double().nan_to_num(0, 0, 0).std(0, correction=0)
    is_small = (sizes > 0) & (sizes < sizes.max() / _LIKE_SIZES)
    return (sizes * _LIKE_SIZES / sizes.max()).where(is_small, 1.0)


def spread(values: Tensor) -> float:
    """The standard deviation of `[cases, ...]`, as a root mean square over the entries."""
    rows = precision.as_rows(values).double().nan_to_num(0, 0, 0)
    return float(rows.var(0, correction=0).mean().sqrt())
