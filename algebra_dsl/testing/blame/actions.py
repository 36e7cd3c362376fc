"""Name the layer that breaks an equivariance, without being told how hidden layers transform.

A layer is suspected if its inputs keep the law and its outputs do not, as far as a lens shows. It
is named if a disturbance of its outputs reaches the result unmended, and if it still breaks the law
when it is handed inputs that the action itself has moved.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.actions.verification import gap
from algebra_dsl.laws.equivariance import ActionClaim
from algebra_dsl.laws.moved import Moved, MovedClaim
from algebra_dsl.nn.modes import seeded
from algebra_dsl.nn.recording import Alter, LayerCall, recorded
from algebra_dsl.nn.trees import tensor_list, with_tensors
from algebra_dsl.testing.blame.lenses import lens_for
from algebra_dsl.testing.search import Search

_BATCH_SIZES = (3, 5, 7, 11, 13)
"""Sizes that few other axes have, so that a layer's batch axis can be told."""
_MOST_MOTIONS = 4
_MOST_SUSPECTS = 8
_JUMP = 8
_MENDED = 1e-4
"""An error that falls by this factor was mended, and did not only fade."""
_UNSEEN = "no layer can be seen to break it. Check the action on the outputs."


def find_layer(module: nn.Module, search: Search) -> tuple[str | None, str]:
    """The earliest layer that a failing generator leads to, and why; or None, and why not."""
    claim = search.claim
    assert isinstance(claim, MovedClaim)
    cases = {case.motion: case for case in reversed(search.violated)}
    shortest = min(motion.length for motion in cases)
    chosen = [case for motion, case in cases.items() if motion.length == shortest]
    chosen = chosen[-(2 if claim.is_heavy else _MOST_MOTIONS) :]
    found = [_answer(module, claim, case) for case in chosen]
    # A doubt about a layer outweighs another motion's verdict on it, or on a later one.
    _, name, note = min(found, key=lambda each: (each[0], each[1] is not None))
    return name, note


def _answer(module: nn.Module, claim: MovedClaim, case: Moved) -> tuple[float, str | None, str]:
    answers = []
    for each in claim.for_layers(case):
        answers.append(_Inquiry(module, claim, each).answer())
        if answers[-1][2] != _UNSEEN:
            break
    return answers[-1]


