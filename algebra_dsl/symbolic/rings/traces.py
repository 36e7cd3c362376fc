"""Show by traces that no matrices satisfy the relations of a ring.

A trace is zero on every relation times a word, and the same on all rotations of a word. If those
facts add up to `trace(1) = 0`, then the size of the matrices would be 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, islice, product
from typing import Any

from algebra_dsl.budget import Meter
from algebra_dsl.symbolic.verify.rings import Sum
from algebra_dsl.theory.arithmetic import collected
from algebra_dsl.theory.numbers import reciprocal

_MOST_TRACES = 600


def traces_disagree(rank: int, relations: Sequence[Sum], meter: Meter) -> bool:
    if not any("" in relation for relation in relations):
        return False  # Zero matrices keep them all.
    letters = list(map(chr, range(rank)))
    words = ("".join(word) for length in count() for word in product(letters, repeat=length))
    rows: dict[str, Sum] = {}
    for word in islice(words, max(1, _MOST_TRACES // len(relations)) if rank else 1):
        for relation in relations:
            row = collected((_rotated(each + word), x) for each, x in relation.items())
            while row and (lead := max(row, key=lambda each: (len(each), each))) in rows:
                meter.check()
                row = collected([*row.items(), *_scaled(rows[lead], -row[lead]).items()])
            if row and not lead:
                return True
            if row:
                rows[lead] = _scaled(row, reciprocal(row[lead]))
    return False


def _rotated(word: str) -> str:
    return min((word[at:] + word[:at] for at in range(len(word))), default="")


def _scaled(row: Sum, scale: Any) -> Sum:
    return {word: scale * coefficient for word, coefficient in row.items()}
