"""Reading stops at the first fault, unless faults are being collected, as they are for `lint`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from algebra_dsl.errors import AlgebraError, Span

MOST_FAULTS = 100


@dataclass
class Faults:
    errors: list[AlgebraError] = field(default_factory=list)
    of_syntax: list[AlgebraError] = field(default_factory=list)
    skipped: list[Span] = field(default_factory=list)
    """The text that could not be parsed, and was read as blank."""


_collected: ContextVar[Faults | None] = ContextVar("faults", default=None)


@contextmanager
def collecting_faults() -> Iterator[Faults]:
    token = _collected.set(faults := Faults())
    try:
        yield faults
    finally:
        _collected.reset(token)


def collected_faults() -> Faults | None:
    return _collected.get()


@contextmanager
def recoverable(is_users: bool = True) -> Iterator[None]:
    """Marks a part that reading can do without. A fault in the prelude is that of its caller."""
    try:
        yield
    except AlgebraError as error:
        faults = _collected.get()
        if faults is None or not is_users or len(faults.errors) >= MOST_FAULTS:
            raise
        if all((each.span, each.message) != (error.span, error.message) for each in faults.errors):
            faults.errors.append(error)
