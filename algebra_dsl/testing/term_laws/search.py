"""Test any law on any interpretation, through its own evaluator."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.laws import rounding
from algebra_dsl.laws.interpretation import Interpretation, Latents, draw_from, law_sizes
from algebra_dsl.testing.results import Counterexample, LawResult, verdict_of
from algebra_dsl.testing.shrinking import Choices, shrink
from algebra_dsl.testing.value_shrinking import Values, shrink_values
from algebra_dsl.theory import Apply, Combination, Generator, Law, Term
from algebra_dsl.theory.printing import format_term
from algebra_dsl.theory.terms import subterms

_BATCH = 128
_ENTRIES_PER_BATCH = 2_000_000
_LARGEST_EXTENTS = (1, 2, 3, 3, 3, 4, 6, 9)
"""Of each batch in turn."""
_SUSPECTS = 16

Sizes = Mapping[str, int]


class LawSearch:
    """Searches batches of assignments for one that breaks `law`, and shrinks it."""

    def __init__(
        self,
        algebra: Interpretation[Any],
        law: Law,
        tolerance: float | None,
        latents: Latents | None,
    ) -> None:
        self._algebra = algebra
        self._law = law
        self._tolerance = tolerance
        self._latents = latents
        sides = (side for equation in law.equations for side in (equation.lhs, equation.rhs))
        steps = max(sum(1 for _ in subterms(side)) for side in sides)
        self._allowed = max(tolerance or 0.0, rounding.allowance(algebra.anchor.dtype, steps))
        self._floors: list[float] = []

    def run(self, count: int, rng: torch.Generator) -> LawResult:
        worst, cases = 0.0, 0
        for sizes, values in self._batches(count, rng):
            self._floors = self._find_floors(values)
            errors = self._errors(values).amax(0)
            cases += len(errors)
            if (row := self._confirmed(values, errors)) is not None:
                example = self._shrunk(sizes, _rows(values, [row]), float(errors[row]))
                return self._result(float(errors[row]), cases, example)
            worst = max(worst, float(errors.max()))
        return self._result(worst, cases, None)

    def _result(self, error: float, cases: int, example: Counterexample | None) -> LawResult:
        verdict = verdict_of(error, example is not None, self._tolerance)
        return LawResult(
            self._law.name, verdict, error, cases, tolerance=self._tolerance, counterexample=example
        )

    def _batches(self, count: int, rng: torch.Generator) -> Iterator[tuple[Sizes, Values]]:
        if not self._law.variables:
            yield {}, {}
            return
        names, turn = law_sizes(self._law), 0
        while count > 0:
            largest = _LARGEST_EXTENTS[turn % len(_LARGEST_EXTENTS)]
            drawn = torch.randint(1, largest + 1, (len(names),), generator=rng).tolist()
            sizes = dict(zip(names, drawn, strict=True))
            sides = self._algebra.sides(self._law, self._sample(1, rng, sizes))
            room = _ENTRIES_PER_BATCH // sum(2 * lhs.numel() for lhs, _ in sides)
            batch = max(1, min(count, _BATCH, room))
            yield sizes, self._sample(batch, rng, sizes)
            count, turn = count - batch, turn + 1

    def _sample(self, count: int, rng: torch.Generator, sizes: Sizes) -> Values:
        if self._latents is not None:
            return _rows(draw_from(self._latents, self._law), slice(count))
        return self._algebra.sample_values(self._law, count, rng, sizes)

    def _errors(self, values: Values) -> Tensor:
        """`[equations, batch]`."""
        sides = zip(self._algebra.sides(self._law, values), self._floors, strict=True)
        errors = (rounding.relative_error(lhs, rhs, floor) for (lhs, rhs), floor in sides)
        return torch.stack(torch.broadcast_tensors(*errors))

    def _find_floors(self, values: Values) -> list[float]:
        """For each equation, the size that an error is relative to where both sides are smaller."""
        algebra, equations = self._algebra, self._law.equations
        if algebra.theory.linear and not values:
            return [max(self._size(each.lhs), self._size(each.rhs)) for each in equations]
        elements = [algebra.element(value) for value in values.values()]
        elements = elements or [algebra.generator(index) for index in _generators_in(self._law)]
        inputs = max((_typical(algebra.coordinates(each)) for each in elements), default=0.0)
        floors = []
        for sides in algebra.sides(self._law, values):
            smaller, larger = sorted(map(_typical, sides))
            # Large inputs must not make room within a tolerance, unless the law says "= 0".
            floors.append(larger if self._tolerance and smaller else max(larger, inputs))
        return floors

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

    def _confirmed(self, values: Values, errors: Tensor) -> int | None:
        """The worst assignment whose error is neither allowed nor the noise of its computation."""
        rows = errors.argsort(descending=True)[
            : min(_SUSPECTS, int((errors > self._allowed).sum()))
        ]
        if not len(rows):
            return None
        suspects = _rows(values, rows.tolist())
        failing = self._errors(suspects) > self._allowed
        for equation in failing.any(1).nonzero().flatten().tolist():

            def sides(equation: int = equation) -> tuple[Tensor, Tensor]:
                return self._algebra.sides(self._law, suspects)[equation]

            failing[equation] &= ~rounding.within_jitter(sides, rounding.distance(*sides()))
            if failing[equation].any():
                return int(rows[failing[equation]][0])
        return None

    def _shrunk(self, sizes: Sizes, values: Values, error: float) -> Counterexample:
        def failing(candidates: Values) -> Tensor:
            # A failure must not fade into rounding, nor turn into a division by zero.
            errors = self._errors(candidates).amax(0)
            if not math.isfinite(error):
                return ~errors.isfinite()
            return errors.isfinite() & (errors > max(self._allowed, error / 100))

        def first_failure(lowered: Choices) -> Values | None:
            smaller = {name: size + 1 for name, size in zip(sizes, lowered, strict=True)}
            if smaller == sizes:
                return values
            batch = self._sample(_SUSPECTS, torch.Generator().manual_seed(0), smaller)
            rows = failing(batch).nonzero().flatten().tolist()
            return _rows(batch, rows[:1]) if rows else None

        start = [size - 1 for size in sizes.values()]
        small = first_failure(shrink(start, lambda lowered: first_failure(lowered) is not None))
        return self._counterexample(shrink_values(small or values, lambda v: bool(failing(v))))

    def _counterexample(self, values: Values) -> Counterexample:
        errors = self._errors(values)[:, 0]
        place = int(errors.argmax())
        equation, theory = self._law.equations[place], self._algebra.theory
        lhs, rhs = self._algebra.sides(self._law, values)[place]
        return Counterexample(
            "the law",
            (format_term(equation.lhs, theory), format_term(equation.rhs, theory)),
            (lhs[0].cpu(), rhs[0].cpu()),
            float(errors[place]),
            assignment={name: value[0].cpu() for name, value in values.items()},
        )


def _rows(values: Values, rows: list[int] | slice) -> Values:
    return {name: value[rows] for name, value in values.items()}


def _typical(batch: Tensor) -> float:
    return float(rounding.magnitude(batch).median())


def _generators_in(law: Law) -> set[int]:
    sides = (side for equation in law.equations for side in (equation.lhs, equation.rhs))
    return {part.index for side in sides for part in subterms(side) if isinstance(part, Generator)}
