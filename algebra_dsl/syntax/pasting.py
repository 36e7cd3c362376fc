"""Tidy pasted mathematics. Lengths are kept, so that messages point into the original."""

from __future__ import annotations

import re

from algebra_dsl.syntax.spelling import plain_name

_TITLE = re.compile(
    r"\A(?![\s\ufeff]*(?:#|(?:theory|group|monoid|semigroup|lie|model)\s+\w|use\s*\"))"
    r"\s*+[^<⟨〈=(]{1,40}?(?:\([^<⟨〈=]{0,40}\)\s*+)?(?::?=|≅|\\cong|\\simeq)"
    r"(?=[\s$]*(?:<|⟨|〈|\\langle|\\left|\\[bB]ig))"
)
_CLOSERS = (">", "⟩", "〉", r"\rangle")
_MARGIN = " \t\r\n$"
_LATEX_LAYOUT = re.compile(r"\\\\|\\[ ()\[\]]|[~&]|\\(?:begin|end)\{[a-z]+\*?\}")
_LATEX_FONT = re.compile(r"\\(?:math[a-z]{2,3}|text(?:rm|it|bf)?|operatorname)\{([\w ]*)\}")
_DISPLAY_STYLE = re.compile(r"\A\s*\{\\(?:display|text)style(.*)\}\s*\Z", re.DOTALL)
_ACCENT = re.compile(r"\\(bar|overline|hat|tilde)(?:\{(\\?[A-Za-z]+)\}|( [A-Za-z]|\\[a-z]+))")
_COMBINING = {"bar": "\u0304", "overline": "\u0304", "hat": "\u0302", "tilde": "\u0303"}
_OWNER_OF_IDENTITY = re.compile(r"(?<=[=\s]1)_(?:[A-Z]\b|\{[A-Z]\})")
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
        text = _ACCENT.sub(_accented, _DISPLAY_STYLE.sub(_unwrapped, text))
        text = _LATEX_LAYOUT.sub(blank, _LATEX_FONT.sub(_without_font, text))
    body = text.rstrip(_MARGIN)
    if body.endswith((".", ",", ";")) and body[:-1].rstrip(_MARGIN).endswith(_CLOSERS):
        text = body[:-1]
    if text.rstrip(_MARGIN).endswith(_CLOSERS):
        text = _OWNER_OF_IDENTITY.sub(blank, text)
    return _NO_RELATIONS.sub(blank, _TITLE.sub(blank, text))


def blank(match: re.Match[str]) -> str:
    """Spaces in place of the match, so that positions still refer to the user's text."""
    return " " * len(match[0])


def _unwrapped(match: re.Match[str]) -> str:
    return " " * match.start(1) + match[1]


def _accented(match: re.Match[str]) -> str:
    """`\\bar{e}` is the name `ē`, and has nothing to do with `e`."""
    return (plain_name(match[2] or match[3].strip()) + _COMBINING[match[1]]).rjust(len(match[0]))


def _without_font(match: re.Match[str]) -> str:
    return match[1].rjust(len(match[0]))
