"""One shortest word for each element, in order of length."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from algebra_dsl.budget import Meter

_BYTES_FOR_AN_ELEMENT = 300


def spheres(
    keys: Callable[[np.ndarray], Sequence[Hashable]],
    letters: Sequence[int],
    meter: Meter | None = None,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For r = 0, 1, ..., the shortlex-least words [elements, r] of the elements of length r.

    Each sphere comes with its parents: the row of each word's prefix in the sphere before.
    """
    words, parents = np.zeros((1, 0), dtype=np.int64), np.zeros(1, dtype=np.int64)
    seen: set[Hashable] = set()
    while len(words):
        fresh = []
        for row, key in enumerate(keys(words)):
            if key not in seen:
                seen.add(key)
                fresh.append(row)
        if not fresh:
            return
        yield (words := words[fresh]), parents[fresh]
        if meter:
            meter.check((len(seen) + len(words) * len(letters)) * _BYTES_FOR_AN_ELEMENT)
        words = extended(words, letters)
        reduced = np.flatnonzero(words[:, -2:].sum(axis=1))
        words, parents = words[reduced], reduced // len(letters)


def extended(words: np.ndarray, letters: Sequence[int]) -> np.ndarray:
    """Each word followed by each letter."""
    last = np.tile(np.array(letters, dtype=np.int64), len(words))
    return np.column_stack([np.repeat(words, len(letters), axis=0), last])
