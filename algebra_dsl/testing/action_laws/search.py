"""The one test of f(g.x) = g.f(x)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import torch

from algebra_dsl.actions.claim import Equivariance
from algebra_dsl.actions.groups import Motion
from algebra_dsl.actions.verification import (
    idle_generators,
    idle_warning,
    require_examples_apart,
    verify_pair,
)
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.collapse import Separation
from algebra_dsl.laws.judge import TOO_NOISY, Judge, Trial, errors_of
from algebra_dsl.nn import precision
from algebra_dsl.nn.trees import map_tensors, read_batch, tensors_of, with_tensors
from algebra_dsl.testing.action_laws.culprit import Failure, find_layer
from algebra_dsl.testing.action_laws.sides import BATCH, Sides
from algebra_dsl.testing.isolation import device_of, isolated, module_of
from algebra_dsl.testing.options import name_of
from algebra_dsl.testing.results import Counterexample, LawResult, Report
from algebra_dsl.testing.small_entries import SmallEntries
from algebra_dsl.testing.tally import Tally
from algebra_dsl.testing.value_shrinking import Values, shrink_values

_EXAMPLES_PER_PRODUCT = 16
_LARGEST_BLUR = 1e-4
_MOST_ENTRIES_TO_SHRINK = 32


def check_action(
    function: Any,
    action: Any,
    *,
    inputs: Any = None,
    outputs: Any = None,
    tolerance: float | None = None,
    pairs: int | None = None,
    max_length: int | None = None,
    seed: int = 0,
    draws: int = 1,
) -> Report:
    """What `check` does for a function under an action."""
    if not callable(function):
        raise AlgebraError(f"cannot check a {type(function).__name__}, which is not a function")
    if action is None:
        hint = "Write `check(model, action, inputs=x)`, with one from `ad.action` or `ad.actions`."
        raise AlgebraError("`inputs` and `outputs` need an action", hint=hint)
    if inputs is None:
        hint = "Pass a batch that the function takes, as in `inputs=images`."
        raise AlgebraError("a check under an action needs `inputs`", hint=hint)
    claim = Equivariance(function, action, as_inputs(inputs, function), outputs, draws)
    with isolated(function, seed):
        search = ActionSearch(claim, tolerance, seed)
        require_examples_apart(search.sides.moves, search.sides.sample, "the inputs")
        require_examples_apart(search.sides.follows, search.sides.result, "the outputs")
        report = search.run(pairs, max_length).report()
    if search.is_vacuous:
        fault = "the action moves none of the inputs, so nothing was tested."
        return replace(report, faults=(fault,))
    return report


def as_inputs(inputs: Any, function: Any) -> Any:
    """Tensors are taken as they are. Arrays and lists go to the function's device and dtype."""
    batch, module = read_batch(inputs), module_of(function)
    own = {id(each) for each in tensors_of(inputs).values()}
    floats = (each for each in (module.parameters() if module else ()) if each.is_floating_point())
    dtype = next((each.dtype for each in floats), None)

    def placed(values: torch.Tensor) -> torch.Tensor:
        if id(values) in own:
            return values
        return values.to(dtype if values.is_floating_point() else None).to(device_of(function))

    return map_tensors(placed, batch)


