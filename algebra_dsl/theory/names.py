"""How generated things are named."""

from __future__ import annotations

from collections.abc import Container, Iterable

_SMALL_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "
    "sigma tau upsilon phi chi psi omega"
)
_CAPITAL_GREEK = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"

GREEK = dict(
    zip(
        f"{_SMALL_GREEK} {_CAPITAL_GREEK}".split(),
        "αβγδεζηθικλμνξοπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
        strict=True,
    )
)
"""Each Greek letter, by its name in LaTeX."""


def member_name(family: str, indices: Iterable[int]) -> str:
    """`s1` for s[1], and `a1_2` for a[1, 2]."""
    return family + ("_" if family[-1].isdigit() else "") + "_".join(map(str, indices))


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, with as many primes as make it new."""
    while name in taken:
        name += "'"
    return name
