"""The simple exact numbers that a decimal may be the rounding of."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from math import acos, asin, cos, pi, sin, sqrt
from typing import NamedTuple

LARGEST_DENOMINATOR = 1_000
_SAME = 1e-14


class Nearby(NamedTuple):
    denominator: int
    """The smaller it is, the fewer numbers are as simple, and the less likely is a chance match."""
    formula: str
    value: float


@lru_cache(maxsize=4096)
def nearby_numbers(number: float, radius: float, largest: int) -> list[Nearby]:
    """Those within `radius`, with denominators up to `largest`, from the simplest on."""
    found: list[Nearby] = []
    close = (each for each in _guesses(number, largest) if abs(each.value - number) <= radius)
    for each in sorted(close, key=lambda each: each.denominator):
        if all(abs(each.value - other.value) > _SAME for other in found):
            found.append(each)
    return found


def _guesses(number: float, largest: int) -> Iterator[Nearby]:
    """The nearest of each form."""

    def near(value: float) -> Fraction:
        return Fraction(value).limit_denominator(largest)

    plain = near(number)
    yield Nearby(plain.denominator, str(plain), float(plain))
    for radicand in (2, 3, 5, 6, 7):
        if scale := near(number / sqrt(radicand)):
            formula = f"{scale.numerator}*sqrt({radicand})/{scale.denominator}"
            formula = formula.removeprefix("1*").removesuffix("/1")
            yield Nearby(scale.denominator, formula, scale * sqrt(radicand))
    for wave, inverse in ((cos, acos), (sin, asin)) if number < 1 else ():
        angle = near(inverse(number) / pi)
        yield Nearby(angle.denominator, f"{wave.__name__}({angle}*pi)", wave(angle * pi))
    # The cosines of fifths, eighths and twelfths of a turn, and small multiples and sums of them.
    for radicand in (5, 2, 3):
        for whole in range(-8, 9):
            if roots := round((4 * number - whole) / sqrt(radicand)):
                value = (whole + roots * sqrt(radicand)) / 4
                height = 3 + max(abs(whole), abs(roots))
                if height <= largest:
                    yield Nearby(height, f"({whole} + {roots}*sqrt({radicand}))/4", value)
