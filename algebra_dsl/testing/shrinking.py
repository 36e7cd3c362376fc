"""Hand Hypothesis a failure that a batched search has found, for it to shrink."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from random import Random
from tempfile import TemporaryDirectory

from hypothesis import Phase, Verbosity, configuration, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

Choices = tuple[int, ...]


def shrink(start: Sequence[int], fails: Callable[[Choices], bool]) -> Choices:
    """The simplest choices that Hypothesis finds to fail, each from 0 to its value in `start`."""

    @st.composite
    def choices(draw: st.DrawFn) -> Choices:
        # An `@example` is never shrunk, so the failure has to be generated. All but one value
        # of the first draw force it; lowering that draw to 0 frees the others where they stand.
        forced = draw(st.integers(0, 255))
        return tuple(draw(st.integers(value if forced else 0, value)) for value in start)

    options = settings(
        max_examples=50,
        database=None,
        deadline=None,
        derandomize=False,
        phases=(Phase.generate, Phase.shrink),
        verbosity=Verbosity.quiet,
    )
    # The cache also keeps a model that is itself random from looking flaky to Hypothesis.
    verdict = cache(fails)
    if not any(start) or not verdict(tuple(start)):
        return tuple(start)
    with _scratch_home():
        try:
            return find(choices(), lambda drawn: verdict(drawn), settings=options, random=Random(0))
        except NoSuchExample:
            return tuple(start)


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
