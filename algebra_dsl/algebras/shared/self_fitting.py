"""Algebras that fit and round their own weights, where gradient descent would stall."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from algebra_dsl.algebras.base import Algebra
from algebra_dsl.theory.models import Call

Labelled = tuple[np.ndarray, np.ndarray]
"""Prepared inputs, and the output that each one, or each of its positions, should choose."""


@dataclass(frozen=True)
class TrainingData:
    """What there is to learn from besides the laws. It may be nothing."""

    training: Labelled | None = None
    validation: Labelled | None = None
    classes: Sequence[Any] = ()
    """The label of each output."""
    entries: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By operation, rows of its arguments and its result."""


class SelfFitting(Algebra[Tensor]):
    """Without a readout, its features score the classes.

    `fit` calls `learn` in place of descent, and polish calls `round`. Both get a copy on the CPU,
    and the trainer then judges the result by the ledger and by the validation examples.
    """

    has_readout = False
    takes_entries = False
    """Whether it learns from `examples` of operations whose elements are numbers."""

    @property
    @abstractmethod
    def is_rounded(self) -> bool: ...

    @abstractmethod
    def assign_outputs(self, labels: Sequence[Any], known: Sequence[Any]) -> list[Any]:
        """The label of each output: those that are `known`, and then at least the new `labels`."""

    @abstractmethod
    def learn(self, data: TrainingData, seed: int) -> None:
        """Set the weights afresh. They are not rounded afterwards."""

    @abstractmethod
    def round(self, data: TrainingData, seed: int) -> bool:
        """Move to a discrete solution of the laws near the weights, if one is found."""

    @abstractmethod
    def release(self) -> None:
        """Undo `round`, so that the weights can be trained again."""

    def accept_readout(self, call: Call) -> None:
        self.has_readout = True
