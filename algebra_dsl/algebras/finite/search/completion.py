"""Fill in integer tables so that equations hold: deduction, elimination, and backtracking.

The tables lie in one flat array of cells. A cell that is still open holds the number `size`, and
each table has an extra row for that number, so an unknown argument gives an unknown result.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.theory import HornLaw, Theory

Tables = dict[str, np.ndarray]
Step = tuple[str, tuple[int, ...]]

_WORK_OF_A_CALL = 3_000
"""What NumPy takes to start, counted in entries."""
_MOST_TRIED_AT_ONCE = 2**19
_IF_EQUAL = "if equal"
"""A step that is no table: its third argument if the first two are equal, or else its fourth."""


class FlatEquation(NamedTuple):
    """An equation as a list of values: first the variables, then one for each step."""

    variables: int
    steps: Sequence[Step]
    """A table, and the places of its arguments in that list."""
    sides: tuple[int, int]


class _Recorder(Interpretation[int]):
    """Evaluates terms to places in a `FlatEquation`. A generator is a table of one entry."""

    def __init__(self, theory: Theory, variables: int) -> None:
        super().__init__(theory)
        self.variables = variables
        self.steps: dict[Step, int] = {}

    def operate(self, operation: str, *arguments: int) -> int:
        return self.steps.setdefault((operation, arguments), self.variables + len(self.steps))

    def generator(self, index: int) -> int:
        return self.operate(self.theory.generators[index - 1])

    def sample(self, *_: Any) -> Any:
        raise NotImplementedError


def identities_of(theory: Theory) -> list[FlatEquation]:
    identities = []
    for law in theory.equational_laws:
        places = {variable.name: at for at, variable in enumerate(law.variables)}
        for equation in law.equations:
            recorder = _Recorder(theory, len(places))
            lhs, rhs = (recorder.evaluate(side, places) for side in (equation.lhs, equation.rhs))
            identities.append(FlatEquation(len(places), list(recorder.steps), (lhs, rhs)))
    return identities + [each for law in theory.horn_laws for each in _guarded(law, theory)]


def _guarded(law: HornLaw, theory: Theory) -> Iterator[FlatEquation]:
    """`u = v when p = q` is the equation `(u if p == q else v) = v`."""
    places = {variable.name: at for at, variable in enumerate(law.variables)}
    for clause in law.clauses:
        for each in clause.conclusions:
            recorder = _Recorder(theory, len(places))
            lhs, rhs = (recorder.evaluate(side, places) for side in (each.left, each.right))
            for premise in clause.premises:
                sides = [recorder.evaluate(side, places) for side in (premise.left, premise.right)]
                branches = {"=": (lhs, rhs), "!=": (rhs, lhs)}[premise.sign]
                lhs = recorder.operate(_IF_EQUAL, *sides, *branches)
            yield FlatEquation(len(places), list(recorder.steps), (lhs, rhs))


class Completion:
    """`work` limits all its searches together, in entries looked up: some 200 million a second."""

    is_exhausted = False
    """Whether the last search has shown that there is no solution."""

    def __init__(
        self, arities: Mapping[str, int], identities: Sequence[FlatEquation], size: int, work: float
    ) -> None:
        self.arities, self.identities, self.size, self.work = arities, identities, size, work
        self._offsets, largest = {}, np.zeros(0, np.int64)
        for name, arity in arities.items():
            self._offsets[name] = len(largest)
            largest = np.append(largest, np.indices((size + 1,) * arity).max(0, initial=-1))
        self._largest_argument, self._is_real = largest, largest < size

    def solve(
        self, known: Tables, seed: int, preferences: Tables | None = None, decisions: float = np.inf
    ) -> Tables | None:
        """None if there is no solution, or none within the work and the `decisions`.

        Args:
            known: entries to keep, and -1 elsewhere.
            preferences: for each entry a score for each value. The highest are tried first.
        """
        rng, size = np.random.default_rng(seed), self.size
        cells = self._flat({x: np.where(each < 0, size, each) for x, each in known.items()}, size)
        wishes = None if preferences is None else self._flat(preferences, 0.0, size)
        is_guided = wishes is not None or bool((cells < size).any())
        pending = [iter([cells.astype(np.int16)])]
        while pending and self.work > 0 and decisions > 0:
            if (branch := next(pending[-1], None)) is None:
                pending.pop()
                continue
            cells, decisions = branch.astype(np.int64), decisions - 1
            if (options := self._options(cells)) is None:
                continue
            places, is_allowed, support = options
            if not len(places):
                return self._tables(cells)
            uses = np.bincount(cells, minlength=size + 1)[:-1]
            scores = (support * is_guided - (uses + rng.random(size)) / len(cells)).astype(float)
            scores = np.where(is_allowed, scores if wishes is None else wishes[places], -np.inf)
            if is_guided:
                guess = cells.copy()
                guess[places] = scores.argmax(1)
                if self._deduce(guess):
                    return self._tables(guess)
                best, second = np.sort(scores)[:, :-3:-1].T
                at = int((best - second).argmax())
            else:
                at = int(np.lexsort((self._largest_argument[places], is_allowed.sum(1)))[0])
            values = np.argsort(-scores[at], kind="stable")[: is_allowed[at].sum()]
            if not is_guided:
                values = self._unlike(values, cells, places[at])
            pending.append(_branches(cells.astype(np.int16), places[at], values))
        self.is_exhausted = not pending
        return None

    def _unlike(self, values: np.ndarray, cells: np.ndarray, place: int) -> np.ndarray:
        """Elements that nothing mentions yet are interchangeable, so the first stands for all."""
        is_chosen = (cells < self.size) & (np.arange(len(cells)) != place)
        mentioned = max(cells[is_chosen].max(initial=-1), self._largest_argument[place])
        return values[
            values <= max(mentioned, self._largest_argument[is_chosen].max(initial=-1)) + 1
        ]

    def _options(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Fills the cells that are forced, and then gives the open ones, or None at a conflict.

        For each of those and each value: whether it is allowed, and how many equations it meets.
        """
        while self._deduce(cells):
            is_open = self._is_real & (cells == self.size)
            places = np.flatnonzero(is_open)
            breaks, meets = np.zeros((2, len(places), self.size), np.int64)
            for identity in self.identities if len(places) else ():
                for at, results, wanted in self._trials(identity, cells, is_open):
                    firsts = np.flatnonzero(np.diff(at, prepend=-1))
                    rows, agrees = places.searchsorted(at[firsts]), results == wanted
                    meets[rows] += np.add.reduceat(agrees, firsts, dtype=np.int32)
                    breaks[rows] += np.logical_or.reduceat(~agrees & (results < self.size), firsts)
            counts = (breaks == 0).sum(1)
            if (counts == 0).any():
                return None
            if (counts > 1).all():
                return places, breaks == 0, meets
            cells[places[counts == 1]] = breaks[counts == 1].argmin(1)
        return None

    def _deduce(self, cells: np.ndarray) -> bool:
        """Where one side is known and the other lacks only its last step. False at a conflict."""
        has_changed = True
        while has_changed:
            has_changed = False
            for identity in self.identities:
                values, places = self._evaluate(identity, cells, self._grid(identity))
                left, right = np.broadcast_arrays(*(values[side] for side in identity.sides))
                if not (differs := left != right).any():
                    continue
                known = np.minimum(left[differs], right[differs])
                if (np.maximum(left[differs], right[differs]) < self.size).any():
                    return False
                for side in (each for each in identity.sides if each >= identity.variables):
                    at = np.broadcast_to(places[side], differs.shape)[differs]
                    is_open = self._is_real[at] & (cells[at] == self.size)
                    cells[at[is_open]] = known[is_open]
                    has_changed |= bool(is_open.any())
        return True

    def _trials(
        self, identity: FlatEquation, cells: np.ndarray, is_open: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Open cells inside one side, sorted; that side at each of their values; the other side."""
        grid = self._grid(identity)
        values, places = self._evaluate(identity, cells, grid)
        shape = (self.size,) * identity.variables or (1,)
        for side, other in (identity.sides, identity.sides[::-1]):
            for inner in _steps_below(identity, side):
                is_tried = np.broadcast_to(
                    is_open[places[inner]] & (values[other] < self.size), shape
                )
                tried = np.flatnonzero(is_tried)
                self.work -= is_tried.size + _WORK_OF_A_CALL
                if not len(tried):
                    continue
                chosen = np.unravel_index(
                    tried[:: 1 + len(tried) * self.size // _MOST_TRIED_AT_ONCE], shape
                )
                at = np.broadcast_to(places[inner], shape)[chosen]
                order = at.argsort(kind="stable")
                columns = tuple(each[order, None] for each in chosen)
                supposed = {inner: np.arange(self.size)[None]}
                results, _ = self._evaluate(identity, cells, columns, supposed, side)
                wanted = np.broadcast_to(values[other], shape)[columns]
                yield at[order], np.broadcast_to(results[side], (len(at), self.size)), wanted

    def _evaluate(
        self,
        identity: FlatEquation,
        cells: np.ndarray,
        variables: Sequence[np.ndarray],
        supposed: Mapping[int, np.ndarray] | None = None,
        last: int | None = None,
    ) -> tuple[list[Any], list[Any]]:
        """Every value up to the `last`, and the cells that the steps read."""
        values: list[Any] = list(variables[: identity.variables])
        places: list[Any] = [None] * len(values)
        for name, arguments in identity.steps[: None if last is None else last + 1 - len(values)]:
            if name == _IF_EQUAL:
                one, other, equal, unequal = (values[argument] for argument in arguments)
                is_unknown = (np.maximum(one, other) == self.size) & (equal != unequal)
                values.append(
                    np.where(is_unknown, self.size, np.where(one == other, equal, unequal))
                )
                places.append(np.full(1, self._is_real.argmin()))  # A cell that is never open.
                self.work -= 4 * values[-1].size + _WORK_OF_A_CALL
                continue
            place: Any = np.full(1, self._offsets[name])
            for power, argument in enumerate(reversed(arguments)):
                place = place + values[argument] * (self.size + 1) ** power
            values.append((supposed or {}).get(len(values), cells.take(place)))
            places.append(place)
            self.work -= 2 * place.size + _WORK_OF_A_CALL
        return values, places

    def _grid(self, identity: FlatEquation) -> Sequence[np.ndarray]:
        return np.ix_(*[np.arange(self.size)] * identity.variables)

    def _flat(self, tables: Tables, fill: float, *last: int) -> np.ndarray:
        parts = []
        for name, arity in self.arities.items():
            part = np.full((*[self.size + 1] * arity, *last), fill)
            _entries(part, arity)[...] = tables.get(name, fill)
            parts.append(part.reshape(-1, *last))
        return np.concatenate(parts)

    def _tables(self, cells: np.ndarray) -> Tables:
        parts = np.split(cells, list(self._offsets.values())[1:])
        return {
            name: _entries(part.reshape((self.size + 1,) * arity), arity)
            for (name, arity), part in zip(self.arities.items(), parts, strict=True)
        }


def _entries(table: Any, arity: int) -> np.ndarray:
    """A view without the rows for unknown arguments."""
    return table[(*[slice(-1)] * arity, ...)]


def _branches(cells: np.ndarray, place: int, values: np.ndarray) -> Iterator[np.ndarray]:
    for value in values:
        cells[place] = value
        yield cells


def _steps_below(identity: FlatEquation, top: int) -> list[int]:
    below = {top}
    for place in range(top, identity.variables - 1, -1):
        below.update(identity.steps[place - identity.variables][1] if place in below else ())
    return sorted(each for each in below if identity.variables <= each < top)
