"""The Levenberg-Marquardt loop, for any least-squares problem."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

Point = TypeVar("Point")


@dataclass(frozen=True)
class Iterate(Generic[Point]):
    """The best point so far."""

    point: Point
    cost: float
    damping: float
    rejections: int = 0
    """How many steps from this point were tried in vain."""


def levenberg_marquardt(
    start: Point,
    cost: Callable[[Point], float],
    linearize: Callable[[Point], Callable[[float], Point]],
    damping: float,
    *,
    divisor: float = 3,
    multiplier: float = 8,
    least_damping: float = 0.0,
) -> Iterator[Iterate[Point]]:
    """The progress before each step, without end: the caller decides when to stop.

    `linearize(point)` gives the function from a damping to the point that the damped step reaches.
    A step that lowers the cost is taken, and divides the damping; any other multiplies it.
    """
    best = Iterate(start, cost(start), damping)
    while True:
        yield best
        if not best.rejections:
            step = linearize(best.point)
        trial = step(best.damping)
        if (trial_cost := cost(trial)) < best.cost:
            best = Iterate(trial, trial_cost, max(best.damping / divisor, least_damping))
        else:
            best = Iterate(best.point, best.cost, best.damping * multiplier, best.rejections + 1)
