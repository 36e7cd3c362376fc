"""Accept or reject an equation, on cases that the search did not see."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from algebra_dsl.laws.functions import Functions
from algebra_dsl.laws.judge import KEPT, VIOLATED, Judge, Sides
from algebra_dsl.nn import precision
from algebra_dsl.theory import Equation, Law, Term
from algebra_dsl.theory.structure import canonical_equation
from algebra_dsl.theory.terms import variables_of

_FIRST_CASES = 64
_REAL_CASES = 4096
_MOST_NUMBERS = 2**20
"""For each variable over a finite set. Three variables over 101 elements are tried in full."""


@dataclass(frozen=True)
class Evidence:
    """On what an equation was accepted."""

    cases: int
    error: float
    """The root mean square of the difference of the sides, over their standard deviation."""
    exhaustive: bool
    """Whether the cases were every choice of elements from the samples."""


class Trial:
    def __init__(
        self, meaning: Functions, pool: Tensor, is_finite: bool, tolerance: float | None
    ) -> None:
        self._meaning, self._pool, self._is_finite = meaning, pool, is_finite
        self._tolerance = tolerance if pool.is_floating_point() else None
        self._judge = Judge(meaning, infinities_agree=True)
        self._known: dict[Term, Evidence | None] = {}

    def evidence(self, equation: Equation) -> Evidence | None:
        """None if the equation fails."""
        key = canonical_equation(equation.lhs, equation.rhs)
        if key not in self._known:
            most = _MOST_NUMBERS // self._pool[0].numel() if self._is_finite else _REAL_CASES
            quick = self._try(equation, _FIRST_CASES, leeway=2)
            self._known[key] = quick and self._try(equation, max(most, _FIRST_CASES), leeway=1)
        return self._known[key]

    def _try(self, equation: Equation, count: int, leeway: float) -> Evidence | None:
        names = tuple(dict.fromkeys(variables_of(equation.lhs) + variables_of(equation.rhs)))
        size, law = len(self._pool), Law("candidate", (equation,))
        exhaustive = self._is_finite and size ** len(names) <= count
        if exhaustive:
            count = size ** len(names)
            rows = [torch.arange(count) // size**place % size for place in range(len(names))]
        else:
            rows = [torch.randint(size, (count,)) for _ in names]

        def sides(cases: list[int] | slice) -> Sides:
            values = {name: self._pool[each[cases]] for name, each in zip(names, rows, strict=True)}
            return self._meaning.sides(law, values)

        ((lhs, rhs),) = sides(slice(None))
        if torch.equal(lhs, rhs):
            return Evidence(count, 0.0, exhaustive)
        if not lhs.is_floating_point() and not lhs.is_complex():
            return None
        error = self._error(lhs, rhs)
        if self._tolerance is not None:
            holds = error <= leeway * self._tolerance
        else:
            sizes = [float(precision.magnitude(each).median()) for each in (lhs, rhs, self._pool)]
            # What is left of a cancellation, as in (a + b) - b - a = 0, has no size of its own.
            floor = min(sizes[:2]) or sizes[2]
            outcomes = self._judge.compare(sides, len(lhs), [floor]).outcomes
            holds = not (outcomes == VIOLATED).any() and 2 * int((outcomes == KEPT).sum()) > len(
                lhs
            )
        return Evidence(count, error, exhaustive) if holds else None

    def _error(self, lhs: Tensor, rhs: Tensor) -> float:
        """Against the spread, since a large common offset would make any two terms look alike."""
        left, right = (precision.as_rows(side).double() for side in (lhs, rhs))
        gap = (left - right).masked_fill(left == right, 0).square().mean().sqrt()
        spreads = [_spread(left), _spread(right)]
        if min(spreads) == 0:  # One side is a constant.
            spreads.append(_spread(precision.as_rows(self._pool).double()))
        return float(gap / max(spreads))


def _spread(rows: Tensor) -> float:
    return float(rows.nan_to_num(0, 0, 0).var(0, correction=0).mean().sqrt())
