"""Tidy pasted mathematics. Lengths are kept, so that messages point into the original."""

from __future__ import annotations

import re

_TITLE = re.compile(
    r"\A(?![\s\ufeff]*(?:#|(?:theory|group|monoid|semigroup|lie|model|use)\s+\w))"
    r"\s*+[^<⟨〈=(]{1,40}?(?:\([^<⟨〈=]{0,40}\)\s*+)?(?::?=|≅|\\cong|\\simeq)"
    r"(?=[\s$]*(?:<|⟨|〈|\\langle|\\left|\\[bB]ig))"
)
_CLOSERS = (">", "⟩", "〉", r"\rangle")
_MARGIN = " \t\r\n$"
_LATEX_LAYOUT = re.compile(r"\\\\|\\[ ()\[\]]|[~&]|\\(?:begin|end)\{[a-z]+\*?\}")
_LATEX_FONT = re.compile(r"\\(?:math[a-z]{2,3}|text(?:rm|it|bf)?|operatorname)\{([\w ]*)\}")
_NO_RELATIONS = re.compile(
    r"(?:(?<=[|∣:])|(?<=\\mid))\s*+(?:[-−–—∅]|\\emptyset|\\varnothing)\s*+(?=(?:>|⟩|\\rangle)[\s$]*\Z)"
)
_EXPONENT_FIRST = re.compile(
    r"(\^(?:\{[^{}]{1,20}\}|-?[0-9]{1,7})|⁻?[⁰¹²³⁴-⁹]{1,7})(_\{[^{}]{1,20}\}|_[0-9]+|[₀-₉]+)"
)


def subscripts_first(text: str) -> str:
    """`s_1^2` for `s^2_1`, which typesets the same."""
    return _EXPONENT_FIRST.sub(r"\2\1", text)


def without_surroundings(text: str) -> str:
    """Blank what surrounds a presentation: layout, `G =`, a full stop, `∅` for no relations."""
    if r"\langle" in text and not re.search(r"\b(op|model)\s", text):
        text = _LATEX_LAYOUT.sub(blank, _LATEX_FONT.sub(_without_font, text))
    body = text.rstrip(_MARGIN)
    if body.endswith((".", ",", ";")) and body[:-1].rstrip(_MARGIN).endswith(_CLOSERS):
        text = body[:-1]
    return _NO_RELATIONS.sub(blank, _TITLE.sub(blank, text))


def blank(match: re.Match[str]) -> str:
    """Spaces in place of the match, so that positions still refer to the user's text."""
    return " " * len(match[0])


def _without_font(match: re.Match[str]) -> str:
    return match[1].rjust(len(match[0]))
