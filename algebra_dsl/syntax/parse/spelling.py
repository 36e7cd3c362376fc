"""Names as people spell them: subscripts, LaTeX, capitals for inverses, letters run together."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_lowercase

from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.theory.names import GREEK
from algebra_dsl.theory.words import Letters

IDENTITY_NAMES = frozenset({"e", "ε", "id", "Id"})
"""Each means the identity, unless it is a generator."""

_COMMAND = re.compile(r"\\(?:var)?([A-Za-z]+)")
_SUBSCRIPT_MARK = re.compile(r"(?<=[^0-9_])_(?=[0-9])")
_SHORT_NAME = re.compile(r"[^0-9_'][0-9_']*")
_NUMBERED = re.compile(r"(.*?)([0-9]+)")
_LET_DECLARED = re.compile(r"(?:[(,<⟨]|\b(?:generators?|op|for)\s)\s*let\b")
_GREEK_NAMES = str.maketrans({letter: name for name, letter in GREEK.items()})
_QUOTED = r""""[^"\n]*"|“[^”\n]*”|(?<![\w'])'[^'\n]*'"""
_ACTION = re.compile(
    rf"{_QUOTED}|(?<![\w'])"
    r"(?:(?P<line>action(?=\s+[^\s=:,\[]+\s*(?:\[[^\]]*\]\s*)?=))|(?P<name>action\b))"
)
_WHEN = re.compile(rf"{_QUOTED}|(?<![\w'])(?P<word>when)\b")
_WHEN_DECLARED = re.compile(
    rf"{_QUOTED}|(?P<word>[(,<⟨]|\\langle|\b(?:generators?|op|for)\s)\s*when\b"
)
_PREMISES = re.compile(
    rf"{_QUOTED}|(?<![\w'])(?P<word>when)\b(?:(?!\b(?:for|law|op|sort|require)\b)[^}};])*+"
)


def when_as_name(text: str) -> str:
    """A wide letter is read as the plain one, but spells no keyword."""
    return _WHEN.sub(lambda match: "\uff57hen" if match["word"] else match[0], text)


def _with_premises(text: str) -> str:
    """`and` parts premises as a comma does. It is no keyword, so that it can stay a name."""
    if any(match["word"] for match in _WHEN_DECLARED.finditer(text)):
        return when_as_name(text)
    return _PREMISES.sub(
        lambda match: re.sub(r"\band\b(?!\()", ",  ", match[0]) if match["word"] else match[0], text
    )


def declared_names_win(text: str) -> str:
    """In a text that has `action` or `when` as a name, that is no keyword."""
    if "when" in text:
        text = _with_premises(text)
    if "action" not in text or not any(match["name"] for match in _ACTION.finditer(text)):
        return text
    return _ACTION.sub(lambda match: "\uff41ction" if match["line"] else match[0], text)


def let_as_name(text: str) -> str:
    """In a text that declares the name `let`, that is no keyword."""
    if not _LET_DECLARED.search(text):
        return text
    return re.sub(r'"[^"\n]*"|(\blet\b)', lambda x: "\uff4cet" if x[1] else x[0], text)


def plain_name(written: str) -> str:
    """`σ1` for `σ₁`, and `σ_1` for `\\sigma_1`."""
    if not written.isascii():
        written = unicodedata.normalize("NFKC", written).replace("′", "'")
    if "\\" in written:
        written = _COMMAND.sub(lambda match: GREEK.get(match[1], match[1]), written)
    return written


def generator_name(name: str) -> str:
    """`s1` for `s_1`."""
    return _SUBSCRIPT_MARK.sub("", name) if "_" in name else name


def default_names(count: int) -> list[str]:
    """a, b, c, ..., or g1, g2, ... where the letters don't suffice."""
    return list(ascii_lowercase[:count]) if count <= 26 else [f"g{k + 1}" for k in range(count)]


