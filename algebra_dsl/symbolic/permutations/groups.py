"""Words in a finite group that is known through a faithful action."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from math import lcm

import numpy as np

from algebra_dsl.answers import Size
from algebra_dsl.budget import Meter
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.groups import PermutationGroup
from algebra_dsl.concrete.points import (
    PointMaps,
    follow,
    permutation_orders,
    word_map,
)
from algebra_dsl.symbolic.solvers.base import Solver, number_type
from algebra_dsl.theory import Letters

_IMAGES_IN_A_CHUNK = 1_000_000


class PermutationSolver(Solver):
    """All but normal forms, which need more than the permutations. The action must be faithful."""

    def __init__(self, group: PermutationGroup, order: int, meter: Meter) -> None:
        self.order: int = order
        self.method = f"a faithful action on {group.action.shape[1]:,} points"
        self._group, self._meter = group, meter

    def equal(self, left: Letters, right: Letters) -> bool:
        letters, base = self._group.letters, self._group.base
        return bool((word_map(letters, left, base) == word_map(letters, right, base)).all())

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        self._meter.check(len(words) * self._group.base.nbytes)
        chunks = (self._moved(self._group.base, chunk).T for chunk in self._chunks(words))
        return [key for chunk in chunks for key in self._group.keys(chunk)]

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        base, letters = self._group.base, self._group.letters
        if len(base) == letters.shape[1]:
            chunks = (self._moved(base, chunk) for chunk in self._chunks(words))
            return [order for chunk in chunks for order in permutation_orders(chunk)]
        # Where a few points determine an element, follow only their cycles.
        images = np.tile(base, (len(words), 1))
        cycles, steps = np.zeros(images.shape, dtype=np.int64), 0
        while (rows := np.flatnonzero((cycles == 0).any(axis=1))).size:
            self._meter.check()
            for column in words[rows].T:
                images[rows] = letters[column[:, None], images[rows]]
            steps += 1
            cycles[(images == base) & (cycles == 0)] = steps
        return [lcm(*row.tolist()) for row in cycles]

    def numbers(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray:
        """Each permutation's place among the group's, in lexicographic order."""
        numbers: np.ndarray = np.zeros((len(ends), len(words)), dtype=number_type(self.order))
        prefixes = follow(self._group.letters, self._group.letters[0], words, ends)
        for number, images in zip(numbers, prefixes, strict=True):
            for orbit in self._basic_orbits:
                number *= len(orbit)
                number += (images[orbit[1:]] < images[orbit[0]]).sum(axis=0, dtype=images.dtype)
        return numbers

    def faithful_action(self) -> PointMaps:
        return self._group.action

    def _moved(self, points: np.ndarray, words: np.ndarray) -> np.ndarray:
        self._meter.check()
        return next(follow(self._group.letters, points, words, [words.shape[1]]))

    def _chunks(self, words: np.ndarray) -> list[np.ndarray]:
        step = 1 + _IMAGES_IN_A_CHUNK // len(self._group.base)
        return [words[first : first + step] for first in range(0, len(words), step)]

    def _ascending_chain(self, action: PointMaps, order: int) -> StabiliserChain:
        stabilisers = StabiliserChain.ascending(action)
        while not self._meter.finish(stabilisers.reach(order)):
            self._meter.check()
        return stabilisers

    @cached_property
    def _basic_orbits(self) -> list[list[int]]:
        levels = self._ascending_chain(self._group.action, self.order).levels
        return [sorted(level.orbit.tolist()) for level in levels]
