"""Counterexamples: a quick numerical search, and their wording."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from algebra_dsl.errors import listing
from algebra_dsl.symbolic.prover.formulas import Formula, evaluate

_UNIFORM_TRIES, _DENSE_TRIES = 24, 6
_SHOWN_COORDINATES = 8
_CLEAR_GAP = 1e-6
"""Far above float64 rounding on small integers. Smaller gaps are left to z3."""


@dataclass(frozen=True)
class Refutation:
    """Values of a law's variables at which its sides differ. NaN marks an undefined side."""

    values: Mapping[str, tuple[float, ...]]
    coordinate: int
    lhs: float
    rhs: float

    def __str__(self) -> str:
        given = listing(f"{name} = {_vector(vector)}" for name, vector in self.values.items())
        uniform = all(len(set(vector)) == 1 for vector in self.values.values())
        where = "" if uniform and not self.coordinate else f" in coordinate {self.coordinate}"
        sides = f"the left side is {_number(self.lhs)} and the right {_number(self.rhs)}{where}"
        return f"at {given}, {sides}" if given else sides


def search(lhs: Formula, rhs: Formula, widths: Mapping[str, int]) -> Refutation | None:
    """Small signed integers at which the sides clearly differ, with few that are not zero."""

    def gap(vectors: Sequence[np.ndarray]) -> Refutation | None:
        return compare(lhs, rhs, dict(zip(widths, vectors, strict=True)))

    for vectors in _trials(list(widths.values())):
        if gap(vectors):
            for vector in (each for each in vectors if np.ptp(each)):
                for part in _halvings(vector):
                    kept, part[:] = part.copy(), 0
                    if not gap(vectors):
                        part[:] = kept
            return gap(vectors)
    return None


def compare(
    lhs: Formula, rhs: Formula, vectors: Mapping[str, np.ndarray], finite_only: bool = True
) -> Refutation | None:
    """The first coordinate at which the sides clearly differ, if there is one."""
    arguments = [vector[None] for vector in vectors.values()]
    with np.errstate(all="ignore"):
        left, right = (evaluate(side, arguments, np, np.empty(0))[0] for side in (lhs, rhs))
        apart = ~np.isclose(left, right, _CLEAR_GAP, _CLEAR_GAP)
    if finite_only:
        apart &= np.isfinite(left) & np.isfinite(right)
    if not apart.any():
        return None
    place = int(apart.argmax())
    values = {name: tuple(vector.tolist()) for name, vector in vectors.items()}
    return Refutation(values, place, float(left[place]), float(right[place]))


def _trials(widths: Sequence[int]) -> Iterator[list[np.ndarray]]:
    random = np.random.default_rng(0)
    for attempt in range(_UNIFORM_TRIES):
        reach = 1 + attempt // 8
        yield [np.full(width, float(random.integers(-reach, reach + 1))) for width in widths]
    for attempt in range(_DENSE_TRIES):
        reach = 1 + attempt // 2
        yield [random.integers(-reach, reach + 1, width).astype(float) for width in widths]


def _halvings(vector: np.ndarray) -> Iterator[np.ndarray]:
    """Views of `vector`, then of the halves of what the caller has left non-zero."""
    pending, budget = [vector], 200
    while pending and budget:
        part = pending.pop()
        if part.any():
            budget -= 1
            yield part
            if len(part) > 1:
                pending.extend(np.array_split(part, 2))


def _vector(vector: Sequence[float]) -> str:
    if len(set(vector)) == 1:
        return _number(vector[0])
    if len(vector) <= _SHOWN_COORDINATES:
        return f"[{', '.join(map(_number, vector))}]"
    entries = [f"{place}: {_number(value)}" for place, value in enumerate(vector) if value]
    rest = "..." if len(entries) > 2 * _SHOWN_COORDINATES else "others: 0"
    return f"{{{', '.join(entries[: 2 * _SHOWN_COORDINATES])}, {rest}}}"


def _number(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value + 0.0:.15g}"
