"""What one proof may spend. It is counted in steps, so a busy machine gives the same answers."""

from __future__ import annotations

import math
import time
from functools import cached_property
from typing import Any

import z3

from algebra_dsl.budget import Budget, OutOfBudget

_LINEAR_STEPS_PER_SECOND = 15e6
_OTHER_STEPS_PER_SECOND = 2.5e6
"""About how fast z3 counts towards its resource limit."""
_PATIENCE = 4
"""z3 counts an operation on huge numbers as one step, so a query also ends once it has had this
many times the budget in processor time."""
_LARGEST_SETTING = 2**32 - 1


class ProofEffort:
    """Each has a z3 context of its own, because threads must not share one."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._seconds_left = budget.seconds

    @cached_property
    def context(self) -> z3.Context:
        return z3.Context()

    def spend(self, seconds: float) -> None:
        """Count work that takes about so long on an ordinary machine."""
        self._seconds_left -= seconds
        if self._seconds_left <= 0:
            raise OutOfBudget

    def solve(self, conditions: list[Any]) -> z3.ModelRef | None:
        """Values that meet all `conditions`, or None if there are none. May raise OutOfBudget."""
        goal = z3.Goal(ctx=self.context)
        goal.add(conditions)
        tactic, speed = self._method(goal)
        steps = _setting(self._seconds_left * speed)
        most_seconds = _PATIENCE * self.budget.seconds
        # The wall clock only wakes us, to see whether the time went to this thread or to others.
        alarm = 1.5 * most_seconds
        while True:
            solver = z3.Then("simplify", tactic, ctx=self.context).solver()
            solver.set(rlimit=steps, timeout=_setting(1000 * alarm), ctrl_c=False)
            solver.add(conditions)
            counted, started, used = _steps(solver), time.monotonic(), time.thread_time()
            result = solver.check()
            if result != z3.unknown:
                self._seconds_left -= (_steps(solver) - counted) / speed
                return solver.model() if result == z3.sat else None
            if time.monotonic() - started < 0.9 * alarm or time.thread_time() - used > most_seconds:
                raise OutOfBudget
            alarm *= 4

    def _method(self, goal: z3.Goal) -> tuple[str, float]:
        """For polynomials, z3's default would change its method by the wall clock."""
        simplified = z3.Tactic("simplify", self.context)(goal)[0]
        if z3.Probe("is-qflra", self.context)(simplified):
            return "default", _LINEAR_STEPS_PER_SECOND
        is_polynomial = z3.Probe("is-qfnra", self.context)(simplified)
        return "qfnra-nlsat" if is_polynomial else "default", _OTHER_STEPS_PER_SECOND


def _steps(solver: z3.Solver) -> int:
    """All that the solver's context has taken so far."""
    statistics = solver.statistics()
    return int(dict(iter(statistics)).get("rlimit count", 0))


def _setting(value: float) -> int:
    """z3 takes 32 bits, and reads 0 as no limit."""
    return math.ceil(min(max(value, 1), _LARGEST_SETTING))
