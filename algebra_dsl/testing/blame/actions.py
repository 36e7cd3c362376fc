"""Name the layer that breaks an equivariance, without being told how hidden layers transform.

The inner products between the activations of a batch's examples, their Gram matrix, are unchanged
exactly if the group moves those activations by one orthogonal map. A layer is suspected if its
inputs pass this test and its outputs fail it. It is named if, besides, its inputs are seen to
follow the action itself, and a disturbance of its outputs reaches the result unmended.

Where a move makes the inputs longer, the entries that were there must simply stay as they were.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.actions.verification import gap
from algebra_dsl.laws.equivariance import ActionClaim, Moved
from algebra_dsl.nn.modes import seeded
from algebra_dsl.nn.precision import as_rows, epsilon
from algebra_dsl.nn.recording import Alter, LayerCall, recorded
from algebra_dsl.nn.trees import tensor_list, with_tensors
from algebra_dsl.testing.blame.hidden_actions import follows
from algebra_dsl.testing.search import Search

_BATCH_SIZES = (5, 7, 11, 13)
"""Sizes that few other axes have, so that a layer's batch axis can be told."""
_MOST_MOTIONS = 4
_MOST_SUSPECTS = 8
_JUMP = 8
_MENDED = 1e-4
"""An error that falls by this factor was mended, and did not only fade."""


@dataclass(frozen=True)
class _Reading:
    """How much the summary of one tensor changes, and how much rounding could change it."""

    change: float
    noise: float
    is_telling: bool

    @property
    def is_kept(self) -> bool:
        return self.change <= self.noise


def find_layer(module: nn.Module, search: Search) -> tuple[str | None, str]:
    """The earliest layer that a failing generator leads to, and why; or None, and why not."""
    claim = search.claim
    assert isinstance(claim, ActionClaim)
    cases = {case.motion: case for case in reversed(search.violated)}
    shortest = min(motion.length for motion in cases)
    chosen = [case for motion, case in cases.items() if motion.length == shortest]
    found = [_Inquiry(module, claim, case).answer() for case in chosen[-_MOST_MOTIONS:]]
    _, name, note = min(found, key=lambda each: (each[1] is None, each[0]))
    return name, note


