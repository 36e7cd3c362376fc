"""Accept a symmetry only if `check` confirms it, by moving inputs that the search did not see."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from scipy.linalg import expm
from torch import Tensor

from algebra_dsl.discovery.symmetries.function import Function
from algebra_dsl.discovery.symmetries.result import action_of
from algebra_dsl.discovery.tolerances import LARGEST_ROUNDING, WORST_CASE
from algebra_dsl.testing import check

_OUTLIERS = 0.01
"""The share of the inputs that a move may take to where a trained network has seen no data."""
_SCREENED = 64
_TURN, _STRETCH = 1.1, 0.4
"""How far a generator is followed to measure its error: in radians, or as a relative change."""


class Changes:
    """How much moving some inputs changes the function. Matrices move a whole row."""

    def __init__(self, function: Function, examples: np.ndarray) -> None:
        self.function, self.examples = function, examples
        self.rows = examples.reshape(len(examples), -1)
        self._values = function.values(self.rows)
        spreads = self._values.std(0)
        self._spreads = np.where(spreads > 0, spreads, np.finfo(float).tiny ** 0.5)
        offset = float((np.abs(self._values).mean(0) / self._spreads)[spreads > 0].max(initial=0))
        self._rounding = min(function.unit**0.5 + 10 * function.unit * offset, LARGEST_ROUNDING)

    def error(self, matrix: np.ndarray, count: int | None = None) -> float:
        """The root mean square change of an output over its standard deviation; the largest."""
        gaps = self.function.values(self.rows[:count] @ matrix.T) - self._values[:count]
        with np.errstate(over="ignore", invalid="ignore"):
            error = float(np.sqrt(np.square(gaps / self._spreads).mean(0)).max())
        return error if np.isfinite(error) else np.inf

    def is_small(self, matrix: np.ndarray, tolerance: float | None) -> bool:
        """Without a tolerance, whether rounding might explain the error."""
        most = tolerance or self._rounding
        return self.error(matrix, _SCREENED) <= 3 * most and self.error(matrix) <= most


class HeldOutInputs(Changes):
    def confirmed_error(
        self, lie: Sequence[np.ndarray], discrete: Sequence[np.ndarray], tolerance: float | None
    ) -> float | None:
        """None unless the generators are confirmed. Without a tolerance they must be exact."""
        moves = [*map(_step_along, lie), *discrete]
        if not all(self.is_small(each, tolerance) for each in moves):
            return None
        (result,) = check(
            self._standardized if tolerance else self.function.of_rows,
            action_of(lie, discrete, self.function.unit),
            inputs=self.function.tensor(self.rows).flatten(1),
            tolerance=tolerance and WORST_CASE * tolerance,
            max_length=1 if tolerance else None,
        ).laws
        is_kept = result.passed or (tolerance and result.rate <= _OUTLIERS)
        return max(map(self.error, moves)) if is_kept else None

    def _standardized(self, rows: Tensor) -> Tensor:
        """A tolerance is relative to the size of an output, which an offset would widen."""
        outputs = self.function.of_rows(rows)
        mean, spread = (
            torch.tensor(each).to(outputs) for each in (self._values.mean(0), self._spreads)
        )
        return (outputs - mean) / spread.where(spread > 0, 1)


def _step_along(generator: np.ndarray) -> np.ndarray:
    speed, size = np.abs(np.linalg.eigvals(generator).imag).max(), np.linalg.norm(generator, 2)
    return expm(generator * (_TURN / speed if speed > 1e-3 * size else _STRETCH / size))
