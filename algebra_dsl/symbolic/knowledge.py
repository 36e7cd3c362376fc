"""What the symbolic engine knows of which words differ."""

from __future__ import annotations

import time
import weakref
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, islice

from algebra_dsl.answers import Answer
from algebra_dsl.budget import Budget
from algebra_dsl.errors import AlgebraError
from algebra_dsl.symbolic.engine import Engine
from algebra_dsl.symbolic.graphs import ball_words
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.words import padded, unpadded

_SECONDS = 1.0
_MOST_PAIRS = 32

Pairs = list[tuple[Letters, Letters]]

_distinct: dict[int, tuple[Pairs, Pairs]] = {}


@lru_cache(maxsize=8)
def engine_for(theory: Theory) -> Engine:
    """Shared between checks, so that a test suite solves each word problem once."""
    return Engine(theory, Budget(seconds=_SECONDS))


def distinct_generators(theory: Theory) -> tuple[Pairs, Pairs]:
    """Pairs `a` and 1, then pairs `a b` and `b a`, that are proved to differ."""
    # Training asks at every step, and hashing a theory takes as long as its relations are.
    if id(theory) not in _distinct:
        _distinct[id(theory)] = _find_distinct_generators(theory)
        weakref.finalize(theory, _distinct.pop, id(theory))
    return _distinct[id(theory)]


def _find_distinct_generators(theory: Theory) -> tuple[Pairs, Pairs]:
    def proved_distinct(pairs: Pairs) -> Pairs:
        distinct = []
        for pair in pairs:
            answer = engine_for(theory).equal(*pair)
            if answer is Answer.UNKNOWN:
                break  # Each further question might use up its whole budget too.
            if answer is Answer.NO:
                distinct.append(pair)
        return distinct

    letters = range(1, len(theory.generators) + 1) if theory.reads_words else range(0)
    swaps = islice(combinations(letters, 2), _MOST_PAIRS)
    return (
        proved_distinct([((a,), ()) for a in letters[:_MOST_PAIRS] if theory.kind != "semigroup"]),
        proved_distinct([((a, b), (b, a)) for a, b in swaps]),
    )


def element_words(
    theory: Theory, alphabet: Sequence[int], most: int, longest: int | None = None
) -> list[Letters] | None:
    """A shortest word in `alphabet` for each element, unless there are more than `most`.

    The shortest come first, and any run of letters in one of them is itself in the list.
    """
    engine = engine_for(theory)
    order = engine.order()
    if not isinstance(order, int) or order > most:
        return None
    try:
        layers = ball_words(engine, longest, alphabet)
    except AlgebraError:
        return None
    return [word for layer in layers for word in unpadded(layer)]


class Distinctions:
    """Which of a list of words are proved to differ."""

    def __init__(self, theory: Theory, words: Sequence[Letters]) -> None:
        self._engine = engine_for(theory)
        self._words = words
        self._keys = self._engine.element_keys(padded(words))

    def among(self, pairs: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        """The `pairs` of places whose words differ, as far as a second's work can tell."""
        deadline = time.thread_time() + _SECONDS
        for first, second in pairs:
            if self._keys is not None:
                if self._keys[first] != self._keys[second]:
                    yield first, second
            elif time.thread_time() > deadline:
                return
            elif self._engine.equal(self._words[first], self._words[second]) is Answer.NO:
                yield first, second
