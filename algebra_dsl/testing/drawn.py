"""A check whose inputs or latents come from a Hypothesis strategy, so that they vary and shrink."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hypothesis.strategies import SearchStrategy

from algebra_dsl.actions.variations import TooFewPositions
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.choices import simplest
from algebra_dsl.nn.trees import tensors_of
from algebra_dsl.testing.results import LawResult, Report
from algebra_dsl.testing.search import Effort

_GROSS = 0.01
_DRAWS = 30
_MOST_CALLS = 100
_CASES_PER_DRAW = 64


def check_drawn(
    strategy: SearchStrategy[Any], run: Callable[[Any, Effort], Report], effort: Effort
) -> Report:
    """`run` checks one batch. A draw that tests nothing, such as all zeros, counts for nothing."""
    quick = effort._replace(pairs=effort.pairs or _CASES_PER_DRAW, explains=False, counts=False)
    reports: list[Report] = []
    failures: list[Report] = []

    def fails(batch: Any) -> bool:
        if any(each.shape[:1] == (0,) for each in tensors_of(batch).values()):
            return False
        try:
            reports.append(run(batch, _for_shrinking(quick, failures[0]) if failures else quick))
        except TooFewPositions:
            return False
        failures.extend(reports[-1:] * _has_failed(reports[-1]))
        return _has_failed(reports[-1])

    if (found := simplest(strategy, fails, _DRAWS, _MOST_CALLS, effort.seed)) is not None:
        report = run(found, quick._replace(explains=True, counts=True))
        return report if _has_failed(report) else failures[0]
    if not reports:
        raise AlgebraError("the strategy drew no batch on which the law can be tested")
    telling = [each for each in reports if each.passed] or reports[-1:]
    laws = tuple(map(_summed, zip(*(each.laws for each in telling), strict=True)))
    return replace(min(telling, key=lambda each: len(each.warnings)), laws=laws)


def _has_failed(report: Report) -> bool:
    return any(law.counterexample for law in report.laws)


def _for_shrinking(effort: Effort, failure: Report) -> Effort:
    """A gross error needs no measure of rounding to stay in sight. The result is judged anew."""
    error = max(law.error for law in failure.laws if law.counterexample)
    is_gross = effort.tolerance is None and error > _GROSS
    return effort._replace(tolerance=_GROSS / 10) if is_gross else effort


def _summed(results: Sequence[LawResult]) -> LawResult:
    cases, noisy = sum(each.cases for each in results), sum(each.noisy for each in results)
    return replace(max(results, key=lambda each: each.error), cases=cases, noisy=noisy)
