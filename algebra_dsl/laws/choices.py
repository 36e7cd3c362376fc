"""Hypothesis makes the choices from which a claim builds a case, and shrinks those that fail."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from random import Random
from typing import Any, TypeVar
from unittest.mock import patch

from hypothesis import Phase, Verbosity, control, find, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky, NoSuchExample
from hypothesis.internal.conjecture import providers

from algebra_dsl.errors import AlgebraError

Case = TypeVar("Case")
Item = TypeVar("Item")

_ORIGIN = 1_000_000_007
"""Near 0, Hypothesis would also draw constants that it remembers from other tests."""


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

    @st.composite
    def cases(draw: st.DrawFn) -> tuple[tuple[int, ...], Case]:
        chooser = Chooser(draw, shrinks=True)
        case = build(chooser)
        return tuple(chooser.made), case

    def verdict(drawn: tuple[tuple[int, ...], Case]) -> bool:
        choices, case = drawn
        if choices not in verdicts:
            verdicts[choices] = fails(case)
        return verdicts[choices]

    found = simplest(cases(), verdict, 4, most_calls, 0)
    return found and found[1]


def simplest(
    strategy: st.SearchStrategy[Case],
    fails: Callable[[Case], bool],
    count: int,
    most_calls: int,
    seed: int,
) -> Case | None:
    """The simplest failing value that Hypothesis finds, if one of `count` draws fails."""
    failing: list[Case] = []
    calls = iter(range(count + most_calls))

    def verdict(case: Case) -> bool:
        if next(calls, None) is None:
            raise _Enough(None)
        try:
            is_failure = fails(case)
        except AlgebraError as error:
            if failing:  # A simpler value may be one that the function does not take.
                return False
            raise _Enough(error) from error
        failing.extend([case] * is_failure)
        return is_failure

    try:
        return _find(strategy, verdict, count, seed)
    except _Enough as stop:
        if stop.args[0] is not None:
            raise stop.args[0] from stop.args[0].__cause__
    except Flaky:  # The model is random.
        pass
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
    with _undisturbed(), suppress(NoSuchExample):
        return find(strategy, condition, settings=options, random=Random(seed))
    return None


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Hypothesis as a library, and not as the runner of a test. It has no public way to say so.

    It would refuse to start inside a user's `@given`, and would parse all of their modules for
    constants, which takes seconds and leaves `.hypothesis/` in the working folder.
    """
    with (
        control._current_build_context.with_value(None),
        patch.object(providers, "_get_local_constants", providers.Constants),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Generating overly large repr")
        yield
