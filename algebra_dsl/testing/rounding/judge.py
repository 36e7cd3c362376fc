"""What a claim's batches have shown of its function: its outputs' sizes, and its randomness."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.laws.claim import Claim, Scales, Sides
from algebra_dsl.nn.precision import epsilon
from algebra_dsl.testing.rounding.gaps import Gaps
from algebra_dsl.testing.rounding.reruns import Reruns

_DOUBLE = 16 * epsilon(torch.float64)
_LARGEST_CANCELLATION = 256
_ROWS_FOR_SPREAD = 64


class Judge:
    def __init__(self, claim: Claim[Any]) -> None:
        self.claim, self.reruns = claim, Reruns(claim)
        self.is_random = False
        """Whether two calls were seen to differ. Then no error is put down to rounding."""
        self._was_repeated = False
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
        solved = part.sizes.amax(1, keepdim=True) * _DOUBLE * (scales.are_solved and part.unit > 0)
        return part.last_digits(sizes).maximum(solved)

    def test_randomness(self, cases: Any, sides: Sides, again: bool) -> None:
        """Dropout would pass for rounding, since its errors do not stay put either."""
        if self.is_random or (self._was_repeated and not again):
            return
        self._was_repeated = True
        for before, after in zip(sides, self.claim.sides(cases), strict=True):
            for gaps in map(Gaps, before, after):
                errors = gaps.errors_among_peers(0.0).nan_to_num(0, 0)
                self.is_random |= bool(errors.max() > 4 * gaps.unit)
