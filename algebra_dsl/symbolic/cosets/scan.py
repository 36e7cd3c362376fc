"""The inner loop of coset enumeration, which writes down its moves for `verify.replay`.

Cosets count from 1, and 0 is an empty entry. `table` is flat: coset c under column x is
`table[c * width + x]`. `merged[c]` is 0 while c lives, and then a coset equal to it. Bit r of
`closed[c]` says that word r is known to close at c. `news` is a stack of the entries whose
consequences have not been looked for. `at` holds the counters named below.
"""

from __future__ import annotations

from algebra_dsl.symbolic.native import Cells, Loop

TOP, SCANNED, FILLED, CREDIT, NEWS, LOGGED, STEPS = range(7)
"""The last coset; the next to scan; the first that may have a gap; how many gaps may be filled
before the next scan; the lengths of `news` and of the log; and the work done."""

_MARKED_WORDS = 31


def _run(store: Cells, words: Cells, margin: int, most_steps: int, fillings: int) -> None:
    """Go on until all cosets are scanned, or steps or room run out.

    Scanning a coset defines what it takes to close every relator there (the strategy of
    Haselgrove, Leech and Trotter). Each coset so defined earns `fillings` definitions in the
    first gaps of the table (Felsch's strategy). One round defines or logs less than `margin`.
    """
    table, merged, _, _, news, log, at = store
    width = len(words[0])
    while at[STEPS] < most_steps and at[LOGGED] + 2 * margin < len(log):
        at[STEPS] += 2
        coset, top = at[FILLED], at[TOP]
        if at[NEWS]:
            at[NEWS] -= 2
            _deduce(store, words, news[at[NEWS]] + 0, news[at[NEWS] + 1] + 0)
        elif at[SCANNED] > top or top + margin >= len(merged):
            return
        elif at[CREDIT] > 0 and coset <= top:
            column = width if merged[coset] else 0
            while column < width and table[coset * width + column]:
                column += 1
            if column < width:
                _define(store, words[0], coset, column)
                at[CREDIT] -= 1
            else:
                at[FILLED] += 1
        else:
            _scan_coset(store, words, at[SCANNED])
            at[SCANNED] += 1
            at[CREDIT] += fillings * (at[TOP] - top)


def _scan_coset(store: Cells, words: Cells, coset: int) -> None:
    table, merged, closed, _, _, _, _ = store
    inverse, letters, bounds, subgroup_size, firsts, _, _ = words
    width = len(inverse)
    for word in range(0 if coset == 1 else subgroup_size[0], len(firsts) - 1):
        if merged[coset]:
            return
        equation, period = firsts[word], firsts[word + 1] - firsts[word]
        start, stop = bounds[3 * equation], bounds[3 * equation + 1]
        is_power = subgroup_size[0] <= word < _MARKED_WORDS and period < stop - start
        bit = 1 << word if is_power else 0
        if closed[coset] & bit:
            continue
        _scan(store, words, coset, equation, True)
        if bit and not merged[coset]:
            # A power that closes at one coset closes all round the cycle: a^n is linear in n.
            turned = coset
            for block in range(start, stop, period):
                closed[turned] |= bit
                for place in range(block, block + period):
                    turned = table[turned * width + letters[place]]
    for column in range(0 if merged[coset] else width):
        if not table[coset * width + column]:
            _define(store, inverse, coset, column)


def _deduce(store: Cells, words: Cells, coset: int, column: int) -> None:
    """Scan, without defining, each rotation of a relator that passes through one entry."""
    table, merged = store[0], store[1]
    inverse, _, _, _, _, rotations, offsets = words
    for _ in range(2):
        for place in range(offsets[column], offsets[column + 1]):
            if merged[coset]:
                return
            _scan(store, words, coset, rotations[place], False)
        if merged[coset]:
            return
        coset, column = table[coset * len(inverse) + column], inverse[column]


def _scan(store: Cells, words: Cells, coset: int, equation: int, define: bool) -> None:
    """Follow a word from both ends, and close it at `coset` if one letter or none is missing."""
    table, at = store[0], store[6]
    inverse, letters, bounds = words[0], words[1], words[2]
    width, start, stop = len(inverse), bounds[3 * equation], bounds[3 * equation + 1]
    front = back = coset
    at[STEPS] += 4 + stop - start
    while True:
        while start < stop and table[front * width + letters[start]]:
            front, start = table[front * width + letters[start]], start + 1
        while start < stop and table[back * width + inverse[letters[stop - 1]]]:
            back, stop = table[back * width + inverse[letters[stop - 1]]], stop - 1
        if start + 1 >= stop:
            break
        if not define:
            at[STEPS] -= stop - start
            return
        _define(store, inverse, front, letters[start])
    # At coset 1, a word that is closed already may still bound the order of the subgroup.
    if start < stop or front != back or coset == 1:
        _log(store, coset, equation)
    if start < stop:
        _join(store, inverse, front, letters[start], back)
    elif front != back:
        _merge(store, inverse, front, back)


def _define(store: Cells, inverse: Cells, coset: int, column: int) -> None:
    store[6][TOP] += 1
    _log(store, coset, ~column)
    _join(store, inverse, coset, column, store[6][TOP])


def _log(store: Cells, coset: int, move: int) -> None:
    log, at = store[5], store[6]
    log[at[LOGGED]], log[at[LOGGED] + 1] = coset, move
    at[LOGGED] += 2


def _join(store: Cells, inverse: Cells, coset: int, column: int, image: int) -> None:
    """News that the stack has no room for is dropped: scanning finds its consequences later."""
    table, news, at = store[0], store[4], store[6]
    table[coset * len(inverse) + column] = image
    table[image * len(inverse) + inverse[column]] = coset
    at[STEPS] += 3
    if at[NEWS] < len(news):
        news[at[NEWS]], news[at[NEWS] + 1] = coset, column
        at[NEWS] += 2


def _merge(store: Cells, inverse: Cells, one: int, other: int) -> None:
    """Identify two cosets, and all that follows from it."""
    table, merged, _, queue, _, _, at = store
    width, done = len(inverse), 0
    queued = _unite(merged, queue, 0, one, other)
    while done < queued:
        dead = queue[done] + 0
        done += 1
        for column in range(width):
            image = table[dead * width + column] + 0
            if not image:
                continue
            back = inverse[column]
            table[image * width + back] = 0
            source, target = _living(merged, dead), _living(merged, image)
            if table[source * width + column]:
                queued = _unite(merged, queue, queued, target, table[source * width + column] + 0)
            elif table[target * width + back]:
                queued = _unite(merged, queue, queued, source, table[target * width + back] + 0)
            else:
                _join(store, inverse, source, column, target)
    at[STEPS] += 3 * width * queued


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


run = Loop(_run, (_scan_coset, _deduce, _scan, _define, _log, _join, _merge, _unite, _living))
