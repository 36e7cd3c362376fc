"""Count the judged cases of one law, and give its verdict."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch import Tensor

from algebra_dsl.testing.results import Counterexample, GrowthPoint, LawResult, Verdict
from algebra_dsl.testing.rounding.judgement import KEPT, TOO_NOISY, VIOLATED

_ERRORS_KEPT = 4096
_LEAST_TELLING_SHARE = 0.9
_LEAST_TELLING_SHARE_OF_PRODUCTS = 0.5
"""Where cases have a length, the matrices of a right model may grow and cancel."""


@dataclass
class _Count:
    cases: int = 0
    noisy: int = 0
    violations: int = 0
    worst: float = 0.0
    worst_kept: float = 0.0
    errors: list[float] = field(default_factory=list)


class Tally:
    """The cases of one law, by length where they have one.

    Args:
        short: noise may grow with length in a right model, so only the cases up to this length
            give the error of a law that passes, and can make a law inconclusive.
    """

    def __init__(self, name: str, tolerance: float | None, short: float = math.inf) -> None:
        self.name = name
        self.tolerance = tolerance
        self.screened = 0
        """Cases that held, and that have no length or rate of their own."""
        self._short = short
        self._counts: dict[int | None, _Count] = defaultdict(_Count)

    def add(self, errors: Tensor, outcomes: Tensor, length: int | None = None) -> None:
        """The `errors` and `outcomes` of a `Judgement`, or some of them."""
        if not len(errors):
            return
        count = self._counts[length]
        count.cases += len(errors)
        count.noisy += int((outcomes == TOO_NOISY).sum())
        count.violations += int((outcomes == VIOLATED).sum())
        count.worst = max(count.worst, float(errors.max()))
        count.worst_kept = max(count.worst_kept, float(errors.where(outcomes == KEPT, 0).max()))
        count.errors += errors[: _ERRORS_KEPT - len(count.errors)].tolist()

    def include(self, error: float, length: int | None) -> None:
        """Count a violation that was found apart from the others, unless one as large stands."""
        if length is not None:
            longer = (at for at in self._counts if at is not None and at >= length)
            length = min(longer, default=length)
        count = self._counts[length]
        if not count.violations or (count.worst < error and length is not None):
            errors = torch.tensor([error], dtype=torch.float64, device="cpu")
            self.add(errors, torch.full_like(errors, VIOLATED), length)

    def result(self, example: Counterexample | None = None, in_theory: bool = True) -> LawResult:
        """`example` is the counterexample, which a law with any violated case must have."""
        counts = self._counts.values()
        short = [count for at, count in self._counts.items() if (at or 0) <= self._short]
        verdict, error = self._verdict(short or list(counts), example)
        lengths = sorted(length for length in self._counts if length is not None)
        return LawResult(
            self.name,
            verdict,
            error,
            sum(count.cases for count in counts) + self.screened * (example is None),
            tolerance=self.tolerance,
            counterexample=example,
            growth=tuple(_point(length, self._counts[length]) for length in lengths),
            in_theory=in_theory,
            violations=sum(count.violations for count in counts),
            noisy=sum(count.noisy for count in counts),
        )

    def _verdict(
        self, counts: list[_Count], example: Counterexample | None
    ) -> tuple[Verdict, float]:
        if example is not None:
            return "violated" if math.isfinite(example.error) else "not finite", example.error
        if not counts:
            return "untested", math.nan
        cases, noisy = sum(each.cases for each in counts), sum(each.noisy for each in counts)
        least = _LEAST_TELLING_SHARE if None in self._counts else _LEAST_TELLING_SHARE_OF_PRODUCTS
        if cases - noisy < least * cases:
            return "inconclusive", max(count.worst for count in counts)
        error = max(count.worst_kept for count in counts)
        if error == 0:
            return "no error", error
        return "rounding" if self.tolerance is None else "within tolerance", error


def _point(length: int, count: _Count) -> GrowthPoint:
    median = float(torch.tensor(count.errors, dtype=torch.float64, device="cpu").median())
    return GrowthPoint(length, median, count.worst, count.cases, count.violations, count.noisy)
