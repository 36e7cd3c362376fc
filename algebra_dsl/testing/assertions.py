"""Checks for test suites: each raises AssertionError with the report, or returns the report."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor

from algebra_dsl.laws.words.moves import Invariance
from algebra_dsl.testing.checks import check
from algebra_dsl.testing.equivariance import check_equivariance
from algebra_dsl.testing.results import Report
from algebra_dsl.theory import Theory


def assert_laws(model: Any, theory: Any = None, **options: Any) -> Report:
    """`model` keeps every law of its ledger, or of `theory`. The options are those of `check`.

    >>> assert_laws(lambda words: words.sum(1) % 3, "Cyclic(3)", pairs=200).passed
    True
    """
    __tracebackhide__ = True
    return _require(check(model, theory, **options))


def assert_invariant(
    function: Callable[[Tensor], Any],
    theory: Theory | str | None = None,
    invariances: Invariance | Iterable[Invariance] = (),
    **options: Any,
) -> Report:
    """Words that are equal in `theory`, or related by `invariances`, get the same output.

    Otherwise it raises AssertionError, with the printed report. `function` and the `options` are
    as for `check`.

    >>> assert_invariant(lambda w: w.sign().sum(1), "Braid(3)", "conjugation", pairs=200).passed
    True
    """
    __tracebackhide__ = True
    return _require(check(function, theory, invariances=invariances, **options))


def assert_equivariant(
    function: Callable[[Tensor], Any], theory: Theory | str, inputs: Any = None, **options: Any
) -> Report:
    """Raise AssertionError, with the printed report, unless f(g.x) = g.f(x).

    `function`, `theory`, `inputs` and the `options` are those of `check_equivariance`.

    >>> flip, rows = {"a": lambda x: x.flip(1)}, torch.randn(8, 5)
    >>> assert_equivariant(lambda x: x.amax(1), "Cyclic(2)", rows, on_inputs=flip).passed
    True
    """
    __tracebackhide__ = True
    return _require(check_equivariance(function, theory, inputs, **options))


def _require(report: Report) -> Report:
    __tracebackhide__ = True
    if not report.passed:
        raise AssertionError(str(report))
    return report
