"""Hypothesis makes the choices from which a claim builds a case, and shrinks those that fail."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from hypothesis import Phase, Verbosity, configuration, control, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

Case = TypeVar("Case")
Item = TypeVar("Item")

_ORIGIN = 1_000_000_007
"""Near 0, Hypothesis would also draw the constants of whichever modules happen to be loaded."""


class Chooser:
    """Choices among options, of which the first is the simplest.

    Each choice names the option that a given case took. A search for awkward cases ignores that,
    and shrinking starts from it.
    """

    def __init__(self, draw: st.DrawFn, shrinks: bool) -> None:
        self.shrinks = shrinks
        self.made: list[int] = []
        self._draw = draw
        # Hypothesis shrinks only what it has generated. All but one value of this draw force the
        # given case; lowering it to 0 frees the other draws where they stand.
        self._is_forced = shrinks and draw(st.integers(0, 255)) > 0

    def number(self, most: int, given: int) -> int:
        if most == 0:
            return 0
        least, most = (given, given) if self._is_forced else (0, most)
        self.made.append(self._draw(st.integers(_ORIGIN + least, _ORIGIN + most)) - _ORIGIN)
        return self.made[-1]

    def one_of(self, options: Sequence[Item], given: Item) -> Item:
        return options[self.number(len(options) - 1, options.index(given))]

    def sequence(self, options: Sequence[Item], given: Sequence[Item]) -> tuple[Item, ...]:
        """No longer than `given`. Shrinking may drop any item, and simplifies the rest."""
        places = [self.number(len(options), options.index(item) + 1) for item in given]
        return tuple(options[place - 1] for place in places if place)

    def awkward(self, options: Sequence[Item]) -> Item:
        """A twist that only the search for awkward cases takes. Shrinking gets the first option."""
        return options[0] if self.shrinks else self.one_of(options, options[0])


def strategy_of(build: Callable[[Chooser], Case]) -> st.SearchStrategy[Case]:
    return st.composite(lambda draw: build(Chooser(draw, shrinks=False)))()


def examples(strategy: st.SearchStrategy[Case], count: int, seed: int) -> list[Case]:
    """Up to `count` different values, the simplest among them."""
    found: list[Case] = []

    def keep(case: Case) -> bool:
        found.append(case)
        return False

    _find(strategy, keep, count, seed)
    return found


def shrink(
    build: Callable[[Chooser], Case], fails: Callable[[Case], bool], most_calls: int
) -> Case | None:
    """The simplest failing case that Hypothesis finds from the given one; None if that passes."""
    # The record also keeps a model that is itself random from looking flaky.
    verdicts: dict[tuple[int, ...], bool] = {}
    failing: list[Case] = []

    @st.composite
    def cases(draw: st.DrawFn) -> tuple[tuple[int, ...], Case]:
        chooser = Chooser(draw, shrinks=True)
        case = build(chooser)
        return tuple(chooser.made), case

    def verdict(drawn: tuple[tuple[int, ...], Case]) -> bool:
        choices, case = drawn
        if choices not in verdicts:
            if len(verdicts) >= most_calls:
                raise _Enough
            verdicts[choices] = fails(case)
            failing.extend([case] * verdicts[choices])
        return verdicts[choices]

    with suppress(_Enough):
        found = _find(cases(), verdict, 8, 0)
        return found and found[1]
    return failing[-1] if failing else None


class _Enough(BaseException):
    """Hypothesis would take an `Exception` for a failure, and shrink that."""


def _find(strategy: Any, condition: Callable[[Any], bool], count: int, seed: int) -> Any:
    options = settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=(Phase.generate, Phase.shrink),
        verbosity=Verbosity.quiet,
    )
    # A check may itself run inside a user's `@given`, where Hypothesis refuses to start again.
    with _scratch_home(), control._current_build_context.with_value(None), suppress(NoSuchExample):
        return find(strategy, condition, settings=options, random=Random(seed))
    return None


@contextmanager
def _scratch_home() -> Iterator[None]:
    """Even without a database, Hypothesis would leave `.hypothesis/` in the working folder."""
    before = vars(configuration).get("__hypothesis_home_directory")
    with TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(before)
