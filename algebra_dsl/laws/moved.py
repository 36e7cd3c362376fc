"""What the claims about moved inputs share: their cases, and the examples in those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Motion
from algebra_dsl.laws.claim import Claim, Sides
from algebra_dsl.laws.subject import Examples, Subject
from algebra_dsl.nn.trees import map_tensors, take_rows, tensor_list, tensors_of

EQUIVARIANCE = "equivariance"

_HEAVY_WEIGHTS = 1_000_000
_HEAVY_ENTRIES = 20_000


@dataclass(frozen=True)
class Moved:
    """Some examples of a batch of inputs, and the element that moves them."""

    motion: Motion
    inputs: Any
    rows: Sequence[int] | None = None
    """Of the outputs. With None, the whole batch is one case."""
    is_separable: bool = False
    outputs: Any = None
    """The function's outputs for `inputs`, if they are at hand."""

    def __len__(self) -> int:
        return 1 if self.rows is None else len(self.rows)

    def take(self, rows: Sequence[int]) -> Moved:
        kept = None if self.rows is None else [self.rows[row] for row in rows]
        if kept is None or not self.is_separable:
            return replace(self, rows=kept, outputs=None)
        return Moved(self.motion, take_rows(self.inputs, kept), range(len(kept)), True)

    def rows_of(self, pairs: Iterable[Sequence[Tensor]]) -> Sides:
        """Sides for the whole of `inputs`, with a row for each case."""
        rows = None if self.rows is None else list(self.rows)
        return [(lhs[rows], rhs[rows]) for lhs, rhs in pairs]

    def assignment(self) -> dict[str, Tensor]:
        """The inputs of the first case, by name."""
        inputs = tensors_of(self.inputs)
        count = next(iter(inputs.values())).shape[:1]
        return {
            f"x{path}": (
                each[self.rows[0]] if self.rows and each.shape[:1] == count else each
            ).cpu()
            for path, each in inputs.items()
        }


class MovedClaim(Claim[Moved]):
    """`computed` is the function's outputs for `inputs`, if they are at hand."""

    subject: Subject
    examples: Examples
    """Only a search has these."""
    laws = (EQUIVARIANCE,)
    has_given_inputs = True

    def __init__(self, subject: Subject, moves: Action, inputs: Any, computed: Any) -> None:
        self.subject, self.moves, self.computed = subject, moves, computed
        self.inputs = inputs if subject.trains else map_tensors(Tensor.detach, inputs)
        self._known: tuple[Sequence[int], Any] = ((), None)
        if not subject.trains:
            tensors = tensor_list(inputs)
            entries = sum(each.numel() for each in tensors) // len(tensors[0])
            weights = sum(x.numel() for each in subject.modules for x in each.parameters())
            self.is_heavy = weights > _HEAVY_WEIGHTS or entries > _HEAVY_ENTRIES

    def cases(self, motion: Motion, rows: Sequence[int], with_outputs: bool = False) -> Moved:
        """These examples of the inputs."""
        examples, outputs = self.examples, None
        inputs, apart = examples.select(rows), examples.is_separable
        kept = range(len(rows)) if apart else rows if examples.has_rows else None
        if with_outputs:
            is_known = self._known[1] is not None and (self._known[0] == [*rows] or not apart)
            self._known = [*rows], self._known[1] if is_known else self.subject(inputs)
            outputs = self._known[1]
        return Moved(motion, inputs, kept, apart, outputs)

    def aligned(self, case: Moved, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor] | None:
        """What must agree of a hidden tensor, where the move only adds to the inputs."""
        if before.ndim != after.ndim or any(map(int.__gt__, before.shape, after.shape)):
            return None
        starts = after[tuple(slice(size) for size in before.shape)]
        ends = after[tuple(slice(-size, None) for size in before.shape)]
        return before, starts if (starts == before).sum() >= (ends == before).sum() else ends

    def for_layers(self, case: Moved) -> Iterator[Moved]:
        """The cases on which to look for the layer at fault, until one shows where it lies."""
        yield case
