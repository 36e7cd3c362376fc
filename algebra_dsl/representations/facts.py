"""A group or monoid, with what the symbolic engine knows of it, each fact asked for once."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import cached_property

import numpy as np

from algebra_dsl.budget import Meter
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations.ball import Ball
from algebra_dsl.representations.finite.elements import MOST_ELEMENTS, Elements
from algebra_dsl.symbolic import Answer, Budget, Engine
from algebra_dsl.theory import Letters, Theory

DEFAULT_BUDGET = Budget(seconds=40.0, megabytes=1500.0)

_BALL_SIZE = 1_000
_LARGEST_WHOLE_BALL = 20_000
_BYTES_PER_ELEMENT = 2_000
_MOST_OPEN_QUESTIONS = 10


class TheoryFacts:
    def __init__(self, theory: Theory, seed: int = 0, budget: Budget | None = None) -> None:
        if not theory.has_words or not theory.generators:
            raise AlgebraError(
                f"{theory.name} is not a group, monoid or Lie algebra given by generators",
                hint="Matrices stand for generators, as in `<a, b | a^2, b^3, (a b)^5>`.",
            )
        self.theory = theory
        self.seed = seed
        self.budget = budget or DEFAULT_BUDGET
        self.rng = np.random.default_rng(seed)
        self.engine = Engine(theory, replace(self.budget, seconds=self.budget.seconds / 4))
        self._deadline = time.thread_time() + self.budget.seconds
        self._open_questions = 0

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.thread_time(), 0.0)

    @property
    def meter(self) -> Meter:
        return Meter(self.budget)

    def about(self, theory: Theory, share: float = 1.0) -> TheoryFacts:
        """The facts about another theory, with a share of the time that is left."""
        seconds = max(share * self.seconds_left, self.budget.seconds / 100)
        return TheoryFacts(theory, self.seed, replace(self.budget, seconds=seconds))

    @cached_property
    def order(self) -> int | str:
        return self.engine.order()

    @property
    def size(self) -> int | None:
        """The order, if it is known to be finite."""
        return self.order if isinstance(self.order, int) else None

    @cached_property
    def action(self) -> PointMaps | None:
        """Faithful, and on the elements for a monoid."""
        return None if self.size is None else self.engine.faithful_action()

    @cached_property
    def is_finite_group(self) -> bool:
        """A monoid whose generators are all invertible counts too."""
        if self.theory.kind != "monoid" or self.action is None:
            return self.theory.kind == "group" and self.size is not None
        return bool((np.sort(self.action) == np.arange(self.action.shape[1])).all())

    @cached_property
    def elements(self) -> Elements | None:
        """A finite group's elements, if there are few enough to list."""
        most = min(MOST_ELEMENTS, self.budget.megabytes * 1e6 / _BYTES_PER_ELEMENT)
        if self.size is None or self.size > most or not self.is_finite_group or self.action is None:
            return None
        return Elements(self.action, self.size)

    @cached_property
    def ball(self) -> Ball:
        listed = self.theory.kind == "group" and self.elements is not None
        if not listed and self.size is not None and self.size <= _LARGEST_WHOLE_BALL:
            return Ball.grow(self.engine, self.size + 2, finite=True)
        return Ball.grow(self.engine, _BALL_SIZE)

    @cached_property
    def one_sided_inverse(self) -> Letters | None:
        """A word v u that is not 1 although u v is, which rules out faithful matrices."""
        if self.theory.kind != "monoid":
            return None
        units = (
            each.lhs + each.rhs for each in self.theory.relations if not (each.lhs and each.rhs)
        )
        turned = (word[cut:] + word[:cut] for word in units for cut in range(1, min(len(word), 16)))
        return next((word for word in turned if self.equal(word, ()) is Answer.NO), None)

    def equal(self, left: Letters, right: Letters) -> Answer:
        """After a few questions without an answer, no more are put."""
        if self._open_questions >= _MOST_OPEN_QUESTIONS:
            return Answer.UNKNOWN
        answer = self.engine.equal(left, right)
        self._open_questions += answer is Answer.UNKNOWN
        return answer
