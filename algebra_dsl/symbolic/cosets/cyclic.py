"""A group from the cosets of a cyclic subgroup, which are far fewer than its elements."""

from __future__ import annotations

import heapq

import numpy as np

from algebra_dsl.answers import INFINITE
from algebra_dsl.budget import Meter, Work
from algebra_dsl.symbolic.cosets.covers import Cover
from algebra_dsl.symbolic.cosets.enumeration import bytes_for_cosets, find_moves
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.verify.replay import Cosets, Moves, replay
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import period

_FIRST_ROOM = 256
_GROWTH = 4
_WARM_ROOM = 2000
"""A search that has come to tables of so many cosets runs compiled."""
_MOST_SUBGROUPS = 12
_FILLINGS = 8
"""Near Felsch's strategy, which the Mennicke groups need."""
_OTHER_FILLINGS = (0, 1)

Found = tuple[Letters, Cosets] | None
"""A word h, and the cosets of <h> with the order of h. None if memory ran out."""


def enumerate_over_cycle(
    presentation: Presentation, meter: Meter, most_bytes: float, quick_steps: int = 0
) -> Work[Found]:
    """With the subgroup and the strategy that are likeliest to succeed. See `find_moves`."""
    word = _cyclic_subgroups(presentation)[0]
    moves = yield from find_moves(presentation, [word], most_bytes, _FILLINGS, quick_steps)
    if moves is None:
        return None
    return word, (yield from _with_order(presentation, word, moves, meter))


def enumerate_over_other_cycles(
    presentation: Presentation, meter: Meter, most_bytes: float
) -> Work[Found]:
    """Subgroups and strategies take turns with ever more room. The likelier get it sooner."""
    first, *others = _cyclic_subgroups(presentation)[:_MOST_SUBGROUPS]
    attempts = [(2, first, fillings) for fillings in _OTHER_FILLINGS]
    attempts += [(1 + place, word, _FILLINGS) for place, word in enumerate(others, 1)]
    turns = [(delay * _FIRST_ROOM, delay, word, fillings) for delay, word, fillings in attempts]
    heapq.heapify(turns)
    while turns:
        turn, delay, word, fillings = heapq.heappop(turns)
        room = min(bytes_for_cosets(presentation, turn // delay), most_bytes)
        quick_steps = np.inf if turn > _WARM_ROOM else 0
        if moves := (yield from find_moves(presentation, [word], room, fillings, quick_steps)):
            return word, (yield from _with_order(presentation, word, moves, meter))
        if room < most_bytes:
            heapq.heappush(turns, (_GROWTH * turn, delay, word, fillings))
    return None


def _cyclic_subgroups(presentation: Presentation) -> list[Letters]:
    """The root of the relator with the highest power, then generators, those without one first."""
    powers = {word[: period(word)]: len(word) // period(word) for word in presentation.relators}
    orders = {abs(root[0]): power for root, power in powers.items() if len(root) == 1}
    generators = sorted(presentation.generators, key=lambda k: -orders.get(k, np.inf))
    highest = max(powers, key=powers.__getitem__)
    words = [highest if len(highest) > 1 else (abs(highest[0]),)] * (powers[highest] > 2)
    words += [(k,) for k in generators if orders.get(k, 3) > 2]
    return list(dict.fromkeys(words)) or [highest]


def _with_order(
    presentation: Presentation, word: Letters, moves: Moves, meter: Meter
) -> Work[Cosets]:
    """Where exponents outgrow 64 bits, the order comes from making <h> abelian, as it is."""
    cosets = yield from replay(presentation, [word], moves, modulus=0)
    if cosets.modulus is not None:
        return cosets
    cover = Cover(presentation, cosets.action, meter)
    yield from cover.relate()
    if (order := cover.lattice.index) == INFINITE:
        yield from cover.prove_infinite()
        return Cosets(cosets.action, cosets.exponents, 0)
    return (yield from replay(presentation, [word], moves, modulus=order))
