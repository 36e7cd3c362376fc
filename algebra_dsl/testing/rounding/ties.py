"""Tell a fault from a choice among equals, such as that of two neighbours that are equally near."""

from __future__ import annotations

from typing import Any

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.claim import Claim, Sides
from algebra_dsl.testing.rounding.gaps import Gaps

_TRIES = 16
_SHARE = 0.25
"""Of the gap in question. Less than this counts as none of it."""


def hangs_on_a_tie(claim: Claim[Any], case: Any) -> bool:
    """Whether the law holds however the ties of `case` are broken, and the outputs depend on how.

    A function that is merely wrong at zeros or ties has one value all around them.
    """
    first: Sides | None = None
    gaps: list[float] = []
    for seed in range(_TRIES):
        if (nearby := claim.untied(case, seed)) is None:
            return False
        try:
            gaps, sides = gaps or _gaps(claim.sides(case)), claim.sides(nearby)
        except AlgebraError:
            return False
        part = gaps.index(max(gaps))
        if not seed and not _gaps(sides)[part] < _SHARE * gaps[part]:
            return False
        first = first or sides
        if first[part][0].shape != sides[part][0].shape:
            return True
        if _gaps([(first[part][0], sides[part][0])])[0] >= _SHARE * gaps[part]:
            return True
    return False


def _gaps(sides: Sides) -> list[float]:
    return [float(Gaps(*pair).gaps.max()) for pair in sides]
