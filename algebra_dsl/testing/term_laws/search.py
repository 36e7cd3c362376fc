"""Test any law on any interpretation, through its own evaluator."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.laws.judge import TOO_NOISY, VIOLATED, Judge, Sides, Trial, errors_of
from algebra_dsl.nn import precision
from algebra_dsl.testing.results import Counterexample, LawResult
from algebra_dsl.testing.shrinking import Choices, shrink
from algebra_dsl.testing.small_entries import SmallEntries
from algebra_dsl.testing.tally import Tally
from algebra_dsl.testing.term_laws.assignments import Pools, Sizes, from_pools, sampled
from algebra_dsl.testing.value_shrinking import Values, shrink_values
from algebra_dsl.theory import Apply, Combination, Generator, Law, Term
from algebra_dsl.theory.printing import format_term
from algebra_dsl.theory.terms import subterms

_RESAMPLED = 16
_ROWS_FOR_SIZES = 256


class LawSearch:
    """Tries batches of assignments on `law`, and makes one that breaks it simple.

    Variables whose sorts have `pools` take their values from those. Such values are reported as
    they are, since a simpler one might lie outside the domain of the operations.
    """

    def __init__(
        self, algebra: Interpretation[Any], law: Law, tolerance: float | None, pools: Pools
    ) -> None:
        self.judge = Judge(algebra, infinities_agree=True)
        self.small_entries = SmallEntries()
        self._algebra = algebra
        self._law = law
        self._tolerance = tolerance
        self._pools = pools
        self._floors: list[float] = []

    def run(self, count: int | None, rng: torch.Generator) -> LawResult:
        tally, example = Tally(self._law.name, self._tolerance), None
        for sizes, values in self._batches(count, rng):
            trial = self._judged(values)
            found = trial.found
            self.small_entries.add(trial.sides)
            if example is None and (found.outcomes == VIOLATED).any():
                row = trial.confirm(found.errors.argsort(descending=True, stable=True).tolist())
                if row is not None:
                    example = self._counterexample(_rows(values, [row]), trial, row)
                    if sizes is not None:
                        example = self._shrunk(sizes, _rows(values, [row]), example)
            tally.add(found.errors, found.outcomes)
        return tally.result(example)

    def _batches(
        self, count: int | None, rng: torch.Generator
    ) -> Iterator[tuple[Sizes | None, Values]]:
        """Each with its extents, if the algebra sampled it."""
        law = self._law
        if not law.variables:
            yield None, {}
        elif all(variable.sort.name in self._pools for variable in law.variables):
            yield from ((None, values) for values in from_pools(law, self._pools, count, rng))
        else:
            yield from sampled(self._algebra, law, count, rng)

    def _judged(self, values: Values) -> Trial:
        self._floors, inputs = self._find_floors(values)
        trial = self._trial(values)
        is_noisy = trial.found.outcomes.max() == TOO_NOISY
        if is_noisy and min(self._floors) < inputs:
            # Where both sides cancel to nothing but rounding, the inputs give the scale.
            self._floors = [max(floor, inputs) for floor in self._floors]
            return self._trial(values)
        return trial

    def _trial(self, values: Values) -> Trial:
        def compute(cases: list[int]) -> Sides:
            return self._sides(_rows(values, cases))

        return Trial(self.judge, compute, _count(values), self._floors, self._tolerance)

    def _sides(self, values: Values) -> Sides:
        count, sides = _count(values), self._algebra.sides(self._law, values)
        return [(u.expand(count, *u.shape[1:]), v.expand(count, *v.shape[1:])) for u, v in sides]

    def _find_floors(self, values: Values) -> tuple[list[float], float]:
        """The size of a typical side of each equation, and that of a typical input."""
        algebra, equations = self._algebra, self._law.equations
        if algebra.theory.kind == "lie" and not values:
            return [max(self._size(each.lhs), self._size(each.rhs)) for each in equations], 0.0
        count = _count(values)
        values = _rows(values, list(range(0, count, count // _ROWS_FOR_SIZES + 1)))
        given = [algebra.value_coordinates(value) for value in values.values()] or [
            algebra.coordinates(algebra.generator(index)) for index in _generators_in(self._law)
        ]
        inputs = max(map(_typical, given), default=0.0)
        sizes = [sorted(map(_typical, sides)) for sides in self._sides(values)]
        # Large inputs must not hide a fault in small results, unless the law says "= 0".
        cancels = [smaller == 0 for smaller, _ in sizes]
        floors = [
            max(larger, inputs * zero) for (_, larger), zero in zip(sizes, cancels, strict=True)
        ]
        return floors, inputs

    def _size(self, term: Term) -> float:
        """How large a term of a Lie algebra would be if nothing in it cancelled."""
        match term:
            case Generator(index):
                return _typical(self._algebra.coordinates(self._algebra.generator(index)))
            case Apply(_, arguments):
                return math.prod(map(self._size, arguments))
            case Combination(summands):
                return sum(abs(float(scale)) * self._size(part) for scale, part in summands)
        return 0.0

    def _shrunk(self, sizes: Sizes, values: Values, example: Counterexample) -> Counterexample:
        error = example.error
        # An error that is small already must stay clear of rounding.
        least = max(error / 100, min(error / 2, 1e-3), self._tolerance or 0.0)

        def failing(candidates: Values) -> Tensor:
            errors = errors_of(self._sides(candidates), self._floors, True).amax(0)
            return errors.isfinite() & (errors > least) if error < math.inf else errors.isinf()

        def first_failure(lowered: Choices) -> Values | None:
            smaller = {name: size + 1 for name, size in zip(sizes, lowered, strict=True)}
            if smaller == sizes:
                return values
            rng = torch.Generator().manual_seed(0)
            batch = self._algebra.sample_values(self._law, _RESAMPLED, rng, smaller)
            rows = failing(batch).nonzero().flatten().tolist()
            return _rows(batch, rows[:1]) if rows else None

        start = [size - 1 for size in sizes.values()]
        small = first_failure(shrink(start, lambda lowered: first_failure(lowered) is not None))
        simple = shrink_values(small or values, lambda candidate: bool(failing(candidate)))
        trial = self._trial(simple)
        return example if trial.confirm([0]) is None else self._counterexample(simple, trial, 0)

    def _counterexample(self, values: Values, trial: Trial, row: int) -> Counterexample:
        place = int(trial.found.parts[row])
        equation, theory = self._law.equations[place], self._algebra.theory
        lhs, rhs = trial.sides[place]
        return Counterexample(
            "the law",
            (format_term(equation.lhs, theory), format_term(equation.rhs, theory)),
            (lhs[row].to("cpu", copy=True), rhs[row].to("cpu", copy=True)),
            float(trial.found.errors[row]),
            assignment={name: value[0].cpu() for name, value in values.items()},
        )


def _rows(values: Values, rows: list[int]) -> Values:
    places = torch.from_numpy(np.array(rows, dtype=np.int64))
    return {name: value[places] for name, value in values.items()}


def _count(values: Values) -> int:
    return max(map(len, values.values()), default=1)


def _typical(batch: Tensor) -> float:
    return float(precision.magnitude(batch).median())


def _generators_in(law: Law) -> set[int]:
    sides = (side for equation in law.equations for side in (equation.lhs, equation.rhs))
    return {part.index for side in sides for part in subterms(side) if isinstance(part, Generator)}
