"""Held-out words that equal a training word, and splits that have none."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from algebra_dsl.errors import AlgebraError
from algebra_dsl.symbolic.engine import Engine


def count_leaks(engine: Engine, training: np.ndarray, validation: np.ndarray) -> int | None:
    """How many padded `validation` words equal a `training` word. None if that is undecided."""
    seen, keys = engine.element_keys(training), engine.element_keys(validation)
    if seen is None or keys is None:
        return None
    return sum(map(set(seen).__contains__, keys))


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
