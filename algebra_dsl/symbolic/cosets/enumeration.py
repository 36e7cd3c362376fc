"""Todd-Coxeter coset enumeration for groups."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from algebra_dsl.budget import Work
from algebra_dsl.symbolic.cosets.scan import Cells, compiled_scan, scan_cosets
from algebra_dsl.symbolic.permutations.tables import PointMaps
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import period

_STEPS_BEFORE_COMPILING = 2_000_000
"""Loading numba takes a second, which only a long enumeration earns back."""
_LONGEST_LIST = 4_000_000
_MOST_COSETS = 2**31 - 1
_STEPS_PER_MICROSECOND = {False: 5, True: 60}
_SLICE_MICROSECONDS = 1000


def enumerate_cosets(
    presentation: Presentation, subgroup: Sequence[Letters], most_bytes: float
) -> Work[PointMaps | None]:
    """The action on the cosets of `subgroup`, which is point 0. None if memory runs out."""
    table = _CosetTable(presentation, subgroup)
    most_cosets = min(int(most_bytes / bytes_for_cosets(presentation, 1)), _MOST_COSETS)
    while table.coset <= table.top:
        if table.is_full and not (yield from table.make_room(most_cosets)):
            return None
        table.coset, work = table.scan(table.coset, define=True)
        yield work
    columns = [presentation.columns[generator] for generator in presentation.generators]
    return np.ascontiguousarray(table.compacted()[0][1:, columns].T) - 1


def bytes_for_cosets(presentation: Presentation, count: int) -> int:
    """Four bytes an entry, and room for the copy made while the table grows."""
    return 10 * (len(presentation.group_letters) + 3) * count


class _CosetTable:
    def __init__(self, presentation: Presentation, subgroup: Sequence[Letters]) -> None:
        relators = sorted(presentation.folded_relators, key=len)
        words = [*subgroup, *relators]
        periods = [0] * len(subgroup) + [period(word) % len(word) for word in relators]
        letters = [presentation.columns[letter] for word in words for letter in word]
        starts = [0, *accumulate(map(len, words))]
        self.words: tuple[Cells, ...] = (presentation.inverse_columns, letters, starts, periods)
        self.subgroup_size = len(subgroup)
        self.width = len(presentation.group_letters)
        self.margin = len(letters) + self.width + 2
        """The most cosets that scanning one coset can define."""
        self.store: tuple[Cells, ...] = ([0] * 2 * self.width, [0, 0], [0, 0], [0, 0])
        self.coset = self.top = 1
        self.steps = 0
        self.compiled = False

    @property
    def is_full(self) -> bool:
        return self.top + self.margin > len(self.store[1])

    def scan(self, coset: int, define: bool) -> tuple[int, int]:
        """One slice of scanning. Returns the next coset and the work done."""
        if not self.compiled and self.steps > _STEPS_BEFORE_COMPILING:
            self._resize(len(self.store[1]))
        run = compiled_scan() if self.compiled else scan_cosets
        speed = _STEPS_PER_MICROSECOND[self.compiled]
        limits = (self.subgroup_size, coset, self.top, speed * _SLICE_MICROSECONDS, define)
        coset, self.top, steps = run(self.store, self.words, *limits)
        self.steps += steps
        return coset, 1 + steps // speed

    def make_room(self, most_cosets: int) -> Work[bool]:
        """Drop dead cosets and grow. At the limit, first look ahead for cosets to merge."""
        if 2 * self._living() + self.margin > most_cosets:
            ahead = self.coset
            while ahead <= self.top:
                ahead, work = self.scan(ahead, define=False)
                yield work
        living = self._living()
        if 1.2 * living + self.margin + 1 > most_cosets:
            return False
        self._resize(min(3 * living + self.margin + 256, most_cosets))
        yield living * self.width // 50
        return True

    def compacted(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the living cosets, renumbered, and their old numbers. Row 0 stays empty."""
        table, merged = (np.asarray(cells, dtype=np.int32) for cells in self.store[:2])
        alive = merged[: self.top + 1] == 0
        kept = np.flatnonzero(alive)
        numbers = np.cumsum(alive, dtype=np.int32) - 1
        rows = table.reshape(len(merged), self.width)[kept]
        for column in rows.T:
            column[:] = numbers[column]
        return rows, kept

    def _living(self) -> int:
        return self.top - int(np.count_nonzero(self.store[1]))

    def _resize(self, capacity: int) -> None:
        rows, kept = self.compacted()
        marks = np.asarray(self.store[2], dtype=np.int32)[kept]
        self.coset, self.top = int(np.searchsorted(kept, self.coset)), len(kept) - 1
        self.store = ()
        store = [np.zeros(capacity * size, dtype=np.int32) for size in (self.width, 1, 1, 1)]
        store[0][: rows.size], store[2][: marks.size] = rows.ravel(), marks
        self.compiled |= self.steps > _STEPS_BEFORE_COMPILING or store[0].size > _LONGEST_LIST
        if self.compiled:
            self.words = tuple(np.asarray(cells, dtype=np.int64) for cells in self.words)
        self.store = tuple(cells if self.compiled else cells.tolist() for cells in store)
