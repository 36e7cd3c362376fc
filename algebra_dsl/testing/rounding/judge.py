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

from algebra_dsl.laws.claim import Claim, Scales, Sides
from algebra_dsl.nn.precision import largest_rounding, uncertainty
from algebra_dsl.testing.rounding.evidence import Evidence
from algebra_dsl.testing.rounding.gaps import Gaps, dwarfs
from algebra_dsl.testing.rounding.reruns import Rerun, Reruns

KEPT, TOO_NOISY, VIOLATED = range(3)

_SINGLE, _DOUBLE = uncertainty(torch.float32), uncertainty(torch.float64) / 16
_CONFIRMING_RUNS = 12
_RUNS_OF_GROSS_ERRORS = 2
_DEEP_ROUNDING = 1e-4
_NEARBY_FACTORS = [1 + step * 4.1e-4 for step in range(-6, 7) if step]
_MOST_BOUNDED = 20
_LARGEST_CANCELLATION = 256
_ROWS_FOR_SPREAD = 64


class Judge:
    """Holds what one claim's batches have shown of its function."""

    def __init__(self, claim: Claim[Any]) -> None:
        self.claim, self.reruns = claim, Reruns(claim)
        self.is_random = False
        """Whether two calls were seen to differ. Then no error is put down to rounding."""
        self.was_repeated = False
        self._largest_differing: dict[int, float] = {}
        self._spreads: dict[tuple[int, int], Tensor] = {}

    def errors(self, parts: Sequence[Gaps], scales: Scales) -> Tensor:
        """`[parts, cases]`: relative errors, infinite where a side is not finite."""
        rows = []
        for place, part in enumerate(parts):
            peer = max(part.largest_differing, self._largest_differing.get(place, 0.0))
            self._largest_differing[place] = peer
            # A masked logit may be infinite, but not the whole output.
            has_values = part.lhs.isfinite().any(1) | self.claim.infinities_agree
            rows.append(
                part.errors_among_peers(scales.floor(place), peer).where(has_values, math.inf)
            )
        return torch.stack(rows)

    def negligible(self, place: int, part: Gaps, scales: Scales) -> Tensor:
        """A few units in the last place of each entry, or of its spread if that is less.

        So an offset widens nothing. An entry near zero may have cancelled, and gets some more.
        """
        key, values = (place, part.lhs.shape[1]), part.lhs
        if len(values) > 2 or key not in self._spreads:
            some = values[:: len(values) // _ROWS_FOR_SPREAD + 1].double().nan_to_num(0, 0, 0)
            self._spreads[key] = (some - some.median(0).values).abs().median(0).values
        sizes = self._spreads[key].minimum(_LARGEST_CANCELLATION * part.sizes)
        if scales.are_matrices:
            return part.last_digits(sizes.clamp(min=scales.floor(place)))
        # Not even float64 gives a zero more exactly than this beside other entries.
        peers = part.sizes.masked_fill(dwarfs(part.sizes, 0.0), 0).amax(1, keepdim=True)
        return part.last_digits(sizes).maximum(peers * _DOUBLE * (part.unit > 0))


class Comparison:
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
        self._strict = judge.errors(parts, scales)
        """`[parts, cases]`, like the masks below."""
        pairs = [(part, scales.floor(place)) for place, part in enumerate(parts)]
        plain = torch.stack([part.errors(floor) for part, floor in pairs])
        self._slight = torch.stack([p.errors(max(floor, scales.operands)) for p, floor in pairs])
        has_unit = torch.tensor([part.is_float for part in parts], device="cpu")[:, None]
        bounds = tolerances.where(has_unit, math.nan)
        self._certain = self._strict.isinf() | (plain > bounds)
        self._allowed = self._strict <= bounds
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
        seeds = range(4, 4 + (_RUNS_OF_GROSS_ERRORS if is_known else _CONFIRMING_RUNS))
        outcomes = self.outcomes.tolist()
        left, size, tried = (
            [at for at in order if outcomes[at] == VIOLATED],
            1 if self._judge.claim.is_heavy else 2,
            0,
        )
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
            is_large &= (self._strict > _DEEP_ROUNDING).any(0)
        if not excess.any():
            return
        self._test_randomness(again=False)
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
            self._test_randomness(again=True)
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
        evidence = self._gather(rows, seeds, confirming)
        if evidence is None:  # Without a measure of its rounding, nothing is sure.
            self.excuse(rows)
            return []
        for place, each in enumerate(evidence):
            real = each.real
            self._slight[place, rows] *= ~each.vanishes(self._parts[place].sizes[rows])
            self._rounded[place, rows] |= (self._doubtful[place][rows] & ~real).any(1)
            if confirming:
                self._undecided[place, rows] |= (real & ~each.accurate).any(1)
                real &= each.accurate
            self._doubtful[place][rows] = real
        is_open = torch.stack([each.real.any(1) for each in evidence]).any(0)
        is_clear = torch.stack([each.clear.any(1) for each in evidence]).any(0)
        return [rows[at] for at in _places(is_open & ~is_clear)]

    def _gather(self, rows: list[int], seeds: range, confirming: bool) -> list[Evidence] | None:
        """None if the function refuses the reruns that it would take."""
        claim, cases = self._judge.claim, self._cases.take(rows)
        unit = min(_SINGLE, *(part.unit or _SINGLE for part in self._parts))
        shapes = [(len(rows), part.gaps.shape[1]) for part in self._parts]

        moves_results = unit < _SINGLE or (confirming and not self._judge.claim.is_heavy)

        def rerun(seed: int | None, cases: Any = cases) -> tuple[list[Gaps], Rerun]:
            sides, how = self._judge.reruns.run(
                partial(claim.sides, cases), seed, moves_results, unit
            )
            parts = [Gaps(*pair) for pair in sides or ()]
            return parts if [each.gaps.shape for each in parts] == shapes else [], how

        wide, how = rerun(None)
        evidence = []
        for place, (part, exact) in enumerate(zip(self._parts, wide, strict=False)):
            seen = part.gaps[rows].where(self._doubtful[place][rows], 0)
            negligible = self._negligible[place][rows]
            evidence.append(Evidence(seen, part.unit, negligible, exact, how.left_torch))
        changes: list[bool] = []
        # A gross error in floats needs little study. Whole numbers may hang on a tie.
        is_gross = self._judge.claim.is_heavy and all(part.is_float for part in self._parts)
        enough = _RUNS_OF_GROSS_ERRORS * len(wide) if is_gross else math.inf
        for seed in seeds:
            if not any(each.real.any() for each in evidence):
                return evidence or None
            if len(changes) >= enough and any(each.clear.any() for each in evidence):
                break
            for each, exact, moved in zip(evidence, wide, rerun(seed)[0], strict=False):
                each.add(moved)
                changes.append(not (moved.lhs.equal(exact.lhs) and moved.rhs.equal(exact.rhs)))
        # Code outside torch may round more coarsely than any nudge can show.
        for factor in _NEARBY_FACTORS if confirming and how.left_torch else ():
            if (nearby := claim.rescaled(cases, factor)) is not None:
                for each, moved in zip(evidence, rerun(None, nearby)[0], strict=False):
                    each.add_nearby(moved)
        self._is_blind |= how.is_blind or not any(changes)
        return evidence if changes or not confirming else None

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

    def _test_randomness(self, again: bool) -> None:
        """Dropout would pass for rounding, since its errors do not stay put either."""
        judge = self._judge
        if not judge.is_random and (again or not judge.was_repeated):
            judge.was_repeated = True
            repeated: Sides = judge.claim.sides(self._cases)
            for before, after in zip(self.sides, repeated, strict=True):
                for gaps in map(Gaps, before, after):
                    errors = gaps.errors_among_peers(0.0).nan_to_num(0, 0)
                    judge.is_random |= bool(errors.max() > 4 * gaps.unit)

    def _update(self) -> None:
        broken = self._certain | torch.stack([each.any(1) for each in self._doubtful])
        largest = self._slight.new_tensor([largest_rounding(part.unit) for part in self._parts])
        noisy = self._undecided | (self._rounded & (self._slight > largest[:, None]))
        outcomes = torch.where(broken, VIOLATED, noisy * TOO_NOISY)
        self.outcomes = outcomes.amax(0)
        errors = self._strict.where(broken | self._allowed | self._undecided, self._slight)
        self.errors, self.worst_parts = errors.masked_fill(outcomes < self.outcomes, -1).max(0)


def _without_masks(typical: float, peer: float, values: Tensor) -> Tensor:
    """Entries that dwarf `peer` are left out if even a typical output has some; else they grew."""
    has_masks = dwarfs(values.new_tensor(typical, dtype=torch.float64), peer)
    return values.masked_fill(dwarfs(values.abs(), peer) & has_masks, 0)


def _places(flags: Tensor) -> list[int]:
    return flags.nonzero().flatten().tolist()
