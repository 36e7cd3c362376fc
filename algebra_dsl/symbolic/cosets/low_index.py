"""Subgroups of low index, by Sims's backtrack search through coset tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from algebra_dsl.budget import Work
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.verify.actions import check_action, check_transitive
from algebra_dsl.theory.words import period

_EMPTY = -1
_SLICE_STEPS = 5000
_STEPS_PER_MICROSECOND = 5


def search_low_index(
    presentation: Presentation, max_index: int, found: Callable[[PointMaps], None]
) -> Work[None]:
    """Calls `found` with one transitive action for each conjugacy class of subgroups."""
    table = _PartialTable(presentation, max_index)
    columns = [presentation.columns[generator] for generator in presentation.generators]
    branches: list[Iterator[int]] = [iter([0])]
    while branches:
        gap = next(branches[-1], None)
        if gap is None:
            branches.pop()
        elif gap < table.degree * table.width:
            branches.append(table.fillings(gap))
        else:
            rows = np.array(table.cells[:gap], dtype=np.int32).reshape(table.degree, table.width)
            action = rows[:, columns].T
            yield from check_action(presentation, action)
            check_transitive(action)
            found(action)
            table.steps += _SLICE_STEPS
        if table.steps >= _SLICE_STEPS:
            yield table.steps // _STEPS_PER_MICROSECOND
            table.steps = 0
    yield table.steps // _STEPS_PER_MICROSECOND


class _PartialTable:
    def __init__(self, presentation: Presentation, max_index: int) -> None:
        self.inverse = presentation.inverse_columns
        self.width = len(self.inverse)
        self.max_index = max_index
        self.cells = [_EMPTY] * (self.width + 1)
        self.degree = 1
        self.filled: list[int] = []
        self.steps = 0
        self.rotations: list[list[tuple[list[int], int, int]]] = [[] for _ in self.inverse]
        """By first column, each rotation of a relator as a stretch of the relator doubled."""
        for relator in presentation.folded_relators:
            doubled = [presentation.columns[letter] for letter in relator] * 2
            for start in range(period(relator)):
                self.rotations[doubled[start]].append((doubled, start, start + len(relator)))

    def fillings(self, gap: int) -> Iterator[int]:
        """Fills `gap` in each way that might lead to a new class, and gives the next gap."""
        point, column = divmod(gap, self.width)
        degree, mark = self.degree, len(self.filled)
        self.cells += [_EMPTY] * ((degree + 1) * self.width + 1 - len(self.cells))
        for image in range(point, min(degree + 1, self.max_index)):
            if self.cells[image * self.width + self.inverse[column]] != _EMPTY:
                continue
            self.degree = max(degree, image + 1)
            self._join(point, column, image)
            if self._deduce(mark) and not any(map(self._precedes, range(1, self.degree))):
                yield self.cells.index(_EMPTY, gap)
            while len(self.filled) > mark:
                self.cells[self.filled.pop()] = _EMPTY
            self.degree = degree

    def _join(self, point: int, column: int, image: int) -> None:
        forth, back = point * self.width + column, image * self.width + self.inverse[column]
        self.cells[forth], self.cells[back] = image, point
        self.filled += (forth, back)
        self.steps += 20

    def _deduce(self, done: int) -> bool:
        """Fill what the relators force after `filled[done:]`. False at a contradiction."""
        cells, width, inverse = self.cells, self.width, self.inverse
        while done < len(self.filled):
            point, column = divmod(self.filled[done], width)
            done += 1
            for word, first, last in self.rotations[column]:
                front, back, start, stop = point, point, first, last
                while start < stop and (image := cells[front * width + word[start]]) >= 0:
                    front, start = image, start + 1
                while (
                    start < stop and (image := cells[back * width + inverse[word[stop - 1]]]) >= 0
                ):
                    back, stop = image, stop - 1
                self.steps += 4 + start - first + last - stop
                if start == stop and front != back:
                    return False
                if start + 1 == stop:
                    self._join(front, word[start], back)
        return True

    def _precedes(self, base: int) -> bool:
        """Whether numbering the points from `base` gives a smaller table, seen elsewhere."""
        cells, width = self.cells, self.width
        points, numbers = [base], {base: 0}
        for row, point in enumerate(points):
            self.steps += 4 + 2 * width
            for column in range(width):
                image, current = cells[point * width + column], cells[row * width + column]
                if image == _EMPTY or current == _EMPTY:
                    return False
                if image not in numbers:
                    numbers[image] = len(points)
                    points.append(image)
                if numbers[image] != current:
                    return numbers[image] < current
        return False
