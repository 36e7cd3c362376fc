"""Limits on the time and memory of symbolic work."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from algebra_dsl.errors import AlgebraError

Result = TypeVar("Result")

Work = Generator[int, None, Result]
"""A computation that pauses often, and yields about how many microseconds it has just used.

The figures are counted from steps, not read from a clock, so that interleaved computations
finish in the same order on every machine.
"""


@dataclass(frozen=True)
class Budget:
    """How much a symbolic search may use before it answers "unknown".

    `seconds` (10 by default) is processor time, so a busy machine gives the same answers, only
    later. `megabytes` (1,000 by default) limits the search's tables.

    >>> higman = ad.theory("<a, b, c, d | a^b = a^2, b^c = b^2, c^d = c^2, d^a = d^2>")
    >>> ad.Engine(higman, ad.Budget(seconds=0.05, megabytes=20)).order()
    'unknown'
    """

    seconds: float = 10.0
    megabytes: float = 1000.0

    def __post_init__(self) -> None:
        for name, value in (("seconds", self.seconds), ("megabytes", self.megabytes)):
            if not isinstance(value, int | float) or not value > 0:
                raise AlgebraError(f"a budget's {name} must be a positive number, not {value!r}")


class OutOfBudget(Exception):
    """Unwinds a computation. The engine turns it into the answer `unknown`."""


class _Excused(threading.local):
    seconds = 0.0


_excused = _Excused()


def charged_seconds() -> float:
    """The processor time of this thread, without what was `uncharged`."""
    return time.thread_time() - _excused.seconds


@contextmanager
def uncharged() -> Iterator[None]:
    """For loading and compiling code, so that a first run gives the answers of any later one."""
    start = time.thread_time()
    try:
        yield
    finally:
        _excused.seconds += time.thread_time() - start


class Meter:
    """The deadline of the question in hand, and the memory that one computation may take."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.bytes = budget.megabytes * 1e6
        self.restart()

    def restart(self) -> None:
        self._deadline = charged_seconds() + self.budget.seconds

    def check(self, needed_bytes: float = 0) -> None:
        if needed_bytes > self.bytes or charged_seconds() > self._deadline:
            raise OutOfBudget

    def finish(self, work: Work[Result]) -> Result:
        """Run `work` to its end, or to the deadline."""
        while True:
            try:
                next(work)
            except StopIteration as end:
                result: Result = end.value
                return result
            self.check()
