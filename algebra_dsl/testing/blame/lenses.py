"""Ways to see whether a hidden tensor still keeps the law, without being told how it moves."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.actions.groups import Shuffles
from algebra_dsl.actions.renumbering import on_outputs, renumbers
from algebra_dsl.actions.verification import gap
from algebra_dsl.laws.equivariance import ActionClaim
from algebra_dsl.laws.moved import Moved, MovedClaim
from algebra_dsl.nn.graphs import Graph
from algebra_dsl.nn.precision import as_rows, epsilon
from algebra_dsl.nn.trees import tensor_list
from algebra_dsl.testing.blame.hidden_actions import expected_after

_MOST_ROWS = 32


@dataclass(frozen=True)
class Reading:
    """How much the summary of one tensor changes, and how much rounding could change it."""

    change: float
    noise: float
    is_telling: bool = True
    """Whether a change means that the law is broken there."""

    @property
    def is_kept(self) -> bool:
        return self.change <= self.noise


class Lens(ABC):
    measure: str
    """What it looks at, for the report."""
    needs_second_test = True

    def __init__(self, claim: MovedClaim, case: Moved) -> None:
        self._claim, self._case = claim, case
        self._unit = epsilon(torch.float64)

    def summary(self, values: Tensor) -> Tensor:
        """What to keep of a tensor."""
        self._unit = max(self._unit, epsilon(values.dtype.to_real()))
        return self._summary(values)

    @abstractmethod
    def read(self, before: Tensor, after: Tensor) -> Reading:
        """From the summaries for the inputs and for the moved inputs."""

    def expected(self, before: Tensor, after: Tensor) -> Tensor | None:
        """A suspect's input as the action would have moved it; None if `after` is not near that."""
        return expected_after(self._claim.moves, self._case.motion, before, after)

    @abstractmethod
    def _summary(self, values: Tensor) -> Tensor: ...

    @property
    def _noise(self) -> float:
        return min(256 * self._unit, 0.02)


class InnerProducts(Lens):
    """Those between the examples stay exactly if one orthogonal map moves every example."""

    measure = "the inner products between examples"

    def read(self, before: Tensor, after: Tensor) -> Reading:
        # Each is a long sum, in which rounding errors average out.
        noise = min(32 * self._unit, self._unit / 2 + 4e-6)
        return Reading(gap(before, after), noise, before.ndim == 2)

    def _summary(self, values: Tensor) -> Tensor:
        """Flat, if the batch is not surely the first axis: a change then proves nothing."""
        count = len(tensor_list(self._case.inputs)[0])
        if self._case.rows is None and values.ndim:  # The rows are the parts of one example.
            values = values[:_MOST_ROWS]
            count = len(values) or 1
        examples = count if values.numel() % count == 0 else 1
        rows = as_rows(values.reshape(examples, values.numel() // examples))
        rows = rows.double().nan_to_num(torch.nan, 0, 0)
        products = rows @ rows.T
        return products if values.shape[:1] == (count,) else products.flatten()


class SortedRows(Lens):
    """Where nodes are renumbered, a tensor with a row for each node or edge keeps its rows."""

    measure = "the rows, in whichever order,"

    def read(self, before: Tensor, after: Tensor) -> Reading:
        return Reading(gap(before, after), self._noise)

    def expected(self, before: Tensor, after: Tensor) -> Tensor | None:
        if not renumbers(self._claim.moves):
            return super().expected(before, after)
        graph = Graph(self._case.inputs)
        if not before.is_floating_point() or before.shape[:1] != (graph.nodes,):
            return after
        mover = on_outputs(self._claim.moves, graph).movers[self._case.motion[0].group]
        moved = mover.move(self._case.motion, before)
        return moved if gap(moved, after) <= self._noise else None

    def _summary(self, values: Tensor) -> Tensor:
        if not (values.is_floating_point() and values.ndim):  # Indices change with the numbering.
            return torch.zeros((), device="cpu")
        return values.detach().sort(0).values


class OldEntries(Lens):
    """Where a move adds, drops or replaces a part, the entries for the rest stay as they were."""

    measure = "the entries that should stay"
    needs_second_test = False

    def read(self, before: Tensor, after: Tensor) -> Reading:
        pair = self._claim.aligned(self._case, before, after)
        if pair is None:  # A weight that is passed along is the same on both sides.
            return Reading(gap(before, after), self._noise, is_telling=False)
        return Reading(gap(*pair), self._noise)

    def _summary(self, values: Tensor) -> Tensor:
        return values.detach().clone()


def lens_for(claim: MovedClaim, case: Moved, moved: Any) -> Lens:
    before, after = (sum(x.numel() for x in tensor_list(each)) for each in (case.inputs, moved))
    if after > before or not isinstance(claim, ActionClaim):
        return OldEntries(claim, case)
    shuffles = any(isinstance(step.group, Shuffles) for step in case.motion)
    return SortedRows(claim, case) if claim.is_whole and shuffles else InnerProducts(claim, case)