class _Inquiry:
    def __init__(self, module: nn.Module, claim: ActionClaim, case: Moved) -> None:
        self._module, self._claim, self._motion = module, claim, case.motion
        self._batch = case.inputs
        if case.is_separable:
            taken = {size for each in tensor_list(case.inputs) for size in each.shape[1:]}
            size = next((size for size in _BATCH_SIZES if size not in taken), _BATCH_SIZES[0])
            others = claim.examples.select([k % claim.examples.count for k in range(size)])
            pairs = zip(tensor_list(case.inputs), tensor_list(others), strict=True)
            joined = (a if a.shape == b.shape else torch.cat([a[:1], b[1:]]) for a, b in pairs)
            self._batch = with_tensors(others, joined)
        self._moved = claim.moves(self._motion, self._batch)
        before, after = (
            sum(x.numel() for x in tensor_list(each)) for each in (self._batch, self._moved)
        )
        self._grows, self._count = after > before, len(tensor_list(self._batch)[0])
        self._summary = Tensor.clone if self._grows else self._gram
        self._noise = 0.0
        with seeded(0):  # Dropout then differs between the sides, and not between the runs.
            self._before = self._record(self._batch, self._summary)
            self._after = self._record(self._moved, self._summary)

    def answer(self) -> tuple[int, str | None, str]:
        """The place of the guilty call, its layer and the evidence; or 0, None and the reason."""
        readings = self._compared(self._after)
        if not readings:
            return 0, None, "the layers could not be compared: they are hidden, or others ran."
        for place in [at for at, call in enumerate(readings) if _breaks(call)][:_MOST_SUSPECTS]:
            call = readings[place]
            if not self._reaches_output(place, readings):
                continue
            if not call.name and next(self._module.children(), None) is not None:
                return 0, None, "no layer is singled out, so look at the model's own `forward`."
            if not (self._grows or self._gets_moved_inputs(place)):
                return 0, None, f"the fault shows at `{call.name}`, but may lie before it."
            before, after = (max(x.change for x in side) for side in (call.inputs, call.outputs))
            measure = "the old entries" if self._grows else "the inner products between examples"
            evidence = (
                f"under g = {self._motion}, {measure} change by {before:.1g} at its inputs, and "
                f"by {after:.1g} at its outputs."
            )
            return place, call.name, evidence
        if not all(each.is_kept for each in readings[0].inputs):
            return 0, None, "what reaches the first layer is not moved by an orthogonal map."
        return 0, None, "no layer can be seen to break it. Check the action on the outputs."

    def _compared(self, calls: list[LayerCall]) -> list[LayerCall]:
        """With a `_Reading` of each tensor against the unmoved run. Empty, if they don't match."""
        layouts = [
            [(c.name, len(c.inputs), len(c.outputs)) for c in run] for run in (self._before, calls)
        ]
        if layouts[0] != layouts[1]:
            return []
        return [
            replace(
                a,
                inputs=[*map(self._read, a.inputs, b.inputs)],
                outputs=[*map(self._read, a.outputs, b.outputs)],
            )
            for a, b in zip(self._before, calls, strict=True)
        ]

    def _read(self, before: Tensor, after: Tensor) -> _Reading:
        if not self._grows:
            return _Reading(gap(before, after), self._noise, before.ndim == 2)
        if before.ndim != after.ndim:
            return _Reading(1.0, 0.0, False)
        starts = tuple(slice(size) for size in before.shape)
        ends = tuple(slice(-size, None) for size in before.shape)
        change = min(gap(before, after[corner]) for corner in (starts, ends))
        return _Reading(change, min(256 * epsilon(before.dtype.to_real()), 0.02), True)

    def _reaches_output(self, place: int, readings: list[LayerCall]) -> bool:
        """Disturb this call's output: the result must change, and no tensor that keeps the law."""
        suspect = readings[place]

        def disturbed(values: Tensor) -> Tensor:
            if not values.is_floating_point():
                return values
            waves = torch.arange(values.numel(), device=values.device).view(values.shape).sin()
            return values + values.abs().mean() * waves.to(values.dtype)

        def alter(name: str, turn: int, outputs: list[Tensor]) -> list[Tensor] | None:
            return (
                [*map(disturbed, outputs)] if (name, turn) == (suspect.name, suspect.turn) else None
            )

        with seeded(0):
            moved = self._compared(self._record(self._batch, self._summary, alter))
        if not moved:
            return False
        size = max(each.change for each in suspect.outputs)
        mended = any(
            not felt.is_kept and reading.is_kept and reading.change < _MENDED * size
            for first, second in zip(moved[place + 1 :], readings[place + 1 :], strict=True)
            for felt, reading in zip(
                first.inputs + first.outputs, second.inputs + second.outputs, strict=True
            )
        )
        return not mended and (
            place == len(readings) - 1 or any(x.change for x in moved[-1].outputs)
        )

    def _gets_moved_inputs(self, place: int) -> bool:
        """A flat input is judged in the shape that it had before it was flattened."""
        sizes: list[int] = [*self._record(self._batch, Tensor.numel)[place].inputs]
        before, after = (
            self._record(batch, lambda x: x.clone() if x.numel() in sizes else None)[: place + 1]
            for batch in (self._batch, self._moved)
        )
        earlier = [
            (u, v)
            for a, b in zip(before, after, strict=True)
            for u, v in zip(a.inputs + a.outputs, b.inputs + b.outputs, strict=True)
            if u is not None and v is not None and u.ndim > 2
        ]
        for first, second in zip(before[place].inputs, after[place].inputs, strict=True):
            if second is None:
                return False
            flat = first.flatten()
            shaped = (
                pair for pair in earlier if first.ndim == 2 and torch.equal(pair[0].flatten(), flat)
            )
            if not follows(self._claim.moves, self._motion, *next(shaped, (first, second))):
                return False
        return True

    def _record(self, batch: Any, summary: Any, alter: Alter | None = None) -> list[LayerCall]:
        with recorded(self._module, summary, alter_outputs=alter) as calls:
            result = self._claim.subject(batch)
        if calls and calls[-1].name:  # The function is a method, and the module's hooks slept.
            calls.append(LayerCall("", 0, [], [*map(summary, tensor_list(result))]))
        return calls

    def _gram(self, values: Tensor) -> Tensor:
        """Flat, if the batch is not surely the first axis: a change then proves nothing."""
        examples = self._count if values.numel() % self._count == 0 else 1
        rows = as_rows(values.reshape(examples, values.numel() // examples))
        self._noise = max(
            self._noise, min(32 * epsilon(rows.dtype), epsilon(rows.dtype) / 2 + 4e-6)
        )
        rows = rows.double().nan_to_num(torch.nan, 0, 0)
        gram = rows @ rows.T
        return gram if values.shape[:1] == (self._count,) else gram.flatten()


def _breaks(call: LayerCall) -> bool:
    if not call.inputs or not all(each.is_kept for each in call.inputs):
        return False
    least = _JUMP * max(each.change for each in call.inputs)
    return any(x.is_telling and not x.is_kept and x.change > least for x in call.outputs)
