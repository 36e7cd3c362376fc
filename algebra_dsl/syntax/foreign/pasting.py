"""Tidy pasted mathematics. Lengths are kept, so that messages point into the original."""

from __future__ import annotations

import re

from algebra_dsl.syntax.parse.spelling import plain_name

_COMMENT_OR_TEXT = re.compile(r"""#[^\r\n]*|"[^"\r\n]*"|“[^“”\r\n]*”|(?<![\w'])'[^'\r\n]*'""")
_TITLE = re.compile(
    r"\A\s*+(?:Let\s|[Tt]he group\s)?"
    r"(?P<name>[^<⟨〈=(]{1,40}?)(?:\([^<⟨〈=]{0,40}\)\s*+)?(?::?=|≅|\\cong|\\simeq)"
    r"(?=[\s$]*(?:<|⟨|〈|\\langle|\\left|\\[bB]ig))"
)
_PROSE = re.compile(r'(?<![\\\w])[^\W\d_]{3,}\s+[\w\\]|"|(?i:monoid|semigroup)')
"""A title is one formula. Words before it are statements, right or misspelt, for the parser."""
_DEFINITION = re.compile(
    r"\b(?:theory|group|monoid|semigroup|lie|model|let)\s++(?!\\l)[\w\\]|\bring\s++\w++\s*+[=({]"
)
_LATEX_PRESENTATION = re.compile(r"\\langle(?:(?!\\[lr]angle).)*+\\rangle", re.DOTALL)
_CLOSERS = (">", "⟩", "〉", r"\rangle")
_MARGIN = " \t\r\n$"
_ARGUMENT = r"\s*\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*+\})*+\}"
_LATEX_LAYOUT = re.compile(
    r"\\\\\*?(?:\[-?[0-9.]+ ?[a-z]{2}\])?|\\[ ()\[\]]|[~&]"
    # These take their columns as an argument, whose `r`, `c` or `l` is no generator.
    rf"|\\begin\s*\{{(?:(?:sub|d)?array|tabular|align(?:ed)?at\*?)\}}(?:\s*\[[tbc]\])?{_ARGUMENT}"
    r"|\\begin\s*\{[A-Za-z]+\*?\}(?:\[[tbclr]\])?|\\end\s*\{[A-Za-z]+\*?\}"
    rf"|\\(?:label|tag|hspace|[hv]?phantom)\*?{_ARGUMENT}|\\no(?:number|tag)\b|\\(?:left|right)\."
)
_LATEX = re.compile(r"\\(?:langle|begin|left)")
_SAME_AS = r"(?:(?<=[>⟩〉〉])|(?<=\\rangle))[\s$]*+(?:[≅≃]|\\cong|\\simeq"
_NAMED_AFTER = re.compile(rf"{_SAME_AS}|=)(?:(?!\\langle)[^<⟨〈〈>⟩|])*+\Z")
_NAMED_IN_LINE = re.compile(rf"{_SAME_AS})[^\r\n;<⟨|]*+(?![^\r\n;])")
_PYTHON_PROMPT = r"[ \t]*(?:>>>|\.\.\.|sage:|In ?\[\d*\]:)"
_SNAPPY = re.compile(
    rf"\A(?:{_PYTHON_PROMPT}.*\n|[ \t]*(?:#.*)?\r?\n)*+\s*+(?:Out ?\[\d*\]:)?\s*+Generators:"
    rf"(?P<generators>[^:]*\n)(?P<bar>[ \t]*Relators:)"
    rf"(?P<relators>.*(?:\n(?!{_PYTHON_PROMPT}).*)*+)"
    r"(?![\s\S]*Generators:)"
)
_BETWEEN_LINES = re.compile(r"(?<=[^\s,])\s(?=(?<=\n)|[^\S\n]*+\n)")
_LATEX_FONT = re.compile(r"\\(?:math[a-z]{2,3}|text(?:rm|it|bf)?|operatorname)\{([\w ]*)\}")
_DISPLAY_STYLE = re.compile(r"\A\s*\{\\(?:display|text)style(.*)\}\s*\Z", re.DOTALL)
_ACCENT = re.compile(r"\\(bar|overline|hat|tilde)(?:\{(\\?[A-Za-z]+)\}|( [A-Za-z]|\\[a-z]+))")
_COMBINING = {"bar": "\u0304", "overline": "\u0304", "hat": "\u0302", "tilde": "\u0303"}
_OWNER_OF_IDENTITY = re.compile(r"(?<=(?<![^=\s,])1)_(?:[A-Z]\b|\{[A-Z]\})")
_NO_RELATIONS = re.compile(
    r"(?:(?<=[|∣:])|(?<=\\mid))\s*+(?:[-−–—∅]|\\emptyset|\\varnothing)\s*+(?=(?:>|⟩|\\rangle)[\s$]*\Z)"
)
_EXPONENT_FIRST = re.compile(
    r"(?<![0-9])(\^(?:\{[^{}]{1,20}\}|-?[0-9]{1,7})|⁻?[⁰¹²³⁴-⁹]{1,7})"
    r"(_\{[^{}]{1,20}\}|_[0-9]+|[₀-₉]+)"
)


