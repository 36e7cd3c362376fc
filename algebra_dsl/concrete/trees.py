"""A shortest word for each point of an action that is given as a table.

`Orbit` searches where there is no table yet, and must look each member up. This needs only arrays.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from algebra_dsl.concrete.points import PointMaps, letter_moves
from algebra_dsl.theory import Letters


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

    @property
    def layers(self) -> list[slice]:
        """The points whose words have 1, 2, ... letters."""
        return [slice(*ends) for ends in pairwise(self.layer_ends)]

    def images(self, moves: np.ndarray, starts: Sequence[int] | np.ndarray) -> np.ndarray:
        """`[points, starts]`: where each point's word takes `starts`, by any letters' `moves`."""
        images = np.empty((len(self.parents), len(starts)), dtype=moves.dtype)
        images[0] = starts
        for layer in self.layers:
            images[layer] = moves[self.last_letters[layer, None], images[self.parents[layer]]]
        return images

    def conjugations(self) -> np.ndarray:
        """If the points are the elements of a group: row g maps x to g^-1 x g."""
        moves = letter_moves(self.action)
        inverses = moves[: len(self.action) : -1, 0]
        return np.take_along_axis(self.action, self.images(moves, inverses).T, axis=1)
