"""Orbits: new actions made from old ones, and a shortest word for each point."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from algebra_dsl.concrete.points import PointMaps, letter_moves
from algebra_dsl.theory import Letters


def disjoint_union(actions: Sequence[PointMaps]) -> PointMaps:
    starts = np.cumsum([0, *(action.shape[1] for action in actions)])
    shifted = [action + start for action, start in zip(actions, starts, strict=False)]
    return np.concatenate(shifted, axis=1)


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
