"""Breadth-first search of a Cayley graph, for shortest words and their lengths."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from math import inf

import numpy as np

from algebra_dsl.budget import Meter, OutOfBudget
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.groups import PermutationGroup
from algebra_dsl.concrete.points import follow
from algebra_dsl.symbolic.engine import Engine
from algebra_dsl.symbolic.graphs import ball_words, required_keys, too_large
from algebra_dsl.symbolic.spheres import spheres

_CHUNK = 500_000
"""Products that are formed at once."""


class Spheres(ABC):
    """The elements at each distance from the identity, found one distance at a time."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self.words: list[np.ndarray] = []
        """For each distance r, its elements' shortlex-least words `[elements, r]`."""

    @abstractmethod
    def grow(self) -> bool:
        """Add the next sphere, unless it is empty. May raise OutOfBudget."""

    @abstractmethod
    def reach(self, words: np.ndarray, radius: int) -> np.ndarray:
        """For each word, whether some element at distance `radius` takes it to the last sphere."""

    def distances(self, words: np.ndarray, is_group: bool) -> np.ndarray:
        """In a group, the search runs from both ends: whichever is cheaper takes the next step."""
        distances = np.count_nonzero(words, axis=1)
        pending, radius = np.arange(len(words)), 0
        self.grow()
        while True:
            distance = len(self.words) - 1 + radius
            pending = pending[distances[pending] > distance]
            reached = self.reach(words[pending], radius)
            distances[pending[reached]] = distance
            pending = pending[distances[pending] > distance + 1]
            if not pending.size:
                return distances
            from_words = is_group and radius + 1 < len(self.words)
            if from_words and len(pending) * len(self.words[radius + 1]) < 4 * len(self.words[-1]):
                radius += 1
            else:
                self.grow()


def spheres_of(engine: Engine) -> Spheres:
    """As arrays of points for a finite group; else through the engine's keys for words."""
    required_keys(engine, np.zeros((0, 0), dtype=np.int64))
    order = engine.order() if engine.theory.kind == "group" else None
    action = engine.faithful_action() if isinstance(order, int) and order > 1 else None
    meter = Meter(engine.budget)
    if action is None or not isinstance(order, int):
        return _WordSpheres(engine, meter)
    group = PermutationGroup(action)
    base = group.base
    if order.bit_length() < 64 + len(base):
        chain = StabiliserChain(group)
        meter.finish(chain.search(order, patience=inf))
        base = chain.base
    return _PointSpheres(group, base, engine.presentation.letters, meter)


def shortest_words(engine: Engine, radius: int) -> list[np.ndarray]:
    """As `ball_words`, in narrow integers, and for millions of elements of a permutation group."""
    if engine.theory.given_by is None or radius < 0:
        return ball_words(engine, radius)
    try:
        ball = spheres_of(engine)
        while len(ball.words) <= radius and ball.grow():
            pass
    except OutOfBudget:
        raise too_large(engine) from None
    return ball.words


class _WordSpheres(Spheres):
    def __init__(self, engine: Engine, meter: Meter) -> None:
        super().__init__(meter)
        self._engine, self._last = engine, set[Hashable]()
        self._layers = spheres(self._keys, engine.presentation.letters, meter)

    def grow(self) -> bool:
        if layer := next(self._layers, None):
            self.words.append(layer[0])
            self._last = set()
        return layer is not None

    def reach(self, words: np.ndarray, radius: int) -> np.ndarray:
        self._last = self._last or set(self._keys(self.words[-1]))
        steps = self.words[radius]
        products = np.hstack([np.tile(steps, (len(words), 1)), words.repeat(len(steps), axis=0)])
        found = np.array([key in self._last for key in self._keys(products)], dtype=bool)
        return np.asarray(found.reshape(len(words), len(steps)).any(axis=1))

    def _keys(self, words: np.ndarray) -> list[Hashable]:
        self._meter.check(words.nbytes)
        return list(required_keys(self._engine, words))