class ActionSearch:
    """Tries each generator on every example, and products of generators on a few.

    Use it inside `isolated`. It refuses an action that breaks a relation of its group.
    """

    def __init__(self, claim: Equivariance, tolerance: float | None, seed: int) -> None:
        self.sides = sides = Sides(claim)
        self._seed, self._judge = seed, Judge(claim.function)
        self._tally = Tally("equivariance", tolerance)
        self._tolerance = tolerance
        if tolerance is None and claim.draws > 1:  # A rerun would draw other numbers.
            self._tolerance = 8 * max(precision.uncertainty(p.dtype) for p in sides.parts.values())
        self._small = SmallEntries()
        self._example: Counterexample | None = None
        self._failures: list[Failure] = []
        self._notes = self._vet_actions()

    @property
    def is_vacuous(self) -> bool:
        sides = self.sides
        generators = sum(len(group.generators) for group in sides.moves.movers)
        return len(self._idle) == generators and self.law().passed

    def run(self, pairs: int | None = None, max_length: int | None = None) -> ActionSearch:
        for motion, rows in self._cases(pairs, max_length):
            self._try(motion, rows)
        return self

    def law(self) -> LawResult:
        return self._tally.result(self._example, in_theory=False)

    def report(self, subject: Any = None, theory: str | None = None) -> Report:
        """`subject` is the user's function, if the claim's function only wraps it."""
        subject = subject or self.sides.function
        layer, layer_note = None, None
        if self._failures and (module := module_of(subject)) is not None:
            layer, layer_note = find_layer(module, self.sides, self._judge, self._failures)
        notes = list(self._notes)
        if self._judge.is_random and self._example:
            notes.append("two calls gave different outputs. If dropout is on, call `eval()`.")
        if self._tolerance is None and self.law().passed:
            notes += self._small.notes(list(self.sides.parts))
        if self.sides.unseen:
            notes.append(f"sampling noise hides differences under about {self.sides.unseen:.1g}.")
        return Report(
            name_of(subject),
            theory or self.sides.moves.name,
            self._seed,
            (self.law(),),
            self._constancy(),
            notes=tuple(notes),
            layer=layer,
            layer_note=layer_note,
        )

    def _vet_actions(self) -> list[str]:
        sides = self.sides
        found = verify_pair(
            sides.moves, sides.sample, sides.follows, sides.result, self._tolerance or 0.0
        )
        precisions = [
            mover.precision
            for action, data in ((sides.moves, sides.sample), (sides.follows, sides.result))
            for group in action.movers
            for mover, _ in action.pieces(group, data)
        ]
        blur = max([found.defect, *precisions])
        sides.blur = min(blur, _LARGEST_BLUR) * (blur > precision.uncertainty(torch.float64))
        self._idle = idle_generators(sides.moves, sides.sample)
        if self._idle and sides.count > BATCH:
            self._idle = idle_generators(sides.moves, sides.inputs)
        return [*found.notes, *([idle_warning(self._idle)] if self._idle else [])]

    def _cases(
        self, pairs: int | None, max_length: int | None
    ) -> Iterator[tuple[Motion, Sequence[int]]]:
        sides, random = self.sides, Random(self._seed)
        generators = [motion for group in sides.moves.movers for motion in group.basic()]
        products = [
            motion
            for motion in dict.fromkeys(sides.moves.trials(random))
            if motion not in generators
            and motion.length <= (max_length or math.inf)
            and not sides.is_still_under(motion)  # The identity would only water down the rate.
        ]
        share = pairs and -(-pairs // (len(generators) + len(products)))
        if sides.draws > 1:
            generators, products = [], (products or generators)[-2:]
        for motion in generators:
            rows = sorted(random.sample(range(sides.count), min(share or sides.count, sides.count)))
            yield from ((motion, batch) for batch in self._batches(rows))
        for motion in products:
            count = min(share or _EXAMPLES_PER_PRODUCT, sides.count)
            rows = random.sample(range(sides.count), count)
            yield from ((motion, batch) for batch in self._batches(rows))

    def _batches(self, rows: list[int]) -> list[list[int]]:
        size = BATCH if self.sides.is_separable else len(rows)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def _try(self, motion: Motion, rows: Sequence[int]) -> None:
        def compute(cases: list[int]) -> Any:
            return self.sides.of_rows(motion, [rows[case] for case in cases])

        trial = Trial(self._judge, compute, len(rows), self.sides.floors, self._tolerance)
        found = trial.found
        self._small.add(trial.sides)
        # Every generator that fails may lead to a layer, so each one's failure is confirmed.
        is_news = motion.length == 1 and all(each.motion != motion for each in self._failures)
        if self._example is None or is_news:
            witness = trial.confirm(found.errors.argsort(descending=True, stable=True).tolist())
            if witness is not None:
                self._failures.append(Failure(motion, rows[witness]))
                if self._example is None:
                    self._example = self._counterexample(motion, rows[witness], trial, witness)
        if self.sides.unseen >= 1 and self._example is None:
            found.outcomes = torch.full_like(found.outcomes, TOO_NOISY)
        self._tally.add(found.errors, found.outcomes, 1 << max(motion.length - 1, 0).bit_length())

    def _counterexample(self, motion: Motion, row: int, trial: Trial, case: int) -> Counterexample:
        sides = self.sides
        values: Values = {
            f"x{path}": each[row] if each.shape[:1] == (sides.count,) else each
            for path, each in tensors_of(sides.inputs).items()
        }
        error = float(trial.found.errors[case])
        if sides.is_separable and sides.draws == 1 and math.isfinite(error):
            small = self._shrunk(motion, values, error)
            simple = Trial(
                self._judge,
                partial(self._of_values, motion, small),
                1,
                sides.floors,
                self._tolerance,
            )
            if simple.confirm([0]) is not None:
                values, trial, case = small, simple, 0
        part = int(trial.found.parts[case])
        lhs, rhs = trial.sides[part]
        return Counterexample(
            f"the action of g = {motion}",
            ("f(g.x)", "g.f(x)"),
            (lhs[case], rhs[case]),
            float(trial.found.errors[case]),
            assignment={name: value.cpu() for name, value in values.items()},
            part=list(sides.parts)[part],
        )

    def _of_values(self, motion: Motion, values: Values, _cases: Any = None) -> Any:
        """The sides for one example, whose parts are `values`."""
        inputs = self.sides.inputs
        doubled = (
            torch.stack([value] * 2) if value.ndim < like.ndim else value
            for value, like in zip(values.values(), tensors_of(inputs).values(), strict=True)
        )
        pairs = self.sides.of_batch(motion, with_tensors(inputs, doubled))
        return [(lhs[:1], rhs[:1]) for lhs, rhs in pairs]

    def _shrunk(self, motion: Motion, values: Values, error: float) -> Values:
        def fails(simpler: Values) -> bool:
            try:
                found = errors_of(self._of_values(motion, simpler), self.sides.floors).max()
            except AlgebraError:
                return False
            # An error that is small already must stay clear of rounding.
            least = max(error / 100, min(error / 2, 1e-3), self._tolerance or 0.0)
            return least < float(found) < math.inf

        is_small = sum(each.numel() for each in values.values()) <= _MOST_ENTRIES_TO_SHRINK
        return shrink_values(values, fails) if is_small else _cropped(values, fails)

    def _constancy(self) -> Separation | None:
        parts = self.sides.parts.values()
        varies = any(
            precision.relative_error(part, part.roll(1, 0)).max()
            > precision.uncertainty(part.dtype)
            for part in parts
        )
        if varies or self.sides.count < 2:
            return None
        summary = "the output is constant: every input gets the same one."
        return Separation(summary, True, "constant")


def _cropped(values: Values, fails: Callable[[Values], bool]) -> Values:
    """Each tensor with zeros outside a box, which is halved along each axis while that fails."""
    for name in values:
        for axis, length in enumerate(values[name].shape):
            start = 0
            while length > 1:
                length = (length + 1) // 2
                for first in (start, min(start + length, values[name].shape[axis] - length)):
                    box = torch.zeros_like(values[name])
                    box.narrow(axis, first, length).copy_(values[name].narrow(axis, first, length))
                    if fails({**values, name: box}):
                        values, start = {**values, name: box}, first
                        break
                else:
                    break
    return values
