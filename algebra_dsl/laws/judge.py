"""The one way to judge an error: is a case kept, violated, or too noisy to tell?

An error is real if it is still there when the computation is run again in float64, and stays put
when the stored numbers are moved by as much as rounding may have moved them. Any other error is
rounding. That keeps a law if it is small, and otherwise the case counts for nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.laws.held_arrays import Slot, find_arrays, swapped
from algebra_dsl.laws.reruns import Rerun
from algebra_dsl.nn import precision

KEPT, TOO_NOISY, VIOLATED = range(3)

Sides = Sequence[tuple[Tensor, Tensor]]
"""What should be equal, `[cases, ...]` each: one pair for each part of an output or a law."""
Compute = Callable[[list[int]], Sides]
"""Computes the sides of the listed cases afresh. It must keep nothing that it computes."""

_MARGIN = 2
_CLEAR_MARGIN = 1000
_CONFIRMING_RUNS = 12
_FIRST_CONFIRMED = 4
_MOST_ESTIMATED = 20


@dataclass
class Judgement:
    """Each tensor has one entry for each case."""

    errors: Tensor
    """The largest relative error among the parts. It is infinite where a side is not finite."""
    outcomes: Tensor
    """KEPT, TOO_NOISY or VIOLATED."""
    parts: Tensor
    """The part that breaks the law, or else the one with the largest error."""
    witness: int | None = None
    """A case whose violation `confirm` has made sure of."""


class Judge:
    """Judges the errors of `function`, which is only searched for the NumPy arrays that it holds.

    Args:
        infinities_agree: whether equal infinities are equal values, as in a tropical semiring.
    """

    def __init__(self, function: Any = None, *, infinities_agree: bool = False) -> None:
        self.infinities_agree = infinities_agree
        self.is_random = False
        """Whether two calls were seen to differ. Then no error is put down to rounding."""
        self._function = function
        self._widens = True
        self._was_repeated = False

    def compare(
        self,
        compute: Compute,
        count: int,
        floors: Sequence[float] = (),
        tolerance: float | None = None,
    ) -> Judgement:
        """Judge `count` cases, and confirm a violation with a large error if there is any.

        Args:
            floors: for each part, the size of a typical value. The error of a smaller value is
                relative to that.
            tolerance: no larger error is kept, and any smaller one is. Integers ignore it.
        """
        trial = Trial(self, compute, count, floors, tolerance)
        trial.confirm(trial.found.errors.argsort(descending=True, stable=True).tolist())
        return trial.found

    def rerun(
        self, compute: Callable[[], Sides], seed: int | None, move_results: bool
    ) -> tuple[Sides | None, Rerun]:
        """In float64 if the code can take that. None if it cannot be run again in either way."""
        while True:
            rerun = Rerun(self._widens, seed, move_results or not self._widens)
            try:
                with swapped(self._arrays, rerun.array), rerun.running():
                    sides = compute()
                return rerun.replaced([tuple(pair) for pair in sides]), rerun
            except Exception:
                # It has run on these cases before, so what it cannot take is the rerun.
                if seed is not None or not self._widens:
                    return None, rerun
                self._widens = False

    def test_randomness(self, compute: Callable[[], Sides], first: Sides, again: bool) -> None:
        """Dropout would pass for rounding, since its errors do not stay put either."""
        if self.is_random or (self._was_repeated and not again):
            return
        self._was_repeated = True
        self.is_random = any(
            bool(precision.relative_error(*both).nan_to_num(0, 0).max() > 4 * _unit(both[0]))
            for pair, repeated in zip(first, compute(), strict=True)
            for both in zip(pair, repeated, strict=True)
        )

    @cached_property
    def _arrays(self) -> list[Slot]:
        return find_arrays(self._function)


class Trial:
    """`Judge.compare` in two steps, for a batch that holds the cases of several laws.

    Every case is judged at once, by few reruns. Those can mistake a tie that rounding breaks for
    a violation, so no violation may be reported until `confirm` has found one.

    Args:
        tolerance: one for all cases, or a tensor with NaN for the cases that have none.
        estimate: the rounding error of a part of a case, for code that no rerun can reach into.
        measures_small: whether a gap that is slight only beside the floor is measured too. A
            product of small matrices is far below it, and may still be wholly wrong.
    """

    def __init__(
        self,
        judge: Judge,
        compute: Compute,
        count: int,
        floors: Sequence[float] = (),
        tolerance: float | Tensor | None = None,
        estimate: Callable[[int, int], float] | None = None,
        measures_small: bool = False,
    ) -> None:
        self._judge, self._compute, self._estimate = judge, compute, estimate
        self._is_blind = False
        cases = list(range(count))
        self.sides = compute(cases)
        self._floors = list(floors) or [0.0] * len(self.sides)
        self._units = [max(map(_unit, pair)) for pair in self.sides]
        self._least_scales = (
            [_underflow(lhs) for lhs, _ in self.sides] if measures_small else self._floors
        )
        self._errors = errors_of(self.sides, self._floors, judge.infinities_agree)
        """`[parts, cases]`, like the masks below."""
        bound = math.nan if tolerance is None else tolerance
        bounds = torch.as_tensor(bound, dtype=torch.float64, device="cpu")
        is_bounded = ~bounds.isnan() & self._errors.new_tensor(self._units)[:, None].gt(0)
        self._certain = self._errors.isinf() | (is_bounded & (self._errors > bounds))
        slight = self._gaps(self.sides) <= self._negligible(self.sides)
        self._doubtful = ~(self._certain | is_bounded | slight)
        self._rounded = torch.zeros_like(self._doubtful)
        self.found = Judgement(self._errors.amax(0), *self._outcomes())
        if not self._doubtful.any():
            return
        judge.test_randomness(lambda: compute(cases), self.sides, again=False)
        unclear = self._measure(self._doubtful.any(0).nonzero().flatten().tolist(), range(1))
        self._measure(unclear, range(1, 4))
        if (self.found.outcomes == TOO_NOISY).any():
            judge.test_randomness(lambda: compute(cases), self.sides, again=True)
        if judge.is_random:
            self._doubtful |= self._rounded & (self._errors > 4 * self._unit_column())
            self._update()

    def confirm(self, order: Sequence[int]) -> int | None:
        """The first of these cases that is surely violated. If none is, none stays so marked."""
        outcomes = self.found.outcomes.tolist()
        left, size, tried = [at for at in order if outcomes[at] == VIOLATED], _FIRST_CONFIRMED, 0
        while left:
            cases, left = left[:size], left[size:]
            if not self._certain[:, cases[0]].any():
                self._measure(cases, range(4, 4 + _CONFIRMING_RUNS), confirming=True)
            for case in cases:
                tried += 1
                if self._is_blind and self._estimate and not self._judge.is_random:
                    self._weigh(case, self._estimate if tried <= _MOST_ESTIMATED else None)
                if self.found.outcomes[case] == VIOLATED:
                    self.found.witness = case
                    return case
            size *= 4
        return None

    def excuse(self, cases: list[int]) -> None:
        """Put the errors of these cases down to rounding, on the caller's evidence."""
        self._rounded[:, cases] |= self._certain[:, cases] | self._doubtful[:, cases]
        self._certain[:, cases] = self._doubtful[:, cases] = False
        self._update()

    def _measure(self, cases: list[int], seeds: range, confirming: bool = False) -> list[int]:
        """Put down to rounding what reruns explain. Returns the cases that are still unclear."""
        if not cases or self._judge.is_random:
            return []
        wide, rerun = self._judge.rerun(lambda: self._compute(cases), None, False)
        self._is_blind |= wide is None or rerun.is_blind
        if wide is None:
            return []
        # Where float64 fails and the plain run did not, the rerun says nothing.
        gaps = self._gaps(wide)
        allowed = self._negligible(wide).masked_fill(gaps.isinf(), -math.inf)
        doubtful, noise = self._doubtful[:, cases], torch.zeros_like(gaps)
        precise = min(filter(None, self._units), default=0.0) < precision.epsilon(torch.float32)
        for seed in seeds:
            if (doubtful & (gaps > allowed + _MARGIN * noise)).any():
                moved, _ = self._judge.rerun(
                    lambda: self._compute(cases), seed, confirming or precise
                )
                noise = noise.maximum(_change(wide, moved or wide))
        if seeds[0] and 0 < rerun.coarsest <= precision.epsilon(torch.float32):
            # An error that float32 drowns is none. Half precision would drown real faults.
            noise = noise.maximum(_change(wide, self._compute(cases)))
        real = gaps > allowed + _MARGIN * noise
        self._rounded[:, cases] |= doubtful & ~real
        self._doubtful[:, cases] &= real
        self._update()
        unclear = self._doubtful[:, cases] & (gaps < _CLEAR_MARGIN * (allowed + noise))
        return [case for case, flag in zip(cases, unclear.any(0).tolist(), strict=True) if flag]

    def _weigh(self, case: int, estimate: Callable[[int, int], float] | None) -> None:
        for part in self._doubtful[:, case].nonzero().flatten().tolist():
            lhs, rhs = (side[case : case + 1] for side in self.sides[part])
            if estimate is None or precision.distance(lhs, rhs) <= estimate(part, case):
                self._doubtful[part, case], self._rounded[part, case] = False, True
        self._update()

    def _update(self) -> None:
        self.found.outcomes, self.found.parts = self._outcomes()

    def _outcomes(self) -> tuple[Tensor, Tensor]:
        largest = self._errors.new_tensor(list(map(precision.largest_rounding, self._units)))
        noisy = self._rounded & (self._errors > largest[:, None])
        outcomes = torch.where(self._certain | self._doubtful, VIOLATED, noisy * TOO_NOISY)
        worst = outcomes.amax(0)
        return worst, self._errors.masked_fill(outcomes < worst, -1).argmax(0)

    def _unit_column(self) -> Tensor:
        return self._errors.new_tensor(self._units)[:, None]

    def _gaps(self, sides: Sides) -> Tensor:
        return torch.stack([precision.distance(lhs, rhs) for lhs, rhs in sides])

    def _negligible(self, sides: Sides) -> Tensor:
        """A gap that needs no measuring: a few units of float32 or float64, and none in counts."""
        rows = []
        for (lhs, rhs), unit, floor in zip(sides, self._units, self._least_scales, strict=True):
            scale = precision.magnitude(lhs).maximum(precision.magnitude(rhs)).clamp(min=floor)
            whole = [precision.is_exact(precision.as_rows(side)).all(1) for side in (lhs, rhs)]
            size = min(unit, precision.uncertainty(torch.float32)) / 2
            rows.append((scale * size).masked_fill(whole[0] & whole[1], 0))
        return torch.stack(rows)


