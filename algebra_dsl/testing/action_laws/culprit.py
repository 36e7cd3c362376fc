"""Name the layer that breaks an equivariance, without knowing how hidden layers transform.

The inner products between the activations of a batch's examples, their Gram matrix, are unchanged
exactly if the group moves those activations by one orthogonal map. A layer is named if its inputs
pass this test, its outputs fail it, and the failure reaches the output with nothing mending it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.actions.groups import Motion
from algebra_dsl.actions.verification import gap
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.judge import Judge
from algebra_dsl.nn import precision
from algebra_dsl.nn.modes import seeded
from algebra_dsl.nn.trees import map_tensors, tensors_of
from algebra_dsl.testing.action_laws.sides import Sides
from algebra_dsl.testing.layers import LayerCall, recorded

_BATCH_SIZES = (7, 11, 13, 5)
"""Sizes that few other axes have, so that a layer's batch axis can be told."""
_MOST_FAILURES = 8
_MOST_SUSPECTS = 16
_MARGIN = 4
_MENDED = 1e-4
"""An error that falls by this factor was mended, and did not only fade."""


@dataclass(frozen=True)
class Failure:
    motion: Motion
    row: int


@dataclass(frozen=True)
class _Reading:
    """How much the Gram matrix of one tensor changes, and how much rounding could change it."""

    change: float
    noise: float
    is_batch: bool

    @property
    def is_kept(self) -> bool:
        return self.change <= self.noise

    @property
    def is_broken(self) -> bool:
        return self.is_batch and self.change > 2 * self.noise


def find_layer(
    module: nn.Module, sides: Sides, judge: Judge, failures: Sequence[Failure]
) -> tuple[str | None, str]:
    """The earliest layer that any of the `failures` leads to, and why; or None, and why not."""
    found = [_Inquiry(module, sides, judge, each).answer() for each in failures[:_MOST_FAILURES]]
    _, name, note = min(found, key=lambda each: (each[1] is None, each[0]))
    return name, note


