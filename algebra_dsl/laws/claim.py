"""`Claim`: that a function keeps some laws, whether they are about words, an action or operations.

A claim knows its cases and how to compute their two sides. The law loss and `check` are written
against this interface alone.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from random import Random
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, Self, TypeVar

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.trees import mean_square

if TYPE_CHECKING:  # Only a check should wait for Hypothesis.
    from hypothesis.strategies import SearchStrategy

    from algebra_dsl.laws.choices import Chooser

Sides = Sequence[tuple[Tensor, Tensor]]
"""What should be equal, `[cases, ...]` each: one pair for each part of an output or a law."""


class AnyCases(Protocol):
    """Cases that are computed together. One case is a batch of one."""

    def __len__(self) -> int: ...

    def take(self, rows: Sequence[int]) -> Self: ...


Cases = TypeVar("Cases", bound=AnyCases)


class Role(Enum):
    """What a batch counts for."""

    COUNTED = auto()
    """Its cases make the verdict and the rates."""
    SHOWN = auto()
    """Its errors are reported, and not held against the law."""
    EXTRA = auto()
    """It may lie beyond what the model is meant for, so only a sure, finite violation counts."""
    SCREEN = auto()
    """Its violations are handed back to the claim, which knows where to look next."""


@dataclass(frozen=True)
class Batch(Generic[Cases]):
    cases: Cases
    role: Role = Role.COUNTED
    length: int | None = None
    """Under which its errors are listed, where cases have a length."""


class Progress(Protocol):
    """What a search has found so far."""

    suspects: tuple[Any, ...]
    """The violated cases of the last batch, if it was a screen, the worst first."""

    def is_open(self, law: str) -> bool:
        """Whether a counterexample is still wanted."""

    def is_strict(self, law: str) -> bool:
        """Whether it is open, and must hold to rounding on any input at all."""


class Scales(NamedTuple):
    outputs: Sequence[float] = ()
    """For each part, the size of a typical side. The error of a smaller one is relative to it."""
    operands: float = 0.0
    """The size of what the sides are computed from, where they may cancel to nothing."""
    are_matrices: bool = False
    """Whether the sides are made of given matrices, whose entries all share those scales."""
    are_solved: bool = False
    """Whether constants may have been solved for, which is to float64 beside the largest entry."""

    def floor(self, part: int) -> float:
        return self.outputs[part] if self.outputs else 0.0


@dataclass(frozen=True)
class Description:
    """One part of one case, in the user's notation. The fields are those of `Counterexample`."""

    reason: str
    sides: tuple[str, str]
    words: tuple[list[int], list[int]] | None = None
    assignment: Mapping[str, Tensor] = field(default_factory=dict)
    part: str = ""
    in_theory: bool = True
    is_order: bool = False


class CasesRefused(Exception):
    """The function would not take these cases, and `applicable` now leaves them out."""


class Claim(ABC, Generic[Cases]):
    subject: Any
    """What holds the user's code and weights. Only `sides` may run it."""
    laws: Sequence[str]
    infinities_agree = False
    """Whether a wholly infinite result is a value, as in a tropical semiring."""
    has_given_inputs = False
    """Whether the counted cases are made of the user's own inputs."""
    is_heavy = False
    """Whether a call costs so much that the search should make few."""
    ranks_cases = False
    """Whether the cases of a search differ in `rank`, so that the best of them is worth finding."""
    tolerance: float | None = None
    """The error to allow where none is given. None allows rounding only."""
    uncertainty = 0.0
    """The relative accuracy of the numbers that state the law, if their dtype overstates it."""

    drawn: int | None = None
    """For a law with a premise, how many cases the search has drawn or built so far."""

    @abstractmethod
    def sides(self, cases: Cases) -> Sides:
        """Computed afresh and with gradients, in any dtype that a rerun hands the function."""

    @abstractmethod
    def draw(self, rng: torch.Generator | None) -> Cases:
        """Random cases for one step of training."""

    @abstractmethod
    def batches(self, random: Random, count: int | None, progress: Progress) -> Iterator[Batch]:
        """About `count` cases for a search, the simplest first."""

    @abstractmethod
    def choose(self, chooser: Chooser, given: Cases | None) -> Cases:
        """One case made of choices: a simpler form of the `given` one, or else any."""

    @abstractmethod
    def scales(self, cases: Cases) -> Scales: ...

    @abstractmethod
    def describe(self, case: Cases, part: int) -> Description: ...

    def shown_sides(self, case: Cases, part: int) -> tuple[Tensor, Tensor] | None:
        """What a counterexample should show of one case, if not the sides that were judged."""
        return None

    def loss(self, rng: torch.Generator | None = None) -> Tensor:
        """The mean squared difference of the sides on fresh cases, summed over their parts."""
        if not (sides := list(self.sides(self.draw(rng)))):  # No move may apply to a small batch.
            return torch.zeros((), requires_grad=torch.is_grad_enabled())
        losses = [
            mean_square(lhs, rhs)
            for lhs, rhs in sides
            if lhs.is_floating_point() or lhs.is_complex()
        ]
        if not losses:
            raise AlgebraError(
                "the function returns whole numbers, so there is no gradient",
                hint="Return the logits or scores that they were chosen from.",
            )
        return sum(losses[1:], losses[0])

    def strategy(self) -> SearchStrategy[Cases]:
        """A Hypothesis strategy for one case, which favours zeros, ties and extremes."""
        from algebra_dsl.laws.choices import strategy_of

        return strategy_of(lambda chooser: self.choose(chooser, None))

    def laws_of(self, cases: Cases) -> Mapping[str, Sequence[int]]:
        """The rows that test each law."""
        return {self.laws[0]: range(len(cases))}

    def applicable(self, cases: Cases) -> Cases:
        """Those cases that the function takes, and that meet the law's premise."""
        return cases

    def joined(self, singles: Sequence[Cases]) -> Sequence[Cases]:
        """The same cases in as few batches as can be."""
        return singles

    def rank(self, case: Cases) -> Any:
        """Of two counterexamples, that of lower rank is shown."""
        return 0

    def length(self, case: Cases) -> int | None:
        return None

    def neighbours(self, case: Cases) -> Cases | None:
        """Other cases that may show the same fault better."""
        return None

    def telling_length(self, law: str) -> float:
        """Up to which length noisy cases make `law` inconclusive."""
        return float("inf")

    def overflowed(self, cases: Cases, part: int) -> Sequence[int]:
        """Of cases that are not finite, those whose outputs merely outgrew their dtype."""
        return ()

    def rescaled(self, cases: Cases, factor: float) -> Cases | None:
        """The cases with their inputs a little larger, if they are numbers that allow it."""
        return None

    def untied(self, case: Cases, seed: int) -> Cases | None:
        """The case with its ties broken at random, if its inputs are numbers that allow it."""
        return None

    def rounding_bound(self, case: Cases, part: int, counts: Callable[[Tensor], Tensor]) -> float:
        """For code that no rerun reaches into. `counts` leaves out masks, given typical outputs."""
        return 0.0

    def untested(self) -> Sequence[str]:
        """The laws that the cases leave a part of untried, so that they cannot pass."""
        return ()

    def faults(self) -> Sequence[str]:
        """Why the check fails whatever its cases show."""
        return ()

    def notes(self) -> Sequence[str]:
        """What the report should warn of, once the search is over."""
        return ()
