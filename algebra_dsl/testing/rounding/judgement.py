"""The one way to judge a case: is it kept, violated, or too noisy to tell?

Each entry of an output is judged on its own, by the rule in `evidence.py`. A gap that is not real
is rounding. That keeps a law if it is small, and otherwise the case counts for nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.laws.claim import Scales
from algebra_dsl.nn.precision import largest_rounding
from algebra_dsl.testing.rounding.evidence import Doubt
from algebra_dsl.testing.rounding.gaps import Gaps, dwarfs
from algebra_dsl.testing.rounding.judge import Judge
from algebra_dsl.testing.rounding.measuring import FEW_RUNS, gather

KEPT, TOO_NOISY, VIOLATED = range(3)
DEEP_ROUNDING = 1e-4
"""The relative error that rounding may reach in a deep network."""

_CONFIRMING_RUNS = 12
_MOST_BOUNDED = 20


class Judgement:
    """The judgement of one batch. Each public tensor has an entry for each case.

    Every case is judged at once, by few reruns. Those can mistake a tie that rounding breaks for
    a violation, so no violation may be reported until `confirm` has found one.

    Args:
        tolerances: no larger error is kept, and any smaller one is. NaN allows rounding only.
            Whole numbers ignore it.
    """

    errors: Tensor
    """The largest relative error among the parts. It is infinite where a side is not finite."""
    outcomes: Tensor
    """KEPT, TOO_NOISY or VIOLATED."""
    worst_parts: Tensor
    """The part that breaks the law, or else the one with the largest error."""

    def __init__(self, judge: Judge, cases: Any, scales: Scales, tolerances: Tensor) -> None:
        self._judge, self._cases, self._scales = judge, cases, scales
        self.sides = judge.claim.sides(cases)
        self._parts = parts = [Gaps(*pair) for pair in self.sides]
        # Three relative errors and four masks, each `[parts, cases]`. A fault is measured among its
        # peers, and rounding beside all that it may have come from.
        self._among_peers = judge.errors(parts, scales)
        pairs = [(part, scales.floor(place)) for place, part in enumerate(parts)]
        plain = torch.stack([part.errors(floor) for part, floor in pairs])
        self._beside_operands = torch.stack(
            [p.errors(max(floor, scales.operands)) for p, floor in pairs]
        )
        has_unit = torch.tensor([part.is_float for part in parts], device="cpu")[:, None]
        bounds = tolerances.where(has_unit, math.nan)
        self._certain = self._among_peers.isinf() | (plain > bounds)
        self._allowed = self._among_peers <= bounds
        self._rounded, self._undecided = (torch.zeros_like(self._certain) for _ in range(2))
        self._is_blind = False
        self._doubtful = [part.gaps > 0 for part in parts]
        """For each part, the entries whose gaps may be real."""
        for doubtful, settled in zip(self._doubtful, self._certain | self._allowed, strict=True):
            doubtful[settled] = False
        if any(each.any() for each in self._doubtful):
            self._weigh()
        self._update()

    def confirm(self, order: Sequence[int], is_known: bool = False) -> int | None:
        """The first of these cases that is surely violated. If none is, none stays so marked.

        Where the law `is_known` to be broken, only a better example is at stake, so less will do.
        """
        seeds = range(4, 4 + (FEW_RUNS if is_known else _CONFIRMING_RUNS))
        outcomes = self.outcomes.tolist()
        left = [at for at in order if outcomes[at] == VIOLATED]
        size, tried = 1 if self._judge.claim.is_heavy else 2, 0
        while left:
            rows, left = left[:size], left[size:]
            if not self._certain[:, rows[0]].any():
                self._measure(rows, seeds, confirming=True)
            for row in rows:
                tried += 1
                if self._is_blind and not self._judge.is_random:
                    self._bound(row, gives_up=tried > _MOST_BOUNDED)
                self._update()
                if self.outcomes[row] == VIOLATED:
                    return row
            size *= 4
        return None

    def excuse(self, rows: Sequence[int]) -> None:
        """Count these cases for nothing, on the caller's evidence."""
        self._undecided[:, list(rows)], self._certain[:, list(rows)] = True, False
        for doubtful in self._doubtful:
            doubtful[list(rows)] = False
        self._update()

    def worst_entry(self, row: int) -> int:
        """In the flattened side of the worst part: where a violation is largest."""
        place = int(self.worst_parts[row])
        part, real = self._parts[place], self._doubtful[place][row]
        gaps = part.gaps[row].where(real if real.any() else part.differing[row], 0)
        return int(gaps.argmax()) // (2 if self.sides[place][0].is_complex() else 1)

    def _weigh(self) -> None:
        self._negligible = [
            self._judge.negligible(k, p, self._scales) for k, p in enumerate(self._parts)
        ]
        excesses, beyond = [], []
        for place, (part, doubtful) in enumerate(zip(self._parts, self._doubtful, strict=True)):
            negligible = self._negligible[place]
            doubtful &= part.gaps > negligible
            excesses.append((part.gaps / negligible.clamp(min=1e-300)).where(doubtful, 0).amax(1))
            beyond.append((doubtful & (part.gaps > part.last_digits(part.sizes))).any(1))
        excess, is_large = torch.stack(excesses).amax(0), torch.stack(beyond).any(0)
        is_heavy = self._judge.claim.is_heavy
        if is_heavy:  # Among so many entries, some have always cancelled.
            is_large &= (self._among_peers > DEEP_ROUNDING).any(0)
        if not excess.any():
            return
        self._judge.test_randomness(self._cases, self.sides, again=False)
        # Gaps in the last digits are real only under an offset, which the worst of them will show.
        by_excess = excess.masked_fill(is_large, 0).sort(descending=True, stable=True)
        faint = by_excess.indices[by_excess.values > 0].tolist()
        spots, others = faint[: 2 - is_heavy], faint[2 - is_heavy :]
        self._settle(_places(is_large) + spots)
        if not is_heavy and any(each[spots].any() for each in self._doubtful):
            self._settle(others)
        else:
            for doubtful in self._doubtful:
                doubtful[others] = False
        self._update()
        if (self.outcomes == TOO_NOISY).any():
            self._judge.test_randomness(self._cases, self.sides, again=True)
        for place, part in enumerate(self._parts if self._judge.is_random else ()):
            self._doubtful[place] |= part.differing & ~self._allowed[place][:, None]

    def _settle(self, rows: list[int]) -> None:
        """For a heavy claim, this is left to `confirm`, which stops at the first violation."""
        if not self._judge.claim.is_heavy:
            self._measure(self._measure(rows, range(1)), range(1, 4))

    def _measure(self, rows: list[int], seeds: range, confirming: bool = False) -> list[int]:
        """Put down to rounding what reruns explain. Returns the cases that are still unclear."""
        if not rows or self._judge.is_random:
            return []
        doubts = [
            Doubt(part.gaps[rows].where(doubtful[rows], 0), part.unit, negligible[rows])
            for part, doubtful, negligible in zip(
                self._parts, self._doubtful, self._negligible, strict=True
            )
        ]
        evidence, is_blind = gather(
            self._judge.reruns, self._cases.take(rows), doubts, seeds, confirming
        )
        self._is_blind |= is_blind
        if evidence is None:  # Without a measure of its rounding, nothing is sure.
            self.excuse(rows)
            return []
        for place, each in enumerate(evidence):
            real = each.real
            self._beside_operands[place, rows] *= ~each.vanishes(self._parts[place].sizes[rows])
            self._rounded[place, rows] |= (self._doubtful[place][rows] & ~real).any(1)
            if confirming:
                self._undecided[place, rows] |= (real & ~each.accurate).any(1)
                real &= each.accurate
            self._doubtful[place][rows] = real
        is_open = torch.stack([each.real.any(1) for each in evidence]).any(0)
        is_clear = torch.stack([each.clear.any(1) for each in evidence]).any(0)
        return [rows[at] for at in _places(is_open & ~is_clear)]

    def _bound(self, row: int, gives_up: bool) -> None:
        """Where no rerun reaches, the claim may know how large rounding can be."""
        claim, case = self._judge.claim, self._cases.take([row])
        for place, (part, doubtful) in enumerate(zip(self._parts, self._doubtful, strict=True)):
            if doubtful[row].any():
                peer = float(part.sizes[row][doubtful[row]].max())
                counts = partial(_without_masks, self._scales.floor(place), peer)
                bound = math.inf if gives_up else claim.rounding_bound(case, place, counts)
                doubtful[row] &= part.gaps[row] > bound
                self._rounded[place, row] = True

    def _update(self) -> None:
        broken = self._certain | torch.stack([each.any(1) for each in self._doubtful])
        largest = self._beside_operands.new_tensor(
            [largest_rounding(part.unit) for part in self._parts]
        )
        noisy = self._undecided | (self._rounded & (self._beside_operands > largest[:, None]))
        outcomes = torch.where(broken, VIOLATED, noisy * TOO_NOISY)
        self.outcomes = outcomes.amax(0)
        errors = self._among_peers.where(
            broken | self._allowed | self._undecided, self._beside_operands
        )
        self.errors, self.worst_parts = errors.masked_fill(outcomes < self.outcomes, -1).max(0)


def _without_masks(typical: float, peer: float, values: Tensor) -> Tensor:
    """Entries that dwarf `peer` are left out if even a typical output has some; else they grew."""
    has_masks = dwarfs(values.new_tensor(typical, dtype=torch.float64), peer)
    return values.masked_fill(dwarfs(values.abs(), peer) & has_masks, 0)


def _places(flags: Tensor) -> list[int]:
    return flags.nonzero().flatten().tolist()