class _PointSpheres(Spheres):
    """An element is the images of a base, and a sphere keeps those as sorted codes.

    `Orbit` has a dictionary entry for each element, which is too much for millions of them.
    """

    def __init__(
        self, group: PermutationGroup, base: np.ndarray, letters: tuple[int, ...], meter: Meter
    ) -> None:
        super().__init__(meter)
        self._group, self._base = group, base
        # Of letters that move alike, only the first can stand in a shortlex-least word.
        alike = dict(
            zip(group.keys(group.letters[list(letters[::-1])]), letters[::-1], strict=True)
        )
        letters = tuple(letter for letter in letters if letter in alike.values())
        self._letters = np.array(letters, dtype=np.min_scalar_type(-group.rank - 1))
        self._images: list[np.ndarray] = []
        self._codes: list[np.ndarray] = []

    def grow(self) -> bool:
        if not self.words:
            return self._add(np.zeros((1, 0), dtype=self._letters.dtype), self._base[None])
        last, moves = self._images[-1], self._group.letters[self._letters]
        step = 1 + _CHUNK // len(moves)
        edges, images = [], []
        for first in range(0, len(last), step):
            reached = np.stack([move.take(last[first : first + step]) for move in moves], axis=1)
            reached = reached.reshape(-1, len(self._base))
            codes, rows = _first_of_each(self._coded(reached))
            # In a group, an edge leads at most one sphere inwards.
            for sphere in self._codes:
                new = ~_holds(sphere, codes)
                codes, rows = codes[new], rows[new]
            edges.append(first * len(moves) + (rows := np.sort(rows)))
            images.append(reached[rows])
            kept = sum(each.nbytes for each in (*self.words, *self._images, *self._codes))
            self._meter.check(kept + sum(map(len, edges)) * (40 + 5 * self._base.nbytes))
        found = np.concatenate(images)
        rows = np.sort(_first_of_each(self._coded(found))[1])
        parents, places = np.divmod(np.concatenate(edges)[rows], len(moves))
        words = np.column_stack([self.words[-1][parents], self._letters[places]])
        return bool(len(words)) and self._add(words, found[rows])

    def reach(self, words: np.ndarray, radius: int) -> np.ndarray:
        steps, points = self._images[radius], self._group.letters[0]
        found = np.zeros(len(words), dtype=bool)
        size = 1 + _CHUNK // (len(steps) + len(points))
        for first in range(0, len(words), size):
            self._meter.check()
            chunk = words[first : first + size]
            moved = points if radius else self._base
            maps = next(follow(self._group.letters, moved, chunk, [words.shape[1]])).T
            reached = maps[:, steps] if radius else maps
            codes = self._coded(reached.reshape(-1, len(self._base)))
            found[first : first + size] = (
                _holds(self._codes[-1], codes).reshape(len(chunk), -1).any(1)
            )
        return found

    def _add(self, words: np.ndarray, images: np.ndarray) -> bool:
        self.words.append(words)
        self._images.append(images)
        self._codes = [*self._codes[-1:], np.sort(self._coded(images))]
        return True

    def _coded(self, images: np.ndarray) -> np.ndarray:
        """One integer for each row where that fits, since integers sort fastest; else its bytes."""
        degree = self._group.letters.shape[1]
        if degree ** len(self._base) >= 2**64:
            return np.ascontiguousarray(images).view(f"S{self._base.nbytes}").ravel()
        codes = np.zeros(len(images), dtype=np.uint64)
        for column in images.T:
            codes *= np.uint64(degree)
            codes += column
        return codes


def _first_of_each(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(codes, return_index=True)`. Sorting codes with their rows attached is faster."""
    shift = len(codes).bit_length()
    if codes.dtype != np.uint64 or int(codes.max(initial=0)).bit_length() + shift > 63:
        return np.unique(codes, return_index=True)
    tagged = np.sort(codes.view(np.int64) << shift | np.arange(len(codes)))
    tagged = tagged[np.diff(tagged >> shift, prepend=-1) != 0]
    return (tagged >> shift).view(np.uint64), tagged & (1 << shift) - 1


def _holds(sorted_codes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return sorted_codes.take(np.searchsorted(sorted_codes, codes), mode="clip") == codes
