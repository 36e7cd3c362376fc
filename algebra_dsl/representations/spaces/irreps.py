"""e3nn's notation for the spaces of O(3) and SO(3), such as `2x0e + 1x1o + 1x2e`."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from algebra_dsl.errors import AlgebraError

HIGHEST_DEGREE = 20
"""From about 28, a space can no longer be split to within rounding, which layers need."""

_IRREPS = re.compile(r"(?:([0-9]{1,18})x)?([0-9]{1,18})([eoy])")
_SUM = re.compile(rf"({_IRREPS.pattern}( *\+ *{_IRREPS.pattern})*)?")


class Irrep(NamedTuple):
    """The spherical harmonics of one degree. If they are odd, the inversion -1 negates them."""

    degree: int
    is_odd: bool

    def __str__(self) -> str:
        return f"{self.degree}{'o' if self.is_odd else 'e'}"


def read_irreps(text: str) -> tuple[int, Irrep]:
    """The number of copies in a summand such as `2x1o`, and what they are copies of."""
    match = _IRREPS.fullmatch(text)
    if match is None:
        raise AlgebraError(
            f"`{text}` is not a space",
            hint="In e3nn's notation, `2x1o` is 2 copies of degree 1 with the parity `o` (odd). "
            "The other parity is `e` (even).",
        )
    copies, degree = int(match[1] or 1), int(match[2])
    if degree > HIGHEST_DEGREE:
        raise AlgebraError(f"`{text}` has degree {degree}, and the limit is {HIGHEST_DEGREE}")
    return copies, Irrep(degree, degree % 2 == 1 if match[3] == "y" else match[3] == "o")


def irreps_as_text(value: Any) -> Any:
    """The text of an object that prints in this notation, as e3nn's do, and any other as it is."""
    text = str(value)
    return text if _SUM.fullmatch(text) else value
