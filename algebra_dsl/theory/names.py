"""How generated things are named."""

from __future__ import annotations

import re
import unicodedata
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

RESERVED = frozenset({"law", "op", "sort", "generator", "generators", "require", "for"})
"""The keywords that name a generator only in quotes."""
_LETTER = r"[^\W\d_\u02b0-\u02e4\u1d43-\u1dbf]"
_MARKS = r"\u0300-\u036f\u0483-\u0489\u0591-\u05bd\u064b-\u065f\u0900-\u109f\u1780-\u17d3"
_NAME = re.compile(rf"{_LETTER}(?:{_LETTER}|[0-9_'{_MARKS}\u200c\u200d\u3099\u309a])*+")
"""The grammar's NAME, once it is normalized."""
_SUBSCRIPT_MARK = re.compile(r"[^0-9_]_[0-9]")


def needs_quotes(name: str) -> bool:
    """Whether a generator of this name would be read as something else without them."""
    is_changed = not unicodedata.is_normalized("NFKC", name) or _SUBSCRIPT_MARK.search(name)
    return not _NAME.fullmatch(name) or bool(is_changed) or name in RESERVED


def member_name(family: str, indices: Iterable[int]) -> str:
    """`s1` for s[1], and `a1_2` for a[1, 2]."""
    return family + ("_" if family[-1].isdigit() else "") + "_".join(map(str, indices))


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, with as many primes as make it new."""
    while name in taken:
        name += "'"
    return name