def errors_of(sides: Sides, floors: Sequence[float], infinities_agree: bool = False) -> Tensor:
    """`[parts, cases]`: relative errors, infinite where a side is not finite."""
    rows = []
    for (lhs, rhs), floor in zip(sides, floors, strict=True):
        errors = precision.relative_error(lhs, rhs, floor)
        finite = precision.as_rows(lhs).isfinite().all(1) | infinities_agree
        rows.append(errors.where(finite, math.inf))
    return torch.stack(rows)


def _change(before: Sides, after: Sides) -> Tensor:
    """`[parts, cases]`: by how much the difference between the two sides has changed."""

    def difference(pair: tuple[Tensor, Tensor]) -> Tensor:
        lhs, rhs = (precision.as_rows(side) for side in pair)
        if lhs.is_floating_point() or rhs.is_floating_point():
            return lhs.double() - rhs.double()
        return (lhs.long() - rhs.long()).double()

    changes = (difference(b) - difference(a) for b, a in zip(before, after, strict=True))
    return torch.stack([change.nan_to_num(0, 0, 0).abs().amax(1) for change in changes])


def _underflow(values: Tensor) -> float:
    """The size below which a number has lost digits, or has passed through one that had."""
    dtype = precision.working_dtype(precision.as_rows(values))
    return torch.finfo(dtype).tiny / precision.epsilon(dtype) if dtype.is_floating_point else 0.0


def _unit(values: Tensor) -> float:
    return precision.uncertainty(precision.working_dtype(precision.as_rows(values)))
