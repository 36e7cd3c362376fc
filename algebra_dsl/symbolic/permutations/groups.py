"""Finite groups too large to list, known through a faithful action and their order."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import chain
from math import prod

import numpy as np

from algebra_dsl.answers import Size
from algebra_dsl.budget import Meter, Work
from algebra_dsl.concrete.points import (
    PointMaps,
    follow,
    letter_moves,
    permutation_orders,
    random_elements,
)
from algebra_dsl.symbolic.solvers.base import Solver, number_type

_PATIENCE = 60
"""Random elements in a row that add nothing, before a chain is given up as short of its aim."""


class StabiliserChain:
    """Random Schreier-Sims. `size` is a lower bound on the order; once equal, the chain is whole.

    The level of point p holds elements that fix all points before p, one for each image of p.
    """

    def __init__(self, action: PointMaps) -> None:
        self._action = action
        self._identity = np.arange(action.shape[1], dtype=action.dtype)
        self._strong: list[tuple[int, np.ndarray]] = []
        self.levels: dict[int, dict[int, np.ndarray]] = {}
        """For each point and each image, an element that takes the image back to the point."""

    @property
    def size(self) -> int:
        return prod(map(len, self.levels.values()))

    def reach(self, order: int) -> Work[bool]:
        """Whether the group was shown to have at least `order` elements."""
        idle = 0
        for element in chain(self._action, random_elements(self._action)):
            if self.size >= order or idle > _PATIENCE + len(self._action):
                break
            point, residue = self._sift(element)
            idle = idle + 1 if point is None else 0
            yield 10 * len(self.levels)
            if point is not None:
                yield from self._add(point, residue)
        return self.size >= order

    def __contains__(self, element: np.ndarray) -> bool:
        return self._sift(element)[0] is None

    def _sift(self, element: np.ndarray) -> tuple[int | None, np.ndarray]:
        while (moved := element != self._identity).any():
            point = int(moved.argmax())
            back = self.levels.get(point, {}).get(int(element[point]))
            if back is None:
                return point, element
            element = back[element]
        return None, element

    def _add(self, first_moved: int, element: np.ndarray) -> Work[None]:
        self._strong.append((first_moved, element))
        self.levels.setdefault(first_moved, {first_moved: self._identity})
        for point, level in self.levels.items():
            if point > first_moved:
                continue
            generators = [strong for moved, strong in self._strong if moved >= point]
            edges = [(source, element) for source in level]
            for source, generator in edges:
                if (image := generator.item(source)) not in level:
                    level[image] = np.empty_like(generator)
                    level[image][generator] = level[source]
                    edges += [(image, strong) for strong in generators]
            yield len(edges) // 4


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
        stabilisers = StabiliserChain(action)
        while not self._meter.finish(stabilisers.reach(order)):
            self._meter.check()
        return stabilisers

    @cached_property
    def _basic_orbits(self) -> list[list[int]]:
        levels = self._whole_chain(self._action, self.order).levels
        return [sorted(levels[point]) for point in sorted(levels)]
