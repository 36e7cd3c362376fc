"""Checks for test suites: each raises AssertionError with the report, or returns the report."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor

from algebra_dsl.compiler import Model
from algebra_dsl.testing.action_laws.equivariance import check_equivariance
from algebra_dsl.testing.checks import check
from algebra_dsl.testing.results import Report
from algebra_dsl.testing.word_laws.moves import Invariance
from algebra_dsl.testing.word_laws.probe import WordFunction
from algebra_dsl.theory import Theory


def assert_laws(
    model: Model | WordFunction, theory: Theory | str | None = None, **options: Any
) -> Report:
    """`model` keeps every law of its ledger, or of `theory`. The options are those of `check`."""
    __tracebackhide__ = True
    return _require(check(model, theory, **options))


def assert_invariant(
    function: WordFunction,
    theory: Theory | str | None = None,
    invariances: Invariance | Iterable[Invariance] = (),
    **options: Any,
) -> Report:
    """Words that are equal in `theory`, or related by `invariances`, get the same output."""
    __tracebackhide__ = True
    return _require(check(function, theory, invariances=invariances, **options))


def assert_equivariant(
    function: Callable[[Tensor], Any], theory: Theory | str, inputs: Any = None, **options: Any
) -> Report:
    """f(g.x) = g.f(x). The options are those of `check_equivariance`."""
    __tracebackhide__ = True
    return _require(check_equivariance(function, theory, inputs, **options))


def _require(report: Report) -> Report:
    __tracebackhide__ = True
    if not report.passed:
        raise AssertionError(str(report))
    return report
