"""Schreier-Sims: a random search finds a stabiliser chain, and Schreier's lemma proves it whole."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from math import inf, prod

import numpy as np

from algebra_dsl.budget import Work
from algebra_dsl.concrete.groups import PermutationGroup
from algebra_dsl.concrete.points import PointMaps, letter_moves, random_elements

_PATIENCE = 8
"""Random elements in a row that add nothing, before the search leaves the rest to the proof."""
_STORED_IMAGES = 100_000
"""A level with no more images than this keeps one permutation for each point of its orbit."""
_CHUNK = 500_000


class Level:
    """The orbit of a point, with a shallow tree that leads each of its points back to it.

    Unlike a `SchreierTree`, it keeps the points' numbers. Its order fixes the elements' numbers.
    """

    orbit: np.ndarray
    places: np.ndarray
    _steps: np.ndarray
    _labels: np.ndarray
    _layers: list[np.ndarray]

    def __init__(self, point: int, generators: list[np.ndarray]) -> None:
        self.point, self.generators = point, generators
        shortcuts = list(generators)
        self._grow_tree(shortcuts)
        # A shortcut to the farthest point about halves the depth.
        while (
            len(self._layers) > 2 * len(self.orbit).bit_length() > len(shortcuts) - len(generators)
        ):
            shortcuts.append(self.home(self.orbit[-1]))
            self._grow_tree(shortcuts)
        if len(self.orbit) * len(self._labels) <= _STORED_IMAGES:
            forward = self.transversal(self._steps[0])
            self._steps = np.argsort(forward, axis=1).astype(forward.dtype)
            self._labels, self._layers = self.places, [self.orbit[:1], self.orbit[1:]]

    def _grow_tree(self, generators: list[np.ndarray]) -> None:
        steps = letter_moves(np.array(generators))
        self._steps, self._labels = steps, np.zeros(steps.shape[1], dtype=np.intp)
        self.places = np.full(steps.shape[1], -1, dtype=np.intp)
        self.places[self.point] = 0
        self._layers = [np.array([self.point])]
        while True:
            reached = steps[:, self._layers[-1]]
            letters, sources = np.nonzero(self.places[reached] < 0)
            points, first = np.unique(reached[letters, sources], return_index=True)
            if not points.size:
                break
            self._labels[points], self.places[points] = -letters[first] % len(steps), 0
            self._layers.append(points)
        self.orbit = np.concatenate(self._layers)
        self.places[:] = 0
        self.places[self.orbit] = np.arange(len(self.orbit))

    def stripped(self, images: np.ndarray, column: int) -> np.ndarray:
        """Each row, moved on until its entry in `column` is the point, if that is in the orbit."""
        while (labels := self._labels[images[:, column]]).any():
            images = self._steps[labels[:, None], images]
        return images

    def home(self, point: int) -> np.ndarray:
        """The permutation by which the tree takes `point` back."""
        return self.stripped(self._steps[:1], point)[0]

    def transversal(self, points: np.ndarray) -> np.ndarray:
        """`[orbit, points]`: their images under the inverse of each `home`."""
        inverses = np.argsort(self._steps, axis=1).astype(self._steps.dtype)
        images = np.tile(points, (len(self.orbit), 1))
        for layer in self._layers[1:]:
            labels = self._labels[layer]
            parents = self.places[self._steps[labels, layer]]
            images[self.places[layer]] = inverses[labels[:, None], images[parents]]
        return images


class StabiliserChain:
    """`size` is always a lower bound on the order of the group, and after `prove` the order."""

    def __init__(self, group: PermutationGroup, is_ascending: bool = False) -> None:
        self.group, self._is_ascending = group, is_ascending
        self.levels: list[Level] = []
        self._columns = {point: column for column, point in enumerate(group.base.tolist())}

    @classmethod
    def ascending(cls, action: PointMaps) -> StabiliserChain:
        """The chain in which the level of a point fixes all the points before it."""
        return cls(PermutationGroup(action), is_ascending=True)

    @property
    def size(self) -> int:
        return prod(len(level.orbit) for level in self.levels)

    @property
    def base(self) -> np.ndarray:
        return self.group.letters[0][[level.point for level in self.levels]]

    @property
    def needed_bytes(self) -> int:
        """For the proof, which follows the group's base from every point of an orbit."""
        return 2 * self.group.base.nbytes * self.group.action.shape[1]

    def transversals(self) -> dict[int, dict[int, np.ndarray]]:
        """For each level's point and each image of it, a permutation that takes the image back."""
        found = {}
        for level in self.levels:
            homes = np.argsort(level.transversal(self.group.letters[0]), axis=1)
            found[level.point] = dict(zip(level.orbit.tolist(), homes, strict=True))
        return found

    def __contains__(self, element: np.ndarray) -> bool:
        return bool((self.sifted(element[None, self.group.base]) == self.group.base).all())

    def reach(self, order: int) -> Work[bool]:
        """Whether it grew to `order`. If it did not, the group is smaller but for 2^-60."""
        yield from self.search(order, patience=60)
        return self.size >= order

    def search(self, enough: float = inf, patience: float = _PATIENCE) -> Work[None]:
        idle = 0
        for element in chain(self.group.action, random_elements(self.group.action)):
            if self.size >= enough or idle > patience + self.group.rank:
                return
            idle = 0 if (yield from self.add(element)) else idle + 1

    def prove(self) -> Work[int]:
        """The order. Every Schreier generator of every level must lie in the levels below it."""
        while (missing := (yield from self._missing())) is not None:
            yield from self.add(missing)
        return self.size

    def _missing(self) -> Work[np.ndarray | None]:
        base = self.group.base
        for generator in self.group.action:
            if generator not in self:
                return generator
        for depth, level in reversed(list(enumerate(self.levels))):
            images, step = level.transversal(base), 1 + _CHUNK // len(base)
            for generator in level.generators:
                for first in range(0, len(images), step):
                    residues = self.sifted(generator[images[first : first + step]], depth)
                    yield (len(self.levels) - depth) * (10 + residues.size // 100)
                    if (failed := np.flatnonzero((residues != base).any(axis=1))).size:
                        return generator[np.argsort(level.home(level.orbit[first + failed[0]]))]
        return None

    def sifted(self, images: np.ndarray, depth: int = 0) -> np.ndarray:
        """Images of the base `[elements, base]`; those of the chain's members become the base."""
        for level in self.levels[depth:]:
            images = level.stripped(images, self._columns[level.point])
        return images

    def digits(self, images: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """For each level, its length and each element's place, from the images of `base`."""
        for column, level in enumerate(self.levels):
            yield len(level.orbit), level.places[images[:, column]]
            images = level.stripped(images, column)

    def add(self, element: np.ndarray) -> Work[bool]:
        """Whether `element` was new to the chain."""
        yield 10 * len(self.levels) + len(element) // 20
        base, depth = self.group.base, 0
        for level in self.levels:
            if self._is_ascending and (element[: level.point] != base[: level.point]).any():
                moved = int((element != base).argmax())
                self.levels.insert(depth, Level(moved, [*level.generators, element]))
                depth -= 1
                break
            element = level.stripped(element[None], level.point)[0]
            if element[level.point] != level.point:
                break
            depth += 1
        else:
            if (element[base] == base).all():
                return False
            self.levels.append(Level(int(base[element[base] != base][0]), [element]))
            depth -= 1
        for place, level in enumerate(self.levels[: depth + 1]):
            level.generators.append(element)
            if np.count_nonzero(level.places[element[level.orbit]]) < len(level.orbit) - 1 or (
                level.point not in element[level.orbit]
            ):
                self.levels[place] = Level(level.point, level.generators)
                yield 300 + len(level.orbit) * len(level.generators) // 4
        return True