class _Inquiry:
    def __init__(self, module: nn.Module, sides: Sides, judge: Judge, failure: Failure) -> None:
        self._module, self._sides, self._judge, self._motion = module, sides, judge, failure.motion
        taken = {size for each in tensors_of(sides.inputs).values() for size in each.shape[1:]}
        size = next((size for size in _BATCH_SIZES if size not in taken), _BATCH_SIZES[0])
        self._batch = sides.select([(failure.row + k) % sides.count for k in range(size)])
        self._count = len(next(iter(tensors_of(self._batch).values())))
        self._calls: list[LayerCall] = []
        self._plain: list[Tensor] = []
        self._least_noise = 1e-12

    def answer(self) -> tuple[int, str | None, str]:
        """The place of the guilty call, its layer and the evidence; or 0, None and the reason."""
        readings = self._read()
        if not readings:
            return 0, None, "the layers could not be compared: they are hidden, or others ran."
        suspects = [
            place
            for place, call in enumerate(readings)
            if call.inputs
            and all(each.is_kept for each in call.inputs)
            and any(each.is_broken for each in call.outputs)
        ]
        for place in suspects[:_MOST_SUSPECTS]:
            call = readings[place]
            if not self._reaches_output(place, readings):
                continue
            if not call.name and next(self._module.children(), None) is not None:
                return 0, None, "no layer is singled out, so look at the model's own `forward`."
            if self._follows_another_action(place):
                note = f"the fault shows at `{call.name}`, but may lie in a layer before it."
                return 0, None, note
            before = max(each.change for each in call.inputs)
            after = max(each.change for each in call.outputs if each.is_broken)
            evidence = (
                f"under g = {self._motion}, the inner products between examples change by "
                f"{before:.1g} at its inputs, and by {after:.1g} at its outputs."
            )
            return place, call.name, evidence
        if not all(each.is_kept for each in readings[0].inputs):
            return 0, None, "what reaches the first layer is not moved by an orthogonal map."
        return 0, None, "no layer can be seen to break it. Check the action on the outputs."

    def _read(self) -> list[LayerCall]:
        """The calls with a `_Reading` for each tensor. None, if the runs cannot be matched."""
        runs = [self._rerun(self._both, seed) for seed in (None, 1, 2)]
        if not runs[0] or any(len(run) != len(runs[0]) for run in runs):
            return []
        self._plain = [before for before, _ in runs[0]]
        readings = []
        for (lhs, rhs), *moved in zip(*runs, strict=True):
            scale = float(torch.maximum(lhs.abs().max(), rhs.abs().max())) or 1.0
            shifts = (float((a - b - (lhs - rhs)).abs().max()) / scale for a, b in moved)
            noise = _MARGIN * max(shifts) + self._least_noise
            change = float((lhs - rhs).abs().max().nan_to_num(torch.inf)) / scale
            readings.append(_Reading(change, noise, lhs.ndim == 2))
        return self._by_call(readings)

    def _both(self) -> list[tuple[Tensor, Tensor]]:
        with seeded(0):  # Dropout then differs between the sides, and not between the reruns.
            before = self._record(self._batch)
            after = self._record(self._sides.moves(self._motion, self._batch))
        grams = _flattened(before), _flattened(after)
        shapes = [[each.shape for each in side] for side in grams]
        names = [[call.name for call in side] for side in (before, after)]
        if names[0] != names[1] or shapes[0] != shapes[1]:
            return []
        self._calls = before
        return list(zip(*grams, strict=True))

    def _reaches_output(self, place: int, readings: list[LayerCall]) -> bool:
        """Disturb this call's output: the result must change, and no tensor that keeps the law."""

        def disturbed(values: Tensor) -> Tensor:
            if not values.is_floating_point():
                return values
            waves = torch.arange(values.numel(), device=values.device).view(values.shape).sin()
            return values + values.abs().mean() * waves.to(values.dtype)

        def alter(at: int, output: Any) -> Any:
            return map_tensors(disturbed, output) if at == place else None

        def run() -> list[tuple[Tensor, Tensor]]:
            with seeded(0):
                return [(each, each) for each in _flattened(self._record(self._batch, alter))]

        grams = [each for each, _ in self._rerun(run, None)]
        if len(grams) != len(self._plain):
            return False
        moved = self._by_call([gap(a, b) > 1e-9 for a, b in zip(grams, self._plain, strict=True)])
        size = max(each.change for each in readings[place].outputs if each.is_broken)
        mended = any(
            changed and reading.is_kept and reading.change < _MENDED * size
            for flags, call in zip(moved[place + 1 :], readings[place + 1 :], strict=True)
            for changed, reading in zip(_flattened([flags]), _flattened([call]), strict=True)
        )
        return not mended and (place == len(readings) - 1 or any(moved[-1].outputs))

    def _follows_another_action(self, place: int) -> bool:
        """Whether this layer commutes with the given action, and its input has stopped following.

        A shift by one pixel is orthogonal, so it would only show in the right layer after it.
        """
        sides, kept = self._sides, []
        for batch in (self._batch, sides.moves(self._motion, self._batch)):
            with recorded(self._module) as calls:
                sides.call(batch)
            kept.append(calls[place])
        if len(kept[0].inputs) != 1 or len(kept[0].outputs) != 1:
            return False
        layer = self._module.get_submodule(kept[0].name)
        (before,), (after,) = kept[0].inputs, kept[1].inputs
        try:
            expected = sides.moves(self._motion, before)
            answer = sides.moves(self._motion, kept[0].outputs[0])
            error = gap(layer(expected.clone()), answer)
        except (AlgebraError, RuntimeError, TypeError):
            return False
        allowed = 4 * precision.uncertainty(before.dtype)
        if not before.is_floating_point() or error > allowed or gap(before, after) <= allowed:
            return False
        # The channels may be mixed as well, along one axis or two.
        channels = [axis for axis in range(1, before.ndim) if self._is_unmoved(before, axis)]
        return all(
            gap(after.square().sum(axes), expected.square().sum(axes)) > allowed
            for axes in [*combinations(channels, 1), *combinations(channels, 2)]
        )

    def _is_unmoved(self, values: Tensor, axis: int) -> bool:
        """Whether the action treats each slice along `axis` on its own."""
        move = partial(self._sides.moves, self._motion)
        try:
            return gap(move(values.narrow(axis, 0, 1)), move(values).narrow(axis, 0, 1)) < 1e-3
        except AlgebraError:
            return False

    def _rerun(self, compute: Any, seed: int | None) -> Sequence[tuple[Tensor, Tensor]]:
        return self._judge.rerun(compute, seed, False)[0] or []

    def _record(self, batch: Any, *alter: Any) -> list[LayerCall]:
        with recorded(self._module, self._gram, *alter) as calls:
            result = self._sides.call(batch)
        if calls and calls[-1].name:  # The function is a method, and the module's hooks slept.
            calls.append(LayerCall("", [], [self._gram(t) for t in tensors_of(result).values()]))
        return calls

    def _gram(self, values: Tensor) -> Tensor:
        """Flat, if the batch is not surely the first axis: a change then proves nothing."""
        is_batch = values.shape[:1] == (self._count,)
        examples = self._count if values.numel() % self._count == 0 else 1
        rows = precision.as_rows(values.reshape(examples, -1))
        self._least_noise = max(self._least_noise, precision.uncertainty(rows.dtype) / 4)
        rows = rows.double().nan_to_num(torch.nan, 0, 0)
        gram = rows @ rows.T
        return gram if is_batch else gram.flatten()

    def _by_call(self, values: list[Any]) -> list[LayerCall]:
        rest = iter(values)
        return [
            LayerCall(
                call.name, [next(rest) for _ in call.inputs], [next(rest) for _ in call.outputs]
            )
            for call in self._calls
        ]


def _flattened(calls: Sequence[LayerCall]) -> list[Any]:
    return [each for call in calls for each in (*call.inputs, *call.outputs)]
