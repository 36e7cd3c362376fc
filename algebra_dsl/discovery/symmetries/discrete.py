"""The reflections, finite rotations and swaps that keep a function."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from algebra_dsl.concrete.lie import in_real_span
from algebra_dsl.discovery.symmetries import candidates, descent
from algebra_dsl.discovery.symmetries.finite_groups import ExactMatrix, RoundedGroup
from algebra_dsl.discovery.symmetries.function import Function, is_off_centre
from algebra_dsl.discovery.symmetries.held_out import Changes, HeldOutInputs
from algebra_dsl.discovery.symmetries.result import ContinuousPart, DiscretePart
from algebra_dsl.discovery.symmetries.tidy import TIDYING_COST

_MOST_FITTED = 1024
_FITTING_STEPS = 6
_ISOLATION = 16
"""A fitted matrix must change the function so many times less than any motion that is no
symmetry. Otherwise a function that is merely close to linear would have many mirrors."""


class DiscreteSearch:
    def __init__(self, function: Function, seen: np.ndarray, held_out: HeldOutInputs) -> None:
        self._function, self._examples, self._held_out = function, seen[:_MOST_FITTED], held_out

    def find(self, continuous: ContinuousPart, tolerance: float | None) -> DiscretePart:
        """Those that `continuous` does not reach. Without a tolerance, only exact ones."""
        function, lie, found = self._function, continuous.basis.astype(float), DiscretePart()
        seen = Changes(
            function, self._examples if tolerance else function.scattered(self._examples)
        )

        def accepts(rows: list[np.ndarray], tolerance: float | None) -> bool:
            is_likely = all(seen.is_small(each, tolerance) for each in rows)
            error = self._held_out.confirmed_error([], rows, tolerance) if is_likely else None
            found.error = max(found.error, error or 0.0)
            return error is not None

        known = candidates.SignedPermutations(lie)
        for matrix in candidates.of_coordinates(function.size):
            is_new = _keeps(lie, matrix) and matrix not in known
            if is_new and accepts([function.on_rows(matrix)], tolerance):
                known.add(matrix)
                found.matrices.append(ExactMatrix(matrix.astype(int).astype(str).tolist(), matrix))
        known = candidates.SignedPermutations(lie[:0])
        for matrix in candidates.of_vectors(function.vectors, function.size):
            if matrix not in known and accepts([matrix], tolerance):
                known.add(matrix)
                found.swaps.append(matrix)

        if tolerance:
            tolerance = min(tolerance, continuous.spectrum[-len(lie) - 1] / _ISOLATION)
        group = None
        for matrix, coordinates in self._rotations(lie, tolerance):
            if not seen.is_small(function.on_rows(matrix), tolerance):
                continue
            generators = [each.values for each in found.matrices]
            group = group or RoundedGroup(generators, coordinates)
            if matrix in group or not group.is_finite:
                continue
            fit = descent.InvarianceFit(function, seen.examples, coordinates)
            fitted = matrix if len(lie) else fit.solved(matrix[None], _FITTING_STEPS)[0]
            if fitted in group:  # A start that barely moves the function may slide to a known one.
                continue
            larger = _exact_generators(seen, [*generators, fitted], coordinates)
            if larger and accepts([function.on_rows(each.values) for each in larger], tolerance):
                found.matrices, group = larger, None
        return found

    def _rotations(
        self, lie: np.ndarray, tolerance: float | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Matrices to try, each with coordinates in which it is near a rotation."""
        size = self._function.size
        for generator, matrix in candidates.of_planes(size):
            if _keeps(lie, matrix) and not in_real_span(lie, generator[None]):
                yield matrix, np.eye(size)
        is_searched = not len(lie) and 1 < size <= descent.MOST_SEARCHED
        if is_searched and not (tolerance and is_off_centre(self._examples)):
            yield from self._solutions

    @cached_property
    def _solutions(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The smallest turns come first, since their powers give the larger ones."""
        found = descent.solutions(self._function, self._examples)
        return sorted(found, key=lambda each: -np.trace(each[0]))


def _exact_generators(
    seen: Changes, rough: list[np.ndarray], coordinates: np.ndarray
) -> list[ExactMatrix] | None:
    """The simplest generators of a finite group that fit nearly as well as the `rough` ones."""
    errors = [seen.error(seen.function.on_rows(each)) for each in rough]
    allowed = max(TIDYING_COST * max(errors), seen.function.unit)
    group = RoundedGroup(rough, coordinates)
    for form in group.exact_forms() if group.is_finite else ():
        if all(seen.error(seen.function.on_rows(each.values)) <= allowed for each in form):
            return form
    return None


def _keeps(lie: np.ndarray, orthogonal: np.ndarray) -> bool:
    return not len(lie) or in_real_span(lie, orthogonal @ lie @ orthogonal.T)
