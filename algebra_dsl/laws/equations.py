"""`EquationClaim`: the operations of an interpretation keep one law of its theory."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.laws.assignments import (
    Sizes,
    Values,
    distinct_rows,
    extreme_rows,
    has_every_assignment,
    pool_rows,
    sampled,
    with_reals,
)
from algebra_dsl.laws.claim import Batch, Claim, Description, Progress, Role, Scales, Sides
from algebra_dsl.laws.interpretation import Interpretation, Latents, draw_from, law_sizes
from algebra_dsl.laws.simple_values import simplified
from algebra_dsl.laws.tuples import joined_rows, named_parts
from algebra_dsl.nn.precision import magnitude
from algebra_dsl.theory import Apply, Combination, Generator, Law, Power, Product, Term
from algebra_dsl.theory.printing import format_term

if TYPE_CHECKING:
    from algebra_dsl.laws.choices import Chooser

_TRAINING_SAMPLES = 64
_ROWS_FOR_SCALES = 256
_LARGEST_AWKWARD_EXTENT = 2


@dataclass(frozen=True)
class Assignments:
    """A value for each variable in each row. A law without variables has one row."""

    values: Values
    rows: Values | None = None
    """Where each value stands in its pool, if it was taken from one."""
    sizes: Sizes | None = None
    """The extents that they were sampled with, as long as those may still be shrunk."""

    def __len__(self) -> int:
        return max(map(len, self.values.values()), default=1)

    def take(self, rows: Sequence[int]) -> Assignments:
        places = torch.from_numpy(np.array(rows, dtype=np.int64))
        values = {name: each[places] for name, each in self.values.items()}
        kept = self.rows and {name: each[places] for name, each in self.rows.items()}
        return replace(self, values=values, rows=kept)


class EquationClaim(Claim[Assignments]):
    """Variables range over the `latents` of their sort, or else over the interpretation's samples.

    Latents are never altered, since another value might lie outside the operations' domain.
    """

    subject: Interpretation[Any]
    infinities_agree = True

    def __init__(self, subject: Interpretation[Any], law: Law, latents: Latents | None) -> None:
        self.subject, self.law, self.laws = subject, law, (law.name,)
        self._latents = with_reals(latents, law, subject)

    def sides(self, cases: Assignments) -> Sides:
        count, sides = len(cases), self.subject.sides(self.law, cases.values)
        return [(u.expand(count, *u.shape[1:]), v.expand(count, *v.shape[1:])) for u, v in sides]

    def draw(self, rng: torch.Generator | None) -> Assignments:
        if self._latents is None:
            return Assignments(self.subject.random_values(self.law, _TRAINING_SAMPLES, rng, None))
        # The elements of a user's own operations may be single numbers.
        return Assignments(draw_from(self._latents, self.law, rng, 1 + self.subject.can_sample))

    def batches(self, random: Random, count: int | None, progress: Progress) -> Iterator[Batch]:
        rng = torch.Generator().manual_seed(random.getrandbits(62))
        if not self.law.variables:
            yield Batch(Assignments({}))
        elif self.ranges:
            yield from (Batch(self._at(rows)) for rows in pool_rows(self.ranges, count, rng))
            if count != 0 and progress.is_strict(self.law.name) and not self.is_exhaustive(count):
                yield from (Batch(self._at(rows), Role.EXTRA) for rows in extreme_rows(self.ranges))
        else:
            for sizes, values in sampled(self.subject, self.law, count, rng):
                yield Batch(Assignments(values, sizes=sizes or None))

    def is_exhaustive(self, count: int | None) -> bool:
        """Whether `batches` has every assignment of whole numbers that there is."""
        return bool(self.ranges) and has_every_assignment(self.ranges, count)

    def choose(self, chooser: Chooser, given: Assignments | None) -> Assignments:
        if not self.law.variables:
            return Assignments({})
        if self.ranges:
            rows = {
                name: chooser.number(
                    len(pool) - 1, int(given.rows[name]) if given and given.rows else 0
                )
                for name, pool in self.ranges.items()
            }
            return self._at({name: torch.tensor([row], device="cpu") for name, row in rows.items()})
        if given is None or given.sizes:
            most = given.sizes if given else None
            most = most or dict.fromkeys(law_sizes(self.law), _LARGEST_AWKWARD_EXTENT)
            sizes = {name: 1 + chooser.number(size - 1, size - 1) for name, size in most.items()}
            if given is not None:
                return Assignments(given.values if sizes == given.sizes else self._sample(sizes))
            given = Assignments(self._sample(sizes))
        values = {name: simplified(chooser, each[0])[None] for name, each in given.values.items()}
        first = next(iter(values.values()))
        ties = (name for name, each in values.items() if each.shape == first.shape)
        return Assignments(values | {chooser.awkward([*ties]): first})

    def scales(self, cases: Assignments) -> Scales:
        algebra, equations = self.subject, self.law.equations
        if algebra.theory.kind in ("lie", "ring") and not cases.values:
            terms = [max(self._size(each.lhs), self._size(each.rhs)) for each in equations]
            return Scales(terms, are_matrices=True)
        cases = cases.take(range(0, len(cases), len(cases) // _ROWS_FOR_SCALES + 1))
        given = [algebra.value_coordinates(value) for value in cases.values.values()] or [
            algebra.coordinates(algebra.generator(index)) for index in _generators_in(self.law)
        ]
        operands = max(map(_typical, given), default=0.0)
        # Large operands must not hide a fault in small results, unless the law says "= 0".
        sizes = [sorted(map(_typical, sides)) for sides in self.sides(cases)]
        floors = [max(large, operands * (small == 0)) for small, large in sizes]
        return Scales(floors, operands, are_matrices=not cases.values)

    def describe(self, case: Assignments, part: int) -> Description:
        place, path = self.subject.side_names(self.law)[part]
        equation, theory = self.law.equations[place], self.subject.theory
        values = (named_parts(name, value[0]) for name, value in case.values.items())
        return Description(
            "the law",
            (format_term(equation.lhs, theory), format_term(equation.rhs, theory)),
            assignment={name: each.cpu() for parts in values for name, each in parts.items()},
            part=path,
        )

    def joined(self, singles: Sequence[Assignments]) -> Sequence[Assignments]:
        def stacked(parts: Sequence[Any]) -> Values:
            return {name: joined_rows([each[name] for each in parts]) for name in parts[0]}

        alike = defaultdict(list)
        for case in singles:
            alike[tuple(value.shape for value in case.values.values())].append(case)
        return [
            Assignments(
                stacked([c.values for c in cases]),
                cases[0].rows and stacked([c.rows for c in cases]),
            )
            for cases in alike.values()
        ]

    def rank(self, case: Assignments) -> Any:
        if case.rows:
            return [int(row) for row in case.rows.values()]
        return bool(case.sizes), sum(int(each.count_nonzero()) for each in case.values.values())

    @cached_property
    def ranges(self) -> Values:
        """For each variable its latents, without repeats; nothing, unless all of them have some."""
        latents, sorts = self._latents, {each.sort.name for each in self.law.variables}
        pools = dict.fromkeys(sorts, latents) if isinstance(latents, Tensor) else latents or {}
        if not sorts <= pools.keys():
            return {}
        distinct = {sort: distinct_rows(pools[sort].detach()) for sort in sorts}
        return {each.name: distinct[each.sort.name] for each in self.law.variables}

    def _at(self, rows: Values) -> Assignments:
        return Assignments({name: pool[rows[name]] for name, pool in self.ranges.items()}, rows)

    def _sample(self, sizes: Sizes) -> Values:
        return self.subject.sample_values(self.law, 1, torch.Generator().manual_seed(0), sizes)

    def _size(self, term: Term) -> float:
        """How large a term of a Lie algebra or a ring would be if nothing in it cancelled."""
        match term:
            case Product(factors):
                return math.prod(map(self._size, factors))
            case Power(base, exponent):
                return math.prod([self._size(base)] * exponent)
            case Generator(index):
                return _typical(self.subject.coordinates(self.subject.generator(index)))
            case Apply(_, arguments):
                return math.prod(map(self._size, arguments))
            case Combination(summands):
                return sum(abs(float(scale)) * self._size(part) for scale, part in summands)
        return 0.0


def _typical(batch: Tensor) -> float:
    return float(magnitude(batch).median())


def _generators_in(law: Law) -> set[int]:
    return {x.index for x in law.subterms() if isinstance(x, Generator)}