class Spellings:
    """Reads a run of letters, such as `abAB` or `σ1σ2`, as Tietze letters."""

    def __init__(self, names: Sequence[str], inverses: bool) -> None:
        self.names = names
        self.inverses = inverses
        self.letters = {name: place for place, name in enumerate(names, 1)}
        for name, letter in list(self.letters.items()):
            self.letters.setdefault(generator_name(name), letter)
            if re.fullmatch(r"s[0-9]+", name):  # Papers write the s of braids as σ.
                self.letters.setdefault(f"σ{name[1:]}", letter)
        for name, letter in list(self.letters.items()):
            if inverses and name[0].islower():
                self.letters.setdefault(name[0].upper() + name[1:], -letter)
            if inverses:
                self.letters.setdefault(f"{name}'", -letter)
        self._short = all(map(_SHORT_NAME.fullmatch, self.letters))
        self.lengths = sorted({len(spelling) for spelling in self.letters})
        self._spelt_out = {name.translate(_GREEK_NAMES): k for name, k in self.letters.items()}

    def split(self, run: str) -> Letters | None:
        """The letters of `run`, or None if it has no reading. A whole name is never split."""
        run = run if run in self.letters else generator_name(run)
        if whole := self.letters.get(run) or self._spelt_out.get(run.translate(_GREEK_NAMES)):
            return (whole,)
        if not self._short:
            return self._only_reading(run)
        letters = tuple(self.letters.get(piece, 0) for piece in _SHORT_NAME.findall(run))
        return letters if all(letters) and _SHORT_NAME.match(run) else None

    def unknown(self, run: str, owner: str) -> AlgebraError:
        """Why `run` has no reading among the generators of `owner`."""
        culprit = self._culprit(generator_name(run))
        shown = culprit if len(culprit) <= 40 else culprit[:40] + "..."
        inside = f" (in `{run}`)" if culprit != generator_name(run) and len(run) <= 40 else ""
        return AlgebraError(
            f"`{shown}`{inside} is not a generator of {owner}", hint=self._hint(shown, owner)
        )

    def _culprit(self, run: str) -> str:
        """The first piece of `run` that is no name, if others are."""
        pieces = _SHORT_NAME.findall(run) if self._short else []
        unknown = [piece for piece in pieces if piece not in self.letters]
        return unknown[0] if unknown and 2 * len(unknown) <= len(pieces) else run

    def _hint(self, name: str, owner: str) -> str:
        if not self.names:
            return f"{owner} has no generators."
        known = f"{owner} has {listing(f'`{name}`' for name in self.names)}."
        numbered = _NUMBERED.fullmatch(name)
        if numbered and numbered[1] in self.letters:
            return f"For a power, write `{numbered[1]}^{numbered[2]}`. {known}"
        if not self.inverses and name.lower() in self.letters:
            return f"A capital stands for an inverse, and {owner} has no inverses."
        close = suggest(name, self.names)
        return f"{known} {close}" if close.endswith("?") and not numbered else known

    def _only_reading(self, run: str) -> Letters | None:
        # ways[k] counts the readings of run[k:], up to two.
        ways = bytearray(len(run) + 1)
        ways[-1] = 1
        for start in reversed(range(len(run))):
            ways[start] = min(2, sum(ways[end] for end in self._ends(run, start, ways)))
        if ways[0] > 1:
            readings = [" ".join(self._reading(run, ways, pick))[:60] for pick in (0, -1)]
            raise AlgebraError(
                f"`{run[:40]}` is ambiguous: it reads as `{readings[0]}` and as `{readings[1]}`",
                hint="Put spaces between the generators.",
            )
        return (
            tuple(map(self.letters.__getitem__, self._reading(run, ways, 0))) if ways[0] else None
        )

    def _ends(self, run: str, start: int, ways: bytearray) -> list[int]:
        """Where a name that begins at `start` can end, with the rest still readable."""
        ends = (start + length for length in self.lengths if start + length <= len(run))
        return [end for end in ends if ways[end] and run[start:end] in self.letters]

    def _reading(self, run: str, ways: bytearray, pick: int) -> list[str]:
        start, pieces = 0, []
        while start < len(run):
            end = self._ends(run, start, ways)[pick]
            pieces.append(run[start:end])
            start = end
        return pieces


@lru_cache(maxsize=32)
def spellings(names: tuple[str, ...], inverses: bool) -> Spellings:
    return Spellings(names, inverses)
