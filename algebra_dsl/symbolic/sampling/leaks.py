"""Held-out words that equal a training word, and splits that have none."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from algebra_dsl.errors import AlgebraError
from algebra_dsl.symbolic.engine import Engine


def count_leaks(
    engine: Engine, training: Iterable[np.ndarray], validation: Iterable[np.ndarray]
) -> int | None:
    """How many words in the `validation` batches equal a `training` word; None if undecided."""
    seen: list[Hashable] = []
    held_out: list[Hashable] = []
    for keys, batches in ((seen, training), (held_out, validation)):
        for found in map(engine.element_keys, batches):
            if found is None:
                return None
            keys += found
    return sum(map(set(seen).__contains__, held_out))


def parts_by_group(groups: np.ndarray, shares: Sequence[float], what: str) -> np.ndarray:
    """A part for each row, with each group whole. The highest groups go to the last part.

    Part 0 has what the parts with `shares` leave. No part is empty.
    """
    _, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) <= len(shares):
        raise AlgebraError(
            f"the words have {len(sizes)} different {what}(s), too few for {len(shares) + 1} parts"
        )
    parts, end = np.zeros(len(sizes), dtype=int), len(sizes)
    for part in range(len(shares), 0, -1):
        totals = np.cumsum(sizes[part:end][::-1])
        taken = 1 + int(np.argmin(abs(totals - shares[part - 1] * len(groups))))
        parts[end - taken : end] = part
        end -= taken
    return parts[places]


def without_leaks(parts: np.ndarray, keys: Sequence[Hashable]) -> np.ndarray:
    """`parts`, with -1 for each row whose element is also in an earlier part."""
    first: dict[Hashable, int] = {}
    for part, key in zip(parts.tolist(), keys, strict=True):
        first[key] = min(part, first.get(key, part))
    return np.where(parts == [first[key] for key in keys], parts, -1)
