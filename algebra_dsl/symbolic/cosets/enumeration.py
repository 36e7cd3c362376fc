"""Todd-Coxeter coset enumeration for groups."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from algebra_dsl.budget import Work
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.symbolic.cosets import scan
from algebra_dsl.symbolic.cosets.scan import FILLED, LOGGED, NEWS, SCANNED, STEPS, TOP
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.verify.equations import KnownEquations
from algebra_dsl.symbolic.verify.replay import Moves, replay
from algebra_dsl.theory import Letters

_MOST_COSETS = 2**31 - 1
_SPARE_COSETS = 256
_LOGGED_MOVES = 20_000
_MOST_NEWS = 50_000
_LONGEST_DEDUCED = 300
"""Looking along a relator from each new entry takes time quadratic in its length."""
_SLOW_STEPS = 200_000
"""So many steps are charged at Python's speed, and the rest at numba's, whichever runs. Meanwhile
other strategies get the chance to answer before numba is loaded."""
_STEPS_PER_MICROSECOND = (4, 140)
_SLICE_MICROSECONDS = 1000


def enumerate_cosets(
    presentation: Presentation, subgroup: Sequence[Letters], most_bytes: float, fillings: int = 1
) -> Work[PointMaps | None]:
    """The verified action on the cosets of `subgroup`, which is point 0. None if out of memory."""
    moves = yield from find_moves(presentation, subgroup, most_bytes, fillings)
    return None if moves is None else (yield from replay(presentation, subgroup, moves)).action


def find_moves(
    presentation: Presentation,
    subgroup: Sequence[Letters],
    most_bytes: float,
    fillings: int,
    quick_steps: float = 0,
) -> Work[Moves | None]:
    """Moves that fill the table of cosets. None if memory runs out.

    See `scan` for `fillings`; with 0, no deductions are looked for either. The steps that are
    charged at Python's speed come after the first `quick_steps`.
    """
    table = _CosetTable(KnownEquations.of(presentation, subgroup), fillings, quick_steps)
    yield 100 + table.margin // 2
    while not table.is_closed:
        most_cosets = (most_bytes - table.logged_bytes) / _coset_bytes(presentation)
        if table.is_full and not table.make_room(int(min(most_cosets, _MOST_COSETS))):
            return None
        yield table.advance()
    return table.moves


def bytes_for_cosets(presentation: Presentation, count: int) -> int:
    """The memory in which an enumeration can hold about `count` cosets."""
    return _coset_bytes(presentation) * (count + 4 * sum(map(len, presentation.relators)))


def _coset_bytes(presentation: Presentation) -> int:
    """The replay takes the most: twelve bytes an entry, and a copy of the living rows."""
    return 16 * (len(presentation.group_letters) + 2)


class _CosetTable:
    """The arrays that `scan.run` works on, which describes them."""

    def __init__(self, equations: KnownEquations, fillings: int, quick_steps: float) -> None:
        self.width, self.fillings, self.quick_steps = equations.width, fillings, quick_steps
        starts, stops, _ = equations.bounds.T
        short = np.flatnonzero(stops - starts <= _LONGEST_DEDUCED)
        short = short[short >= equations.subgroup_size]
        columns = equations.letters[starts[short]]
        by_column = np.argsort(columns, kind="stable")
        offsets = np.searchsorted(columns[by_column], np.arange(self.width + 1))
        self.words = (*equations.arrays, np.array(equations.firsts), short[by_column], offsets)
        self.margin = len(equations.letters) + len(equations.firsts) + self.width + 2
        self.rows = tuple(np.zeros(2 * size, dtype=np.int32) for size in (self.width, 1, 1, 1))
        self.news = np.empty(2 * _MOST_NEWS * (fillings != 0), dtype=np.int32)
        self.log = np.empty(2 * (_LOGGED_MOVES + self.margin), dtype=np.int32)
        self.at = np.array([1, 1, 1, 0, 0, 0, 0], dtype=np.int64)
        self.moves: Moves = []
        self.logged_bytes = 0

    @property
    def is_closed(self) -> bool:
        return bool(self.at[SCANNED] > self.at[TOP])

    @property
    def is_full(self) -> bool:
        return not self.at[NEWS] and self.at[TOP] + self.margin >= len(self.rows[1])

    def advance(self) -> int:
        """One slice of the enumeration. Returns the work done."""
        before = int(self.at[STEPS])
        speed = _STEPS_PER_MICROSECOND[not 0 <= before - self.quick_steps < _SLOW_STEPS]
        store = (*self.rows, self.news, self.log, self.at)
        scan.run(
            store, self.words, self.margin, before + speed * _SLICE_MICROSECONDS, self.fillings
        )
        self.moves[-1].append(self.log[: self.at[LOGGED]].reshape(-1, 2).copy())
        self.logged_bytes += self.moves[-1][-1].nbytes
        self.at[LOGGED] = 0
        return 1 + (int(self.at[STEPS]) - before) // speed

    def make_room(self, most_cosets: int) -> bool:
        """Drop the dead cosets, which starts a new stage of the moves, and grow."""
        table, merged, closed, _ = self.rows
        alive = merged[: self.at[TOP] + 1] == 0
        kept = np.flatnonzero(alive)
        if 1.2 * len(kept) + self.margin >= most_cosets:
            return False
        capacity = min(3 * len(kept) + self.margin + _SPARE_COSETS, most_cosets)
        numbers = np.cumsum(alive, dtype=np.int32) - 1
        rows = table.reshape(len(merged), self.width).take(kept, axis=0).ravel()
        self.rows = tuple(np.zeros(capacity * size, np.int32) for size in (self.width, 1, 1, 1))
        self.rows[0][: rows.size], self.rows[2][: kept.size] = numbers[rows], closed[kept]
        self.at[[SCANNED, FILLED]] = np.searchsorted(kept, self.at[[SCANNED, FILLED]])
        self.at[TOP] = len(kept) - 1
        self.at[STEPS] += 2 * rows.size
        self.moves.append([])
        return True
