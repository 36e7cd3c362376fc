"""Test a law that an algebra states beyond its theory, such as equivariance."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch

from algebra_dsl.actions.claim import Equivariance
from algebra_dsl.laws.interpretation import Interpretation, Property
from algebra_dsl.laws.judge import Judge, Sides, Trial
from algebra_dsl.nn.precision import uncertainty
from algebra_dsl.testing.action_laws.search import ActionSearch
from algebra_dsl.testing.results import LawResult
from algebra_dsl.testing.tally import Tally

_UNMEASURED_UNITS = 144
"""What rounding is taken to be in a measure that no rerun changes, such as one in NumPy."""


def check_property(
    added: Property, tolerance: float | None, algebra: Interpretation[Any], seed: int
) -> LawResult:
    dtype = algebra.anchor.dtype.to_real()

    def measure() -> Any:
        return added.measure(torch.Generator().manual_seed(seed))

    def compute(_cases: list[int]) -> Sides:
        """The measure is a relative error already, so it is compared with zero."""
        error = torch.tensor([measure()], dtype=dtype, device="cpu")
        return [(error, torch.zeros_like(error))]

    measured = measure()
    if isinstance(measured, Equivariance):
        return replace(ActionSearch(measured, tolerance, seed).run().law(), name=added.name)
    judge, error = Judge(added.measure), float(measured)
    # A proved property's own tolerance caps its rounding, in the dtypes that it was chosen for.
    if added.verdict.holds and dtype.itemsize >= 4 and error > (added.tolerance or math.inf):
        tolerance = added.tolerance
    trial = Trial(judge, compute, 1, [max(1.0, error)], tolerance)
    is_small = tolerance is None and error <= _UNMEASURED_UNITS * uncertainty(dtype)
    if trial.confirm([0]) is not None and is_small:
        moved, _ = judge.rerun(lambda: compute([0]), seed, move_results=True)
        if moved is None or abs(float(moved[0][0]) / error - 1) <= 2 * uncertainty(dtype):
            trial.excuse([0])
    tally = Tally(added.name, tolerance)
    tally.add(trial.found.errors * max(1.0, error), trial.found.outcomes)
    return tally.result()
