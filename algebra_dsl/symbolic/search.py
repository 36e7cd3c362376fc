"""What is proved of a presentation so far, and the race of strategies that proves more."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from algebra_dsl.answers import Answer, Size
from algebra_dsl.budget import OutOfBudget, Work
from algebra_dsl.symbolic.solvers.base import Solver
from algebra_dsl.theory import Letters

SLICE = 1000
"""The work after which another strategy gets a turn."""


@dataclass
class _Strategy:
    work: Work[None]
    wanted: Callable[[], bool]
    share: float
    spent: float


class ProofSearch(ABC):
    """The strategies run in one order, whatever is asked, so a presentation has one solver."""

    def __init__(self) -> None:
        self.order: Size | None = None
        self.reason = ""
        """How the order was proved."""
        self.solver: Solver | None = None
        self._strategies: list[_Strategy] = []

    def advance(self) -> int:
        """Give a slice to the strategy that is furthest behind. Returns the work, 0 at the end."""
        self._strategies = [strategy for strategy in self._strategies if strategy.wanted()]
        if not self._strategies:
            return 0
        strategy = min(self._strategies, key=lambda strategy: strategy.spent)
        done = 1
        try:
            while done < SLICE and strategy.wanted():
                done += 1 + next(strategy.work)
        except (StopIteration, OutOfBudget):
            self._strategies.remove(strategy)
        strategy.spent += done / strategy.share
        return done

    def compare(self, left: Letters, right: Letters) -> Answer:
        """From what is known now."""
        if left == right:
            return Answer.YES
        if self.solver is not None:
            return Answer.of(self.solver.equal(left, right))
        return self._compare_unsolved(left, right)

    @abstractmethod
    def order_divisor(self, word: Letters) -> Size:
        """The order of `word` in some quotient group, which may prove it infinite."""

    @abstractmethod
    def _compare_unsolved(self, left: Letters, right: Letters) -> Answer: ...

    def _unsolved(self) -> bool:
        return self.solver is None

    def _start(
        self,
        work: Work[None],
        wanted: Callable[[], bool] | None = None,
        share: float = 1,
        lead: int = 0,
    ) -> None:
        """`work` is dropped for good once it is not `wanted`: by default, once solved.

        It may do as much work as `lead` before the others start.
        """
        self._strategies.append(_Strategy(work, wanted or self._unsolved, share, -lead / share))

    def _prove_order(self, order: Size, reason: str) -> None:
        if self.order is None:
            self.order, self.reason = order, reason
        elif order != self.order:
            proofs = f"{self.order} by {self.reason}, and {order} by {reason}"
            raise RuntimeError(
                f"two proofs of an order disagree: {proofs}. Please report this bug."
            )

    def _solve(self, solver: Solver, reason: str) -> None:
        self._prove_order(solver.order, reason)
        self.solver = self.solver or solver