def tidied_source(text: str) -> str:
    """A file or an expression, ready to parse. Comments and quoted texts have no say in it."""
    text = _from_snappy(text)
    masked = _COMMENT_OR_TEXT.sub(_masked, text)
    characters = list(tidied_term(_without_surroundings(masked)).ljust(len(text)))
    for match in _COMMENT_OR_TEXT.finditer(text):
        if not match[0].startswith("#"):
            characters[match.start() : match.end()] = match[0]
    return "".join(characters)


def without_comments(text: str) -> str:
    return _COMMENT_OR_TEXT.sub(lambda x: blank(x) if x[0].startswith("#") else x[0], text)


def tidied_term(text: str) -> str:
    """`1` for `1_G`, and `s_1^2` for `s^2_1`, which typesets the same."""
    return _EXPONENT_FIRST.sub(r"\2\1", _OWNER_OF_IDENTITY.sub(blank, text))


def _from_snappy(text: str) -> str:
    """SnapPy's lines under `Generators:` and `Relators:`, as `<a, b | ...>`."""
    found = _SNAPPY.match(text)
    if found is None:
        return text
    relators = _BETWEEN_LINES.sub(",", _COMMENT_OR_TEXT.sub(blank, found["relators"]))
    opening = "<".rjust(found.start("generators"))
    return opening + found["generators"] + "|".rjust(len(found["bar"])) + relators + ">"


def _without_surroundings(text: str) -> str:
    """Blank what surrounds a presentation: layout, `G =`, `≅ S4`, a full stop, an `∅`."""
    if _DEFINITION.search(text):  # Elsewhere in a file, `&` and `~` are operations.
        text = _LATEX_PRESENTATION.sub(lambda match: _without_latex(match[0]), text)
        text = _NAMED_IN_LINE.sub(blank, text)
    else:
        if _LATEX.search(text):
            text = _without_latex(_DISPLAY_STYLE.sub(_unwrapped, text))
        text = _NAMED_AFTER.sub(blank, text)
    body = text.rstrip(_MARGIN)
    if body.endswith((".", ",", ";")) and body[:-1].rstrip(_MARGIN).endswith(_CLOSERS):
        text = body[:-1]
    title = _TITLE.match(text)
    if title and not _PROSE.search(title["name"]):
        text = blank(title) + text[title.end() :]
    return _NO_RELATIONS.sub(blank, text)


def _without_latex(text: str) -> str:
    return _LATEX_LAYOUT.sub(blank, _LATEX_FONT.sub(_without_font, _ACCENT.sub(_accented, text)))


def _masked(match: re.Match[str]) -> str:
    return blank(match) if match[0].startswith("#") else '"' * len(match[0])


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
