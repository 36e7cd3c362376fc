"""Source positions, and the one exception that bad input raises."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import cast

_EXCERPT_WIDTH = 120


@dataclass(frozen=True)
class Source:
    """A text, with the name that messages give it."""

    name: str
    text: str = field(repr=False)
    verbatim: bool = False
    """In a saved model of format 1, every decimal is exact and a line end never parts relations."""

    @classmethod
    def given(cls, name: str, text: object) -> Source:
        """For an argument of a public call, which may be anything."""
        if not isinstance(text, str):
            message = f"expected a text, not {type(text).__name__}"
            raise AlgebraError(message, hint="To read a file, call `ad.load(path)`.")
        return cls(name, text.removeprefix("\ufeff"))


@dataclass(frozen=True)
class Span:
    """The characters `source.text[start:end]`."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The first line of the span with carets under it, cut to a readable width."""
        text = self.source.text
        line_start = self.start - self.column + 1
        first = max(line_start, self.start - _EXCERPT_WIDTH)
        before = ("..." if first > line_start else "") + text[first : self.start]
        rest = text[self.start : self.start + _EXCERPT_WIDTH + 1].split("\n")[0].rstrip()
        if len(rest) > _EXCERPT_WIDTH:
            rest = rest[:_EXCERPT_WIDTH] + "..."
        carets = "^" * max(1, _display_width(rest[: self.end - self.start]))
        shown = (before + rest).replace("\t", " ")
        return f"  {shown}\n  {' ' * _display_width(before)}{carets}"


class AlgebraError(ValueError):
    """Bad input: the cause, where it stands, and a likely mend.

    Args:
        message: what is wrong.
        span: the place in a text, with `line` and `column`, or None.
        hint: what to do about it, or None.

    >>> print(AlgebraError("there are no examples", hint="Give at least one."))
    error: there are no examples
      Give at least one.
    """

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message, span, hint)
        self.message = message
        self.span = span
        self.hint = hint

    def __str__(self) -> str:
        return _described("error: ", self.message, self.span, self.hint)


class AlgebraWarning(UserWarning):
    """Input that has a meaning, but probably not the one that was meant.

    It has the same three arguments as `AlgebraError`.

    >>> print(AlgebraWarning("nothing moves these inputs", hint="Give others."))
    nothing moves these inputs
      Give others.
    """

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message, span, hint)
        self.message = message
        self.span = span
        self.hint = hint

    def __str__(self) -> str:
        """Python puts the name of the class before this."""
        return _described("", self.message, self.span, self.hint)

    def for_terminal(self) -> str:
        return _described("warning: ", self.message, self.span, self.hint)


@contextmanager
def pointing_at(span: Span) -> Iterator[None]:
    """Gives `span` to an error that has no place of its own."""
    try:
        yield
    except AlgebraError as error:
        raise type(error)(error.message, error.span or span, error.hint) from None


def require_count(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """The argument `name` of a public call, which must be a whole number in this range."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and least <= (count := int(cast(Integral, value))) <= (most or 2**63 - 1)):
        upper = f" to {most:,}" if most else ""
        raise AlgebraError(f"`{name}` is a whole number from {least}{upper}, not {value!r}")
    return count


def listing(names: Iterable[str], conjunction: str = "and", most: int = 12) -> str:
    """`a, b and c`, with the middle of a long list left out."""
    items = list(names)
    if len(items) > most:
        items = [*items[: most - 2], "...", items[-1]]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def suggest(name: str, known: Iterable[str]) -> str:
    """A hint for a name that is not among `known`."""
    choices = list(known)
    if not choices:
        return "There are none to choose from."
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if close:
        return f"Did you mean `{by_folded[close[0]]}`?"
    return f"Use {listing((f'`{choice}`' for choice in choices), 'or')}."


def _described(label: str, message: str, span: Span | None, hint: str | None) -> str:
    lines = [label + message]
    if span is not None:
        lines = [f"{span}: {lines[0]}", span.excerpt()]
    if hint:
        lines.extend(f"  {line}" for line in hint.splitlines())
    return "\n".join(lines)


def _display_width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(char) else 2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
    )
