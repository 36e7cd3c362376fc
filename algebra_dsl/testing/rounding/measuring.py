"""Rerun some cases as often as it takes to have the evidence on their gaps."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from algebra_dsl.nn.precision import uncertainty
from algebra_dsl.testing.rounding.evidence import Doubt, Evidence
from algebra_dsl.testing.rounding.gaps import Gaps
from algebra_dsl.testing.rounding.reruns import Rerun, Reruns

FEW_RUNS = 2

_SINGLE = uncertainty(torch.float32)
_NEARBY_FACTORS = [1 + step * 4.1e-4 for step in range(-6, 7) if step]


def gather(
    reruns: Reruns, cases: Any, doubts: Sequence[Doubt], seeds: range, confirming: bool
) -> tuple[list[Evidence] | None, bool]:
    """For each part; None if the function refuses the reruns. Also whether those moved nothing."""
    claim, unit = reruns.claim, min(_SINGLE, *(each.unit or _SINGLE for each in doubts))
    # A model in float64 has no wider dtype, so only moving its results shows their rounding.
    moves_results = unit < _SINGLE or (confirming and not claim.is_heavy)

    def rerun(cases: Any, seed: int | None) -> tuple[list[Gaps], Rerun]:
        sides, how = reruns.run(partial(claim.sides, cases), seed, moves_results, unit)
        parts = [Gaps(*pair) for pair in sides or ()]
        fits = [each.gaps.shape for each in parts] == [each.seen.shape for each in doubts]
        return parts if fits else [], how

    wide, how = rerun(cases, None)
    if not wide:
        return None, False
    evidence = [Evidence(*both, how.left_torch) for both in zip(doubts, wide, strict=True)]
    # A gross error in floats needs little study. Whole numbers may hang on a tie.
    is_hasty = claim.is_heavy and all(each.unit for each in doubts)
    runs, has_moved = 0, False
    for seed in seeds:
        if not any(each.real.any() for each in evidence):
            return evidence, False
        if is_hasty and runs >= FEW_RUNS and any(each.clear.any() for each in evidence):
            break
        parts, _ = rerun(cases, seed)
        runs += bool(parts)
        for each, exact, moved in zip(evidence, wide, parts, strict=False):
            each.add(moved)
            has_moved |= not (moved.lhs.equal(exact.lhs) and moved.rhs.equal(exact.rhs))
    # Code outside torch may round more coarsely than any nudge can show.
    for factor in _NEARBY_FACTORS if confirming and how.left_torch else ():
        if (nearby := claim.rescaled(cases, factor)) is not None:
            for each, moved in zip(evidence, rerun(nearby, None)[0], strict=False):
                each.add_nearby(moved)
    return evidence if runs or not confirming else None, how.is_blind or not has_moved
