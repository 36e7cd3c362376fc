"""Lower bounds. An action that keeps every relation is an action of the group or monoid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import gcd, prod

import numpy as np

from algebra_dsl.budget import Work
from algebra_dsl.concrete.points import PointMaps, letter_moves, word_map
from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.verify.rejection import require
from algebra_dsl.theory import Letters
from algebra_dsl.theory.arithmetic import power_by_squaring
from algebra_dsl.theory.words import period

Path = tuple[np.ndarray, np.ndarray]
"""From each point: where a word leads, and the sum of the exponents on the way."""

_ENTRIES_PER_MICROSECOND = 500


def check_action(
    presentation: Presentation,
    action: PointMaps,
    fixing: Sequence[Letters] = (),
    exponents: np.ndarray | None = None,
) -> Work[int]:
    """Every relation holds at every point, and the words `fixing` fix point 0.

    `exponents` puts an integer on each edge, and the word in `fixing` must collect 1. Returned is
    the largest m such that all this holds for the sums modulo m; 0 if it holds for the integers.
    """
    rank, degree = action.shape
    points = np.arange(degree)
    require(rank == presentation.rank and degree, "a table has the wrong shape")
    require(((action >= 0) & (action < degree)).all(), "a table has an entry that is no point")
    if presentation.is_group:
        require((np.sort(action) == points).all(), "a generator does not permute the points")
    pairs, moves = presentation.relations, letter_moves(action, presentation.is_group)
    sums = np.zeros(moves.shape, dtype=np.int8)
    if exponents is not None:
        longest = max(map(len, [*fixing, *(lhs + rhs for lhs, rhs in pairs)]), default=0)
        fits = int(np.abs(exponents).max(initial=0)) * (longest + 1) < 2**62
        sums = letter_exponents(moves, exponents.astype(np.int64 if fits else object))
    steps = list(zip(moves, sums, strict=True))
    modulus = 0
    for word in fixing:
        ends, sums = yield from _follow(steps, word)
        require(ends[0] == 0, "a word of the subgroup moves the subgroup's own coset")
        modulus = gcd(modulus, int(sums[0]) - 1)
    for lhs, rhs in pairs:
        left, left_sums = yield from _follow(steps, lhs)
        right, right_sums = yield from _follow(steps, rhs)
        require((left == right).all(), "a relation does not hold in a table")
        modulus = gcd(modulus, int(np.gcd.reduce(left_sums - right_sums)))
        yield 10 + degree // _ENTRIES_PER_MICROSECOND
    return modulus


def check_transitive(action: PointMaps) -> None:
    """Each point but 0 is next to a smaller one, as it is however these tables are numbered."""
    points = np.arange(action.shape[1])
    reached = points == 0
    for images in action:
        reached[images[images > points]] = True
        if np.bincount(images).max() == 1:
            reached[images < points] = True
    require(reached.all(), "a table has a point that no word reaches")


def check_infinite(
    presentation: Presentation, tree: SchreierTree, exponents: np.ndarray
) -> Work[None]:
    """The sums of `exponents` round loops map a subgroup onto infinitely many integers."""
    edges = tree.last_letters[1:] - 1, tree.parents[1:]
    points = np.arange(1, tree.action.shape[1])
    spans = ((tree.action[edges] == points) & (tree.parents[1:] < points)).all()
    has_loop = spans and exponents.any() and not exponents[edges].any()
    modulus = yield from check_action(presentation, tree.action, (), exponents)
    require(has_loop and modulus == 0, "a proof that a group is infinite does not hold")


def least_order(levels: Mapping[int, Mapping[int, np.ndarray]]) -> int:
    """A group with these permutations has at least so many elements.

    `levels[p][q]` takes q to p and fixes the points before p, so that all products differ.
    """
    for point, level in levels.items():
        backs = np.array(list(level.values()))
        returns = (backs[np.arange(len(level)), list(level)] == point).all()
        require(returns and (backs[:, :point] == np.arange(point)).all(), "a stabiliser moves")
    return prod(map(len, levels.values()))


def check_faithful(elements: SchreierTree, action: PointMaps) -> None:
    """Each of the group's `elements` but the first moves a point of `action`."""
    moves = letter_moves(action)
    unmoving = np.arange(1, len(elements.parents))
    while unmoving.size:
        moved = np.flatnonzero(word_map(moves, elements.word(unmoving[0])) != moves[0])
        require(moved.size, "an action is not faithful")
        unmoving = unmoving[elements.images(moves, moved[:1])[unmoving, 0] == moved[0]]


def letter_exponents(moves: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """In the layout of `letter_moves`. Going back along an edge takes its exponent off."""
    back = -np.take_along_axis(exponents, moves[: len(exponents) : -1], axis=1)
    return np.concatenate([np.zeros((1, moves.shape[1]), exponents.dtype), exponents, back[::-1]])


def _follow(steps: Sequence[Path], word: Letters) -> Work[Path]:
    """A power is followed by squaring, which keeps a^n from costing n passes."""
    root = word[: period(word)] if word else (0,)
    base = steps[root[0]]
    for letter in root[1:]:
        base = _then(base, steps[letter])
        yield 1 + len(base[0]) // _ENTRIES_PER_MICROSECOND
    return power_by_squaring(base, len(word) // len(root), steps[0], _then)


def _then(first: Path, second: Path) -> Path:
    ends, sums = first
    return second[0].take(ends), sums + second[1].take(ends)
