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

_DRAWS = 30
_MOST_CALLS = 100
_CASES_PER_DRAW = 64


def check_drawn(
    strategy: SearchStrategy[Any], run: Callable[[Any, Effort], Report], effort: Effort
) -> Report:
    """`run` checks one batch. A draw that tests nothing, such as all zeros, counts for nothing."""
    quick = effort._replace(pairs=effort.pairs or _CASES_PER_DRAW, explains=False, counts=False)
    reports: list[Report] = []

    def fails(batch: Any) -> bool:
        if any(each.shape[:1] == (0,) for each in tensors_of(batch).values()):
            return False
        try:
            reports.append(run(batch, quick))
        except TooFewPositions:
            return False
        return any(law.counterexample for law in reports[-1].laws)

    if (found := simplest(strategy, fails, _DRAWS, _MOST_CALLS, effort.seed)) is not None:
        report = run(found, quick._replace(explains=True, counts=True))
        failed = (each for each in reversed(reports) if any(x.counterexample for x in each.laws))
        return report if any(law.counterexample for law in report.laws) else next(failed)
    if not reports:
        raise AlgebraError("the strategy drew no batch on which the law can be tested")
    telling = [each for each in reports if each.passed] or reports[-1:]
    laws = tuple(map(_summed, zip(*(each.laws for each in telling), strict=True)))
    return replace(min(telling, key=lambda each: len(each.warnings)), laws=laws)


def _summed(results: Sequence[LawResult]) -> LawResult:
    cases, noisy = sum(each.cases for each in results), sum(each.noisy for each in results)
    return replace(max(results, key=lambda each: each.error), cases=cases, noisy=noisy)
