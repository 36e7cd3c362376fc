"""The order of an element, by multiplying until a power repeats."""

from __future__ import annotations

from algebra_dsl.answers import INFINITE, Size
from algebra_dsl.budget import Meter, Work
from algebra_dsl.symbolic.solvers.base import Solver
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import padded


def count_powers(solver: Solver, word: Letters, meter: Meter) -> Work[Size]:
    """How many different elements w, w^2, w^3, ... are. In a group, that is the order."""
    seen: set[Letters] = set()
    power = word = solver.normal_form(word)
    letters = 0
    while power not in seen:
        seen.add(power)
        if len(seen).bit_count() == 1 and solver.element_orders(padded([power]))[0] == INFINITE:
            return INFINITE
        power = solver.normal_form(power + word)
        letters += len(power)
        meter.check(8 * letters + 150 * len(seen))
        yield 5 + len(power)
    return len(seen)
