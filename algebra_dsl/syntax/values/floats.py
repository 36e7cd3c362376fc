"""Recognise the exact number that a float stands for. A group's matrices must be exact."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from math import acos, cos, isfinite, pi, sqrt

from algebra_dsl.errors import AlgebraError

_ROUNDINGS = 8
_LIE_PRECISION = 2.0**-48


@lru_cache(maxsize=1024)
def exact_formula(number: float, precision: float) -> str:
    """A short decimal as it stands; else the simple formula that rounds to it, if there is one."""
    if not isfinite(number):
        raise AlgebraError(f"the entry {number!r} is not a finite number")
    coarse = precision > 1e-10
    if float(f"{number:.{4 if coarse else 12}g}") == number:
        return str(Fraction(repr(number)))
    for formula, value in _candidates(number, 24 if coarse else 1000):
        if abs(value - number) <= _ROUNDINGS * precision * max(1, abs(number)):
            return formula
    raise AlgebraError(
        f"the entry {number!r} is not an exact number that is recognised",
        hint='Rounded matrices generate another group. Give a Fraction, or text like "cos(pi/7)".',
    )


def nearest_formula(number: float, precision: float) -> str:
    """For a Lie group, whose brackets need only hold to rounding: a decimal if nothing simpler."""
    try:
        return exact_formula(number, max(precision, _LIE_PRECISION))
    except AlgebraError:
        if not isfinite(number):
            raise
        return f"{number:.15g}"


def _candidates(number: float, largest: int) -> Iterator[tuple[str, float]]:
    """With denominators up to `largest`: so few that a chance match is most unlikely."""

    def near(value: float) -> Fraction:
        return Fraction(value).limit_denominator(largest)

    yield str(near(number)), float(near(number))
    for radicand in (2, 3, 5, 6, 7):
        scale = near(number / sqrt(radicand))
        yield f"{scale}*sqrt({radicand})", scale * sqrt(radicand)
    if abs(number) <= 1:
        angle = near(acos(number) / pi)
        yield f"cos({angle}*pi)", cos(angle * pi)
    for radicand in (5, 2, 3):
        for quarters in range(-8, 9):
            scale = Fraction(round(4 * (number - quarters / 4) / sqrt(radicand)), 4)
            yield (
                f"({quarters}/4 + {scale}*sqrt({radicand}))",
                quarters / 4 + scale * sqrt(radicand),
            )
