"""The inner loop of coset enumeration (the strategy of Haselgrove, Leech and Trotter).

The same functions run on lists, at once, and on arrays when numba has compiled them, so they
keep to what numba accepts. Cosets count from 1, and 0 is an empty entry. `table` is flat:
coset c under column x is `table[c * width + x]`. `merged[c]` is 0 while c lives, and then a
coset equal to it. Bit r of `closed[c]` says that relator r is known to close at c.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

Cells = Any
"""A list or an array of integers."""

MARKED_RELATORS = 31


def scan_cosets(
    store: tuple[Cells, Cells, Cells, Cells],
    words: tuple[Cells, Cells, Cells, Cells],
    subgroup_size: int,
    coset: int,
    top: int,
    most_steps: int,
    define: bool,
) -> tuple[int, int, int]:
    """Scan every relator from `coset` onwards, until steps, room or cosets run out.

    The first `subgroup_size` words generate the subgroup. Without `define`, gaps stay open.
    Returns the next coset to scan, the last one defined, and the steps taken.
    """
    table, merged, closed, _ = store
    inverse, letters, starts, periods = words
    width, steps = len(inverse), 0
    last_start = len(merged) - len(letters) - width - 1 if define else len(merged)
    while coset <= top and top < last_start and steps < most_steps:
        for word in range(0 if coset == 1 else subgroup_size, len(periods)):
            if merged[coset]:
                break
            bit = 1 << word if word < MARKED_RELATORS and periods[word] and define else 0
            if closed[coset] & bit:
                continue
            start, stop = starts[word], starts[word + 1]
            top, merges = _scan(store, inverse, letters, start, stop, coset, top, define)
            steps += 4 + stop - start + merges * width * 2
            if bit and not merged[coset]:
                _mark(table, closed, width, letters, start, stop, periods[word], coset, bit)
        if define and not merged[coset]:
            for column in range(width):
                if not table[coset * width + column]:
                    top += 1
                    table[coset * width + column] = top
                    table[top * width + inverse[column]] = coset
        coset += 1
        steps += 1
    return coset, top, steps


def _scan(
    store: tuple[Cells, Cells, Cells, Cells],
    inverse: Cells,
    letters: Cells,
    start: int,
    stop: int,
    coset: int,
    top: int,
    define: bool,
) -> tuple[int, int]:
    """Make one word close at `coset`. Returns the last coset, and how many were merged."""
    table, width = store[0], len(inverse)
    front = back = coset
    while True:
        while start < stop:
            image = table[front * width + letters[start]]
            if not image:
                break
            front, start = image, start + 1
        while start < stop:
            image = table[back * width + inverse[letters[stop - 1]]]
            if not image:
                break
            back, stop = image, stop - 1
        if start == stop:
            return top, 0 if front == back else _merge(store, inverse, front, back)
        image = back
        if start + 1 < stop:
            if not define:
                return top, 0
            image = top = top + 1
        table[front * width + letters[start]] = image
        table[image * width + inverse[letters[start]]] = front


def _mark(
    table: Cells,
    closed: Cells,
    width: int,
    letters: Cells,
    start: int,
    stop: int,
    period: int,
    coset: int,
    bit: int,
) -> None:
    """A power that closes at one coset closes all round the cycle; this keeps a^n linear in n."""
    for block in range(start, stop, period):
        closed[coset] |= bit
        for place in range(block, block + period):
            coset = table[coset * width + letters[place]]


def _merge(store: tuple[Cells, Cells, Cells, Cells], inverse: Cells, one: int, other: int) -> int:
    """Identify two cosets, and all that follows from it."""
    table, merged, _, queue = store
    width, done = len(inverse), 0
    queued = _unite(merged, queue, 0, one, other)
    while done < queued:
        dead = queue[done]
        done += 1
        for column in range(width):
            image = table[dead * width + column]
            if not image:
                continue
            back = inverse[column]
            table[image * width + back] = 0
            source, target = _living(merged, dead), _living(merged, image)
            if table[source * width + column]:
                queued = _unite(merged, queue, queued, target, table[source * width + column])
            elif table[target * width + back]:
                queued = _unite(merged, queue, queued, source, table[target * width + back])
            else:
                table[source * width + column] = target
                table[target * width + back] = source
    return queued


def _unite(merged: Cells, queue: Cells, queued: int, one: int, other: int) -> int:
    one, other = _living(merged, one), _living(merged, other)
    if one == other:
        return queued
    merged[max(one, other)] = min(one, other)
    queue[queued] = max(one, other)
    return queued + 1


def _living(merged: Cells, coset: int) -> int:
    root = coset
    while merged[root]:
        root = merged[root]
    while merged[coset]:
        following = merged[coset]
        merged[coset] = root
        coset = following
    return root


@cache
def compiled_scan() -> Callable[..., tuple[int, int, int]]:
    from numba import njit
    from numba.extending import register_jitable

    for function in (_scan, _mark, _merge, _unite, _living):
        register_jitable(function)
    return njit(cache=True)(scan_cosets)
