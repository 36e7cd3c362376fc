"""Breadth-first search: the orbit of some points, vectors or elements, with a word for each."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from math import inf

import numpy as np

from algebra_dsl.budget import Work
from algebra_dsl.concrete.groups import ConcreteGroup, MatrixGroup, PermutationGroup
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.theory import Letters

_CHUNK_WORK = 20_000


class Orbit:
    """Members are numbered as they are found, so that a member's word is a shortest one."""

    def __init__(self, group: ConcreteGroup, starts: np.ndarray, letters: Sequence[int]) -> None:
        self.group, self.letters = group, letters
        self.numbers: dict[Hashable, int] = {key: k for k, key in enumerate(group.keys(starts))}
        self.parents, self.last_letters = [-1] * len(starts), [0] * len(starts)
        self.depths = [0] * len(starts)
        self.pending = [starts]
        """The members whose neighbours are still to find, in batches."""
        self._targets: list[int] = []
        rows = starts[0].size / group.letters[0, 0].size
        self._cost = len(letters) * (rows * group.cost + 1)

    def __len__(self) -> int:
        return len(self.parents)

    def grow(self, most: float, radius: float = inf) -> Work[bool]:
        """Whether it is whole before it has over `most` members, or words longer than `radius`."""
        step = 1 + int(_CHUNK_WORK / self._cost)
        while self.pending:
            first = len(self._targets) // len(self.letters)
            if len(self) > most or self.depths[first] >= radius:
                return False
            waiting = (
                np.concatenate(self.pending) if len(self.pending[0]) < step else self.pending[0]
            )
            later = [] if len(self.pending[0]) < step else self.pending[1:]
            batch = waiting[: min(step, 1 + int(min(most, 1e9)) // len(self.letters))]
            moved = [self.group.times(batch, self.group.letters[k]) for k in self.letters]
            reached = np.stack(moved, axis=1).reshape(-1, *batch.shape[1:])
            fresh = reached[self._record(reached, first)]
            self.pending = [each for each in (waiting[len(batch) :], *later, fresh) if len(each)]
            yield 30 + int(len(batch) * self._cost)
        return True

    def _record(self, reached: np.ndarray, first: int) -> list[int]:
        fresh, width = [], len(self.letters)
        for row, key in enumerate(self.group.keys(reached)):
            number = self.numbers.setdefault(key, len(self.parents))
            self._targets.append(number)
            if number == len(self.parents):
                fresh.append(row)
                self.parents.append(first + row // width)
                self.last_letters.append(self.letters[row % width])
                self.depths.append(self.depths[first + row // width] + 1)
        return fresh

    def moves(self, rank: int) -> np.ndarray:
        """`[2 rank + 1, members + 1]`, indexed by Tietze letter. The last member is the unknown.

        A letter whose inverse is not among the letters must be its own inverse, or the orbit whole.
        """
        size = len(self)
        moves = np.full((2 * rank + 1, size + 1), size, dtype=np.int32)
        moves[0] = np.arange(size + 1)
        targets = np.array(self._targets, dtype=np.int32).reshape(-1, len(self.letters)).T
        for letter, column in zip(self.letters, targets, strict=True):
            moves[letter, : len(column)] = column
            moves[-letter, column] = np.arange(len(column))
        return moves

    def word(self, member: int) -> Letters:
        letters = []
        while self.parents[member] >= 0:
            letters.append(self.last_letters[member])
            member = self.parents[member]
        return tuple(reversed(letters))


def distinct_letters(group: ConcreteGroup, rank: int | None = None) -> list[int]:
    """1, -1, 2, -2, ..., without the inverse of a generator that is its own."""
    return [
        letter
        for k in range(1, (rank or group.rank) + 1)
        for letter in (k, -k)
        if letter > 0 or (group.letters[k] != group.letters[-k]).any()
    ]


def as_permutations(group: MatrixGroup, most: float) -> Work[PermutationGroup | None]:
    """The action on the orbit of the basis vectors, which is faithful, if `most` points hold it."""
    basis = group.letters[0]
    orbit = Orbit(group, basis, range(1, group.rank + 1))
    if not (yield from orbit.grow(most)):
        return None
    return PermutationGroup(orbit.moves(group.rank)[1 : group.rank + 1, :-1], range(len(basis)))


def infinite_word(group: MatrixGroup, most: float) -> Work[Letters | None]:
    """A word of infinite order, from among the `most` shortest elements."""
    ball = Orbit(group, group.letters[:1], distinct_letters(group))
    seen = 0
    while group.modulus is None and seen < most:
        yield from ball.grow(2 * seen + 8)
        if seen == len(ball):
            break
        for member, element in enumerate(group.from_keys(list(ball.numbers)[seen:]), seen):
            yield group.product_cost
            if group.never_returns(element):
                return ball.word(member)
        seen = len(ball)
    return None


def orbit_action(
    start: np.ndarray,
    images: Callable[[np.ndarray], np.ndarray],
    keys: Callable[[np.ndarray], np.ndarray],
    most: int,
) -> PointMaps | None:
    """The action on the orbit of the row `start`, unless it has more than `most` members.

    `images` takes rows to `[generators, rows, ...]`, and `keys` takes them to rows of integers.
    Unlike `Orbit`, it numbers each layer generator by generator: the order of `regular`'s columns.
    """
    numbers: dict[bytes, int] = {}

    def number(rows: np.ndarray) -> np.ndarray:
        integers = np.ascontiguousarray(keys(rows))
        packed = integers.view((np.void, integers[0].nbytes)).ravel().tolist()
        return np.array([numbers.setdefault(key, len(numbers)) for key in packed], dtype=np.int32)

    layer, targets = start[None], []
    number(layer)
    while len(layer):
        known = len(numbers)
        reached = images(layer).reshape(-1, len(start))
        found = number(reached)
        if len(numbers) > most:
            return None
        targets.append(found.reshape(-1, len(layer)))
        distinct, first = np.unique(found, return_index=True)
        layer = reached[first[distinct >= known]]
    return np.concatenate(targets, axis=1)


def regular_action(action: PointMaps, most: int, is_order: bool = False) -> PointMaps | None:
    """The action on itself of the group that `action` generates, unless it is larger than `most`.

    An element is known by where it takes the points. If `most` is the order, a few points may do.
    """
    degree = action.shape[1]
    images = action.astype(np.min_scalar_type(degree))
    points = np.random.default_rng(0).permutation(degree).astype(images.dtype)
    followed = 8 if is_order else degree
    while True:
        regular = orbit_action(points[:followed], lambda rows: images[:, rows], np.asarray, most)
        if regular is None or regular.shape[1] == most or followed >= degree:
            return regular
        followed *= 2