class _Inquiry:
    def __init__(self, module: nn.Module, claim: MovedClaim, case: Moved) -> None:
        self._module, self._claim, self._motion = module, claim, case.motion
        self._batch = case.inputs
        if case.is_separable and isinstance(claim, ActionClaim):
            taken = {size for each in tensor_list(case.inputs) for size in each.shape[1:]}
            sizes = _BATCH_SIZES[0 if claim.is_heavy else 1 :]
            size = next((size for size in sizes if size not in taken), sizes[0])
            others = claim.examples.select([k % claim.examples.count for k in range(size)])
            pairs = zip(tensor_list(case.inputs), tensor_list(others), strict=True)
            joined = (a if a.shape == b.shape else torch.cat([a[:1], b[1:]]) for a, b in pairs)
            self._batch = with_tensors(others, joined)
        self._moved = claim.moves(self._motion, self._batch)
        self._lens = lens_for(claim, replace(case, inputs=self._batch), self._moved)
        with seeded(0):  # Dropout then differs between the sides, and not between the runs.
            self._before = self._record(self._batch, self._lens.summary)
            self._after = self._record(self._moved, self._lens.summary)

    def answer(self) -> tuple[float, str | None, str]:
        """The place of the guilty call, its layer and the evidence; or None and the reason."""
        readings = self._compared(self._after, self._lens.read)
        if not readings:
            return (
                math.inf,
                None,
                "the layers could not be compared: they are hidden, or others ran.",
            )
        for place in [at for at, call in enumerate(readings) if _breaks(call)][:_MOST_SUSPECTS]:
            call = readings[place]
            if not self._reaches_output(place, readings):
                continue
            onset = _onset(call, readings[:place])
            if not call.name and next(self._module.children(), None) is not None:
                note = "no layer is singled out, so look at the model's own `forward`."
                return math.inf, None, note + onset
            if self._lens.needs_second_test and not self._breaks_on_right_inputs(place, readings):
                return place, None, f"the fault shows at `{call.name}`, but may lie before it."
            before, after = (max(x.change for x in side) for side in (call.inputs, call.outputs))
            evidence = (
                f"under g = {self._motion}, {self._lens.measure} change by {before:.1g} at its "
                f"inputs, and by {after:.1g} at its outputs."
            )
            return place, call.name, evidence + onset
        if not all(each.is_kept for each in readings[0].inputs):
            return math.inf, None, "what reaches the first layer is not moved by an orthogonal map."
        return math.inf, None, _UNSEEN

    def _compared(self, calls: list[LayerCall], read: Any) -> list[LayerCall]:
        """With a `Reading` of each tensor against the unmoved run. Empty, if they don't match."""
        layouts = [
            [(c.name, len(c.inputs), len(c.outputs)) for c in run] for run in (self._before, calls)
        ]
        if layouts[0] != layouts[1]:
            return []
        return [
            replace(
                a,
                inputs=[*map(read, a.inputs, b.inputs)],
                outputs=[*map(read, a.outputs, b.outputs)],
            )
            for a, b in zip(self._before, calls, strict=True)
        ]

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
            moved = self._compared(self._record(self._batch, self._lens.summary, alter), gap)
        if not moved:
            return False
        size = max(each.change for each in suspect.outputs)
        mended = any(
            felt > _MENDED
            and reading.is_telling
            and reading.is_kept
            and reading.change < _MENDED * size
            for first, second in zip(moved[place + 1 :], readings[place + 1 :], strict=True)
            for felt, reading in zip(
                first.inputs + first.outputs, second.inputs + second.outputs, strict=True
            )
        )
        return not mended and (place == len(readings) - 1 or any(moved[-1].outputs))

    def _breaks_on_right_inputs(self, place: int, readings: list[LayerCall]) -> bool:
        """An earlier fault may be too small for the lens, or masked, and only show here."""
        suspect, inputs = readings[place], self._right_inputs(place)
        if inputs is None:
            return False

        def alter(name: str, turn: int, given: list[Tensor]) -> list[Tensor] | None:
            is_there = (name, turn, len(given)) == (suspect.name, suspect.turn, len(inputs))
            return [each.contiguous() for each in inputs] if is_there else None

        with seeded(0), recorded(self._module, self._lens.summary, alter_inputs=alter) as calls:
            self._claim.subject(self._moved)
        again = map(self._lens.read, self._before[place].outputs, calls[place].outputs)
        least = max(each.change for each in suspect.outputs) / _JUMP
        return any(not each.is_kept and each.change > least for each in again)

    def _right_inputs(self, place: int) -> list[Tensor] | None:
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
        inputs = []
        for first, second in zip(before[place].inputs, after[place].inputs, strict=True):
            if second is None:
                return None
            flat = first.flatten()
            shaped = (
                pair for pair in earlier if first.ndim == 2 and torch.equal(pair[0].flatten(), flat)
            )
            expected = self._lens.expected(*next(shaped, (first, second)))
            if expected is None:
                return None
            inputs.append(expected.reshape(second.shape))
        return inputs

    def _record(self, batch: Any, summary: Any, alter: Alter | None = None) -> list[LayerCall]:
        with recorded(self._module, summary, alter_outputs=alter) as calls:
            result = self._claim.subject(batch)
        if calls and self._claim.subject.function is not self._module:
            calls.append(LayerCall("", 0, [], [*map(summary, tensor_list(result))]))
        return calls


def _onset(culprit: LayerCall, earlier: list[LayerCall]) -> str:
    """Where a fault between the layers of `culprit` first shows, as a sentence."""
    for call in earlier:
        is_inside = not culprit.name or call.name.startswith(f"{culprit.name}.")
        if is_inside and any(each.is_telling and not each.is_kept for each in call.inputs):
            return f" The fault first shows in what `{call.name}` is given."
    return ""


def _breaks(call: LayerCall) -> bool:
    if not call.inputs or not all(each.is_kept for each in call.inputs):
        return False
    least = _JUMP * max(each.change for each in call.inputs)
    return any(x.is_telling and not x.is_kept and x.change > least for x in call.outputs)
