"""Upper bounds. A table that keeps the relations may still be too small, so its making is redone.

An enumeration writes down its moves: "define a coset here", or "use this equation there". They
are replayed on a new table, by rules that are sound whatever the moves are. If that table ends
up full, there are no more cosets than it has rows.

For a cyclic subgroup <h>, the replay also finds a multiple of the order of h. Coset c stands for
a word t(c), each entry says t(c) x = h^e t(d), and two different exponents for one entry give a
power of h that is 1. Cosets count from 1, and 0 is an empty entry.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd

import numpy as np

from algebra_dsl.budget import Work
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.symbolic.native import Cells, Loop
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.verify.actions import check_action, check_transitive
from algebra_dsl.symbolic.verify.equations import KnownEquations
from algebra_dsl.symbolic.verify.rejection import require
from algebra_dsl.theory import Letters

Moves = list[list[np.ndarray]]
"""Stages, each a list of arrays [moves, 2] of a coset and an equation, or ~x to define an image
under column x. After a stage, the cosets that were merged into others give up their numbers."""

_LIMIT = 2**59
"""Sums of a few exponents of this size still fit 64 bits."""
_MOVES_PER_MICROSECOND = 50
"""Several times the true speed, so that rival strategies mostly wait for the result."""
TOP, QUEUED, MODULUS, OVERFLOW = range(4)


@dataclass(frozen=True)
class Cosets:
    """The action on the cosets of a subgroup, which is point 0."""

    action: PointMaps
    exponents: np.ndarray
    """Like `action`: the e of t(c) x = h^e t(d)."""
    modulus: int | None
    """The order of h, with 0 for infinite. None if the exponents grew too large to tell."""


def replay(
    presentation: Presentation, subgroup: Sequence[Letters], moves: Moves, modulus: int = 1
) -> Work[Cosets]:
    """The cosets that `moves` prove.

    To learn the order of a subgroup on one word h, give a `modulus` with h^modulus = 1, such as 0.
    """
    equations = KnownEquations.of(presentation, subgroup)
    integers, width = np.int64 if modulus <= _LIMIT else object, equations.width
    counts: np.ndarray = np.array([1, 0, modulus, 0], dtype=integers)
    edges, powers = np.zeros((2, width), np.int32), np.zeros((2, width), integers)
    for stage in moves:
        rows = len(edges) + sum(int((part[:, 1] < 0).sum()) for part in stage)
        edges, powers = _grown(edges, rows), _grown(powers, rows)
        parents, queue = np.zeros(rows, np.int32), np.zeros(rows, np.int32)
        state = (edges.ravel(), powers.ravel(), parents, np.zeros(rows, integers), queue, counts)
        for part in stage:
            require(_PLAY(state, equations.arrays, part.ravel()), "an enumeration made a bad move")
            yield len(part) // (_MOVES_PER_MICROSECOND if integers is np.int64 else 1)
        living = parents == 0
        numbers = np.cumsum(living, dtype=np.int32) - 1
        _RESOLVE(state, width)
        edges, powers = numbers[edges[living]], powers[living]
        counts[TOP] = len(edges) - 1
    require(edges[1:].all(), "an enumeration left its table with a gap")
    action = np.ascontiguousarray(edges[1:, equations.generators].T) - 1
    exponents = powers[1:, equations.generators].T
    known = None if counts[MODULUS] == 1 else exponents
    kept = yield from check_action(presentation, action, subgroup, known)
    check_transitive(action)
    return Cosets(action, exponents, None if counts[OVERFLOW] else gcd(int(counts[MODULUS]), kept))


def _grown(table: np.ndarray, rows: int) -> np.ndarray:
    grown = np.zeros((rows, table.shape[1]), dtype=table.dtype)
    grown[: len(table)] = table
    return grown


def _play(state: Cells, equations: Cells, moves: Cells) -> bool:
    """False at a move that the rules do not allow."""
    edges, powers, _, _, queue, counts = state
    inverse, _, bounds, subgroup_size = equations
    width = len(inverse)
    for place in range(0, len(moves), 2):
        coset, move = moves[place] + 0, moves[place + 1] + 0
        if not (1 <= coset <= counts[TOP] and -width <= move < len(bounds) // 3):
            return False
        if move < 0:
            counts[TOP] += 1
            _link_both_ways(state, inverse, coset, ~move, counts[TOP], 0)
        elif (move < subgroup_size[0] and coset != 1) or not _apply(state, equations, coset, move):
            return False
        done = 0
        while done < counts[QUEUED]:
            dead, done = queue[done] + 0, done + 1
            for entry in range(dead * width, (dead + 1) * width):
                image = edges[entry] + 0
                if image:
                    _link(state, width, dead, entry - dead * width, image, powers[entry])
        counts[QUEUED] = 0
    return True


def _apply(state: Cells, equations: Cells, coset: int, equation: int) -> bool:
    """Use u = v at `coset`, if the table can follow all of it but one letter of u."""
    inverse, letters, bounds, subgroup_size = equations
    width = len(inverse)
    start, middle, stop = bounds[3 * equation], bounds[3 * equation + 1], bounds[3 * equation + 2]
    # Throughout, t(front) times what is left of u is h^power t(back).
    front, back, power = coset, coset, 1 if equation < subgroup_size[0] else 0
    for place in range(middle, stop):
        back, step = _image(state, width, back, letters[place])
        power = _small(state[5], power + step)
        if not back:
            return False
    while start < middle:
        image, step = _image(state, width, front, letters[start])
        if not image:
            break
        front, power, start = image, _small(state[5], power - step), start + 1
    while start + 1 < middle:
        if inverse[0] < 0:
            return False
        back, step = _image(state, width, back, inverse[letters[middle - 1]])
        power, middle = _small(state[5], power + step), middle - 1
        if not back:
            return False
    if start == middle:
        _unite(state, front, back, power)
    else:
        _link_both_ways(state, inverse, front, letters[start], back, power)
    return True


def _image(state: Cells, width: int, coset: int, column: int) -> tuple[int, int]:
    """(d, e) with t(coset) x = h^e t(d), or d = 0 if the entry is empty."""
    coset, before = _root(state, coset)
    image, after = _root(state, state[0][coset * width + column] + 0)
    return image, _small(state[5], before + state[1][coset * width + column] + after)


def _link_both_ways(
    state: Cells, inverse: Cells, coset: int, column: int, image: int, power: int
) -> None:
    _link(state, len(inverse), coset, column, image, power)
    if inverse[column] >= 0:
        _link(state, len(inverse), image, inverse[column], coset, -power)


def _link(state: Cells, width: int, coset: int, column: int, image: int, power: int) -> None:
    """Record that t(coset) x = h^power t(image)."""
    edges, powers, _, _, _, counts = state
    coset, before = _root(state, coset)
    entry = coset * width + column
    if edges[entry]:
        _unite(state, edges[entry] + 0, image, power - before - powers[entry])
    else:
        edges[entry], powers[entry] = image, _small(counts, power - before)


def _unite(state: Cells, one: int, other: int, power: int) -> None:
    """Record that t(one) = h^power t(other). The higher number dies, and its row is queued."""
    _, _, parents, offsets, queue, counts = state
    (one, before), (other, after) = _root(state, one), _root(state, other)
    power = _small(counts, power - before + after)
    if one == other:
        counts[MODULUS] = gcd(counts[MODULUS], power)
        return
    dead = max(one, other)
    parents[dead], offsets[dead] = min(one, other), power if dead == one else -power
    queue[counts[QUEUED]] = dead
    counts[QUEUED] += 1


def _root(state: Cells, coset: int) -> tuple[int, int]:
    """The living d and the e with t(coset) = h^e t(d). Halves the path on the way."""
    _, _, parents, offsets, _, counts = state
    power = 0
    while parents[coset]:
        parent = parents[coset]
        if parents[parent]:
            offsets[coset] = _small(counts, offsets[coset] + offsets[parent])
            parents[coset] = parents[parent]
        power = _small(counts, power + offsets[coset])
        coset = parents[coset]
    return coset, power


def _small(counts: Cells, power: int) -> int:
    """An exponent that outgrows the limit ends the search for the order, but not the replay."""
    if abs(power) <= _LIMIT:
        return power
    if not counts[MODULUS]:
        counts[MODULUS] = counts[OVERFLOW] = 1
    return power % counts[MODULUS]


def _resolve(state: Cells, width: int) -> None:
    """Make the entries of living cosets name living cosets."""
    for coset in range(1, state[5][TOP] + 1):
        for column in range(0 if state[2][coset] else width):
            entry = coset * width + column
            state[0][entry], state[1][entry] = _image(state, width, coset, column)


_HELPERS = (_apply, _image, _link_both_ways, _link, _unite, _root, _small)
_PLAY, _RESOLVE = Loop(_play, _HELPERS), Loop(_resolve, _HELPERS)
