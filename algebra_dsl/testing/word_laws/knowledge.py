"""What the symbolic engine knows of which words differ."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache

from algebra_dsl.kernels.fixed_words import pad_words
from algebra_dsl.symbolic import Answer, Budget, Engine
from algebra_dsl.theory import Letters, Theory

_SECONDS = 1.0


@lru_cache(maxsize=8)
def engine_for(theory: Theory) -> Engine:
    """Shared between checks, so that a test suite solves each word problem once."""
    return Engine(theory, Budget(seconds=_SECONDS))


class Distinctions:
    """Which of a list of words are proved to differ."""

    def __init__(self, theory: Theory, words: Sequence[Letters]) -> None:
        self._engine = engine_for(theory)
        self._words = words
        self._keys = self._engine.element_keys(pad_words(words).numpy())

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
