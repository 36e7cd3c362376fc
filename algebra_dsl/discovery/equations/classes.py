"""List terms by size, and group those whose values agree on a few samples.

Larger terms are built only from the first term of each class, as in QuickSpec (Claessen,
Smallbone and Hughes, 2010). What is grouped here is a candidate: `evidence.py` accepts a law.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.discovery.equations.evidence import spread, units_of
from algebra_dsl.discovery.tolerances import LARGEST_ROUNDING
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.functions import GivenOperations
from algebra_dsl.nn import precision
from algebra_dsl.theory import Apply, Equation, Term, Variable

MOST_TERMS = 50_000

_CASES = 128
_SKETCH = 24
_MARGIN = 16


def candidate_equations(
    meaning: GivenOperations,
    pool: Tensor,
    variables: Sequence[str],
    size: int,
    tolerance: float | None,
    dtype: torch.dtype,
) -> Iterator[Equation]:
    """Each term that agrees with an earlier one, to the rounding of `dtype`, smallest first."""
    unit = precision.epsilon(dtype)
    classes = _Classes(tolerance if pool.is_floating_point() else None, pool, unit)
    operations = meaning.theory.operations
    leaves: list[tuple[Term, Tensor]] = [(Variable(name), _draw(pool, unit)) for name in variables]
    leaves += [
        (Apply(each.name), meaning.operate(each.name).expand_as(leaves[0][1]))
        for each in operations
        if not each.arity
    ]
    levels: list[list[tuple[Term, Tensor]]] = []
    for level in range(size + 1):
        new = []
        for term, values in _terms_of_size(meaning, levels) if level else leaves:
            if values.isnan().any():  # No law is stated of a term that is undefined somewhere.
                continue
            if (earlier := classes.add(term, values)) is not None:
                yield Equation(term, earlier)
            elif level < size:
                new.append((term, values))
        levels.append(new)


def _draw(pool: Tensor, unit: float) -> Tensor:
    """Cases, and then the same moved by their rounding, which shows how much each term loses."""
    cases = pool[torch.randint(len(pool), (_CASES,), device="cpu")]
    if not pool.is_floating_point():
        return torch.cat([cases, cases])
    moved = cases * (1 + 2 * unit * (1000 * cases.float()).sin().to(cases))
    return torch.cat([cases, moved.where(cases.frac() != 0, cases)])


def _terms_of_size(
    meaning: GivenOperations, levels: list[list[tuple[Term, Tensor]]]
) -> Iterator[tuple[Term, Tensor]]:
    size = len(levels)
    choices = [
        (operation.name, [levels[each] for each in sizes])
        for operation in meaning.theory.operations
        for sizes in product(range(size), repeat=operation.arity)
        if operation.arity and sum(sizes) == size - 1
    ]
    if (count := sum(prod(map(len, pools)) for _, pools in choices)) > MOST_TERMS:
        raise AlgebraError(
            f"there are {count:,} terms of size {size}; the limit is {MOST_TERMS:,}",
            hint="Lower `size` or `variables`, or give fewer operations at a time.",
        )
    for name, pools in choices:
        for arguments in product(*pools):
            terms, values = zip(*arguments, strict=True)
            yield Apply(name, terms), meaning.meanings[name](*values)


class _Classes:
    """The first term of each class, with a random projection of its values."""

    def __init__(self, tolerance: float | None, pool: Tensor, unit: float) -> None:
        self._tolerance, self._unit, self._units = tolerance, unit, units_of(pool)
        self._spread = spread(precision.as_rows(pool) / self._units)
        width = _CASES * precision.as_rows(pool).shape[1]
        # Lengths under this map are about the root mean square of the values.
        self._projection = torch.randn(_SKETCH, width, dtype=torch.float64, device="cpu").numpy()
        self._projection /= np.sqrt(_SKETCH * width)
        self._terms: list[Term] = []
        self._sketches, self._slacks = np.empty((1024, _SKETCH)), np.empty(1024)
        self._infinities: list[bytes] = []

    def add(self, term: Term, values: Tensor) -> Term | None:
        """The nearest earlier term that agrees; if none does, `term` starts a class."""
        rows = (precision.as_rows(values).double() / self._units).numpy()
        infinite = np.isinf(rows)
        signs = np.sign(rows[:_CASES] * infinite[:_CASES]).astype(np.int8).tobytes()
        plain, moved = np.split(np.where(infinite, 0, rows) if infinite.any() else rows, 2)
        sketch = self._projection @ plain.ravel()
        unit = max(precision.epsilon(values.dtype), self._unit) + 1e-14
        deviation = _size(plain - plain.mean(0))
        slack = min(
            _MARGIN * (_size(moved - plain) + unit * _size(plain)),
            LARGEST_ROUNDING * max(deviation, self._spread),
        )
        if self._tolerance:  # Half as much again, since the cases are few.
            slack += 0.75 * self._tolerance * deviation
        count = len(self._terms)
        allowed = self._slacks[:count] + slack
        near = np.flatnonzero(np.abs(self._sketches[:count, 0] - sketch[0]) <= allowed)
        gaps = np.linalg.norm(self._sketches[near] - sketch, axis=1)
        for place in near[gaps <= allowed[near]][np.argsort(gaps[gaps <= allowed[near]])]:
            if self._infinities[place] == (signs if infinite.any() else b""):
                return self._terms[place]
        if count == len(self._slacks):
            self._sketches = np.concatenate([self._sketches] * 2)
            self._slacks = np.concatenate([self._slacks] * 2)
        self._sketches[count], self._slacks[count] = sketch, slack
        self._terms.append(term)
        self._infinities.append(signs if infinite.any() else b"")
        return None


def _size(values: np.ndarray) -> float:
    return float(np.linalg.norm(values) / np.sqrt(values.size))
