"""One shortest word for each element, in order of length."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from algebra_dsl.budget import Meter

_BYTES_FOR_AN_ELEMENT = 300


def spheres(
    keys: Callable[[np.ndarray], Sequence[Hashable]], letters: Sequence[int], meter: Meter
) -> Iterator[np.ndarray]:
    """For r = 0, 1, ..., the shortlex-least words [elements, r] of the elements of length r."""
    words = np.zeros((1, 0), dtype=np.int64)
    seen: set[Hashable] = set()
    while True:
        fresh = []
        for row, key in enumerate(keys(words)):
            if key not in seen:
                seen.add(key)
                fresh.append(row)
        if not fresh:
            return
        yield (words := words[fresh])
        meter.check((len(seen) + len(words) * len(letters)) * _BYTES_FOR_AN_ELEMENT)
        words = extended(words, letters)


def extended(words: np.ndarray, letters: Sequence[int]) -> np.ndarray:
    """Each word followed by each letter."""
    last = np.tile(np.array(letters, dtype=np.int64), len(words))
    return np.column_stack([np.repeat(words, len(letters), axis=0), last])
