"""Orbits: new actions made from old ones, and a shortest word for each point."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from algebra_dsl.concrete.points import PointMaps, letter_moves
from algebra_dsl.concrete.points import permutation_orders as permutation_orders
from algebra_dsl.concrete.points import word_map as word_map
from algebra_dsl.theory import Letters


def disjoint_union(actions: Sequence[PointMaps]) -> PointMaps:
    starts = np.cumsum([0, *(action.shape[1] for action in actions)])
    shifted = [action + start for action, start in zip(actions, starts, strict=False)]
    return np.concatenate(shifted, axis=1)


def orbit_action(
    start: np.ndarray,
    images: Callable[[np.ndarray], np.ndarray],
    keys: Callable[[np.ndarray], np.ndarray],
    most: int,
) -> PointMaps | None:
    """The action on the orbit of the row `start`, unless it has more than `most` members.

    `images` takes rows to `[generators, rows, ...]`, and `keys` takes them to rows of integers.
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


def unpadded(words: np.ndarray) -> Iterator[Letters]:
    return (tuple(filter(None, word)) for word in words.tolist())


@dataclass(frozen=True)
class SchreierTree:
    """The orbit of point 0, numbered in the shortlex order of the first words to reach each."""

    action: PointMaps
    parents: np.ndarray
    last_letters: np.ndarray
    layer_ends: list[int]

    @classmethod
    def of(cls, action: PointMaps, letters: Sequence[int]) -> SchreierTree:
        alphabet = np.array(letters, dtype=np.int32)
        targets = letter_moves(action, invertible=min(letters, default=0) < 0)[alphabet].T
        numbers = np.full(action.shape[1], -1, dtype=np.int32)
        numbers[0] = 0
        layers, edges, ends = [np.zeros(1, dtype=int)], [np.zeros(1, dtype=int)], [0, 1]
        while layers[-1].size:
            reached = targets[layers[-1]].ravel()
            fresh = np.flatnonzero(numbers[reached] < 0)
            first = fresh[np.sort(np.unique(reached[fresh], return_index=True)[1])]
            layers.append(reached[first])
            edges.append(first + ends[-2] * len(letters))
            numbers[layers[-1]] = ends[-1] + np.arange(first.size)
            ends.append(ends[-1] + first.size)
        parents, places = np.divmod(np.concatenate(edges), max(1, len(letters)))
        last_letters = np.concatenate([[0], alphabet[places[1:]]])
        return cls(numbers[action[:, np.concatenate(layers)]], parents, last_letters, ends[1:-1])

    def word(self, point: int) -> Letters:
        letters = []
        while point:
            letters.append(int(self.last_letters[point]))
            point = self.parents[point]
        return tuple(reversed(letters))
