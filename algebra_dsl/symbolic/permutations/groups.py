"""Finite groups too large to list, known through a faithful action and their order."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from algebra_dsl.answers import Size
from algebra_dsl.budget import Meter
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.points import (
    PointMaps,
    follow,
    letter_moves,
    permutation_orders,
)
from algebra_dsl.symbolic.solvers.base import Solver, number_type


class PermutationSolver(Solver):
    """All but normal forms, which need more than the permutations. `action` must be faithful."""

    def __init__(self, action: PointMaps, order: int, meter: Meter) -> None:
        self.order: int = order
        self.method = f"a faithful action on {action.shape[1]} points"
        self._action = action
        self._moves = letter_moves(action).astype(np.min_scalar_type(action.shape[1]))
        self._meter = meter

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        return [row.tobytes() for row in np.ascontiguousarray(self._images(words).T)]

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        return permutation_orders(self._images(words))

    def numbers(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray:
        """Each permutation's place among the group's, in lexicographic order."""
        numbers: np.ndarray = np.zeros((len(ends), len(words)), dtype=number_type(self.order))
        prefixes = follow(self._moves, self._moves[0], words, ends)
        for number, images in zip(numbers, prefixes, strict=True):
            for orbit in self._basic_orbits:
                number *= len(orbit)
                number += (images[orbit[1:]] < images[orbit[0]]).sum(axis=0, dtype=images.dtype)
        return numbers

    def faithful_action(self) -> PointMaps:
        return self._action

    def _images(self, words: np.ndarray) -> np.ndarray:
        return next(follow(self._moves, self._moves[0], words, [words.shape[1]]))

    def _whole_chain(self, action: PointMaps, order: int) -> StabiliserChain:
        stabilisers = StabiliserChain.ascending(action)
        while not self._meter.finish(stabilisers.reach(order)):
            self._meter.check()
        return stabilisers

    @cached_property
    def _basic_orbits(self) -> list[list[int]]:
        levels = self._whole_chain(self._action, self.order).levels
        return [sorted(level.orbit.tolist()) for level in levels]
