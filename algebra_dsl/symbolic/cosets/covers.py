"""Abelianised subgroups of finite index. They prove words different and groups infinite."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from math import lcm

import numpy as np

from algebra_dsl.answers import INFINITE, Size
from algebra_dsl.budget import Meter, Work
from algebra_dsl.concrete.points import PointMaps, letter_moves, permutation_orders, word_map
from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.solvers.lattice import IntegerLattice, Vector
from algebra_dsl.symbolic.verify.actions import check_action, check_infinite
from algebra_dsl.theory import Letters


class Cover:
    """The stabiliser of a point in a transitive action, made abelian (Reidemeister-Schreier).

    Its generators are the edges of the action's graph outside a spanning tree. On one point,
    it is the abelianisation. Nothing may be asked of it before `relate` has finished.
    """

    def __init__(self, presentation: Presentation, action: PointMaps, meter: Meter) -> None:
        tree = SchreierTree.of(action, presentation.generators)
        self.degree = action.shape[1]
        self._presentation, self._tree = replace(presentation, is_group=True), tree
        self._moves = letter_moves(tree.action)
        self._images = self._moves.tolist()
        in_tree = set(zip(tree.parents.tolist(), tree.last_letters.tolist(), strict=True))
        edges = (
            (point, generator)
            for point in reversed(range(self.degree))
            for generator in presentation.generators
            if (point, generator) not in in_tree
        )
        self._columns = {edge: column for column, edge in enumerate(edges)}
        self.lattice = IntegerLattice(len(self._columns), meter)

    def relate(self) -> Work[None]:
        if self.degree > 1:
            yield from check_action(self._presentation, self._tree.action)
        for relator in sorted(self._presentation.relators, key=len):
            for point in range(self.degree):
                before = self.lattice.steps
                self.lattice.add(self._path(point, relator)[1])
                yield 5 + (len(relator) + self.lattice.steps - before) // 3

    def prove_infinite(self) -> Work[None]:
        """For a lattice of infinite index: has a map onto infinitely many integers checked."""
        weights = self.lattice.functional()
        exponents = np.zeros(self._tree.action.shape, dtype=object)
        for (point, generator), column in self._columns.items():
            exponents[generator - 1, point] = weights.get(column, 0)
        yield from check_infinite(self._presentation, self._tree, exponents)

    def separates(self, word: Letters) -> bool:
        """Whether `word` is seen not to be 1."""
        moved = (word_map(self._moves, word) != self._moves[0]).any()
        return bool(moved or self.lattice.remainder(self._path(0, word)[1]))

    def order_divisor(self, word: Letters) -> Size:
        """A divisor of the order of `word`, or infinite if that is its order."""
        loop: Counter[int] = Counter()
        point = turns = 0
        while point or not turns:
            point, path = self._path(point, word)
            loop.update(path)
            turns += 1
        rest = self.lattice.order_of({column: count for column, count in loop.items() if count})
        if rest == INFINITE:
            return INFINITE
        return lcm(turns * rest, *permutation_orders(word_map(self._moves, word)[:, None]))

    def _path(self, point: int, word: Letters) -> tuple[int, Vector]:
        """Where `word` leads from `point`, and how often it crosses each edge."""
        crossings: Vector = {}
        for letter in word:
            image = self._images[letter][point]
            column = self._columns.get((point, letter) if letter > 0 else (image, -letter))
            if column is not None:
                crossings[column] = crossings.get(column, 0) + (1 if letter > 0 else -1)
            point = image
        return point, {column: count for column, count in crossings.items() if count}


def abelianisation(presentation: Presentation, meter: Meter) -> Work[Cover]:
    cover = Cover(presentation, np.zeros((presentation.rank, 1), dtype=np.int32), meter)
    yield from cover.relate()
    return cover
