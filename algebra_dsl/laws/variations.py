"""`VariationClaim`: padding, the rest of the batch or the future does not change an output."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Motion
from algebra_dsl.actions.variations import Aligned, Causality, Padding, variations_in
from algebra_dsl.actions.verification import gap
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.laws.claim import Batch, Description, Progress, Scales, Sides
from algebra_dsl.laws.moved import EQUIVARIANCE, Moved, MovedClaim
from algebra_dsl.laws.subject import Examples, Subject
from algebra_dsl.nn.graphs import Graph, is_graph
from algebra_dsl.nn.trees import parts_of, shapes_of, take_rows, tensor_list

if TYPE_CHECKING:
    from algebra_dsl.laws.choices import Chooser

_MOST_EXAMPLES_AT_ONCE = 64
_MOST_CUTS, _MOST_HEAVY_CUTS = 256, 32
_MOST_TRIMMED = 4
_CACHE = re.compile("past_key_values|cache")


class VariationClaim(MovedClaim):
    """Each change is tried on every example. In a product, each factor is tried on its own."""

    def __init__(self, subject: Subject, moves: Action, inputs: Any, computed: Any = None) -> None:
        found = variations_in(moves)
        if len(found) < len(moves.movers):
            raise AlgebraError(
                f"{listing(group.name for group in found)} cannot be joined with a group",
                hint="Make one call for each.",
            )
        self._variations = {group: each.fitted(inputs) for group, each in found.items()}
        super().__init__(subject, Action(self._variations, moves.name), inputs, computed)
        self._motions = [motion for group in found for motion in group.basic()]
        self._position_axes: dict[str, list[int]] | None = None
        self._names: dict[Any, list[str]] = {}
        self._notes: dict[str, None] = {}
        self._tested: set[Any] = set()
        if not subject.trains:
            apart = all(each.keeps_examples for each in found.values())
            self.examples = Examples(subject, self.inputs, is_whole=not apart)
        for group, each in self._variations.items():
            if isinstance(each, Causality):
                most, length = (
                    _MOST_HEAVY_CUTS if self.is_heavy else _MOST_CUTS,
                    each.length(inputs),
                )
                self._motions += each.cuts(group, inputs, most)
                if (tried := most + len(group.generators)) < length - 1:
                    note = f"causality was tried at {tried} of the {length - 1} cuts."
                    self._notes[note + " Shorter inputs get all of theirs."] = None

    def sides(self, cases: Moved) -> Sides:
        outputs = self.subject(cases.inputs) if cases.outputs is None else cases.outputs
        moved = self.subject(self.moves(cases.motion, cases.inputs), moved_by=cases.motion)
        before, after, group = parts_of(outputs), parts_of(moved), cases.motion[0].group
        if getattr(self._variations[group], "side", None) == "left":
            # Cached keys are turned by their absolute position, which attention then cancels.
            before = {path: x for path, x in before.items() if not _CACHE.search(path)}
        pairs = {
            path: self._aligned(cases, path, x, after.get(path, x)) for path, x in before.items()
        }
        found = {path: pair[::-1] for path, pair in pairs.items() if pair and pair[0].numel()}
        if not found:
            raise AlgebraError(
                f"under {group.name}, outputs of shape {shapes_of(outputs)} and "
                f"{shapes_of(moved)} cannot be compared",
                hint="They need an axis of examples, and for causality an axis of positions.",
            )
        self._names[group] = list(found)
        if skipped := [f"`{path}`" for path in before if path not in found]:
            self._notes[f"{group.name} says nothing of the outputs at {listing(skipped)}."] = None
        return list(found.values()) if self.subject.trains else cases.rows_of(found.values())

    def aligned(self, case: Moved, before: Tensor, after: Tensor) -> Aligned:
        (step,) = case.motion
        return self._variations[step.group].aligned(step, case.inputs, before, after)

    def draw(self, rng: torch.Generator | None) -> Moved:
        random = Random(int(torch.randint(2**31, (), generator=rng, device="cpu")))
        group = random.choice([*self._variations])
        motion = random.choice([each for each in self._motions if each[0].group == group])
        return Moved(motion, self.inputs, outputs=self.computed)

    def batches(self, random: Random, count: int | None, progress: Progress) -> Iterator[Batch]:
        total = self.examples.count
        rows = range(min(total, -(-count // len(self._motions))) if count else total)
        size = _MOST_EXAMPLES_AT_ONCE if self.examples.is_separable else len(rows)
        trimmed = [*self._trimmed()]
        # A batch that is padded to the model's limit can take no more.
        too_long = {each.motion for each in trimmed[:2] if not self._runs(each.motion)}
        for start in range(0, len(rows), size):
            cases = self.cases(Motion(), rows[start : start + size], with_outputs=True)
            for motion in self._motions:
                is_cut = motion[0].generator >= len(motion[0].group.generators)
                if motion in too_long or (is_cut and not progress.is_open(EQUIVARIANCE)):
                    continue
                if self._changes(motion, cases.inputs):
                    self._tested.add(motion[0].group)
                    yield Batch(replace(cases, motion=motion))
        for case in trimmed:
            if progress.is_open(EQUIVARIANCE) and self._runs(case.motion, case.inputs):
                self._tested.add(case.motion[0].group)
                yield Batch(case)

    def choose(self, chooser: Chooser, given: Moved | None) -> Moved:
        """The inputs stay whole: tokens and masks have no simpler form that is sure to fit."""
        if given is None:
            row = chooser.number(self.examples.count - 1, 0)
            return self.cases(chooser.one_of(self._motions, self._motions[0]), [row])
        alike = [each for each in self._motions if each[0].group == given.motion[0].group]
        return replace(given, motion=chooser.one_of(alike, given.motion))

    def joined(self, singles: Sequence[Moved]) -> Sequence[Moved]:
        return ()  # The search has tried every change on every example.

    def scales(self, cases: Moved) -> Scales:
        return Scales()

    def describe(self, case: Moved, part: int) -> Description:
        group = case.motion[0].group
        return Description(
            f"{group.name}, where g gives {case.motion}",
            ("f(g.x)", "f(x)"),
            assignment=case.assignment(),
            part=self._names[group][part],
            in_theory=False,
        )

    def rank(self, case: Moved) -> Any:
        return self._motions.index(case.motion)

    def untested(self) -> Sequence[str]:
        return (EQUIVARIANCE,) * (len(self._tested) < len(self._variations))

    def notes(self) -> Sequence[str]:
        idle = [group.name for group in self._variations if group not in self._tested]
        few = [f"these inputs are too few or too alike to test {listing(idle)}."] * bool(idle)
        return [*self._notes, *few]

    def for_layers(self, case: Moved) -> Iterator[Moved]:
        """Models drop a mask that hides nothing, and would then take another path."""
        if isinstance(self._variations[case.motion[0].group], Padding):
            yield replace(case, inputs=self.moves(case.motion, case.inputs))
        yield case

    def _trimmed(self) -> Iterator[Moved]:
        """The shortest examples, bare. A maximum that sees some padding ignores any more."""
        for group, each in self._variations.items():
            if isinstance(each, Padding):
                is_padding = each.places(self.inputs)
                counts = is_padding.sum(1).tolist()
                rows = [row for row, count in enumerate(counts) if 0 < count < is_padding.shape[1]]
                rows.sort(key=lambda row: -counts[row])
                for row in rows[: 1 if self.is_heavy else _MOST_TRIMMED]:
                    inputs = each.trimmed(take_rows(self.inputs, [row]))
                    kept = range(1) if self.examples.has_rows else None
                    yield from (Moved(motion, inputs, kept) for motion in group.basic())

    def _runs(self, motion: Motion, inputs: Any = None) -> bool:
        """Whether the function takes these inputs, and them moved. By default the first."""
        try:
            if inputs is not None:
                self.subject(inputs)
            self.subject(
                self.moves(motion, take_rows(self.inputs, [0]) if inputs is None else inputs)
            )
        except AlgebraError:
            return False
        return True

    def _changes(self, motion: Motion, inputs: Any) -> bool:
        if self._variations[motion[0].group].keeps_examples:
            return gap(self.moves(motion, inputs), inputs) > 0
        if is_graph(inputs):
            return Graph(inputs).count > 1
        count = len(tensor_list(inputs)[0])
        return count > 1 and gap(take_rows(inputs, [0] * count), inputs) > 0

    def _aligned(self, cases: Moved, path: str, before: Tensor, after: Tensor) -> Aligned:
        (step,) = cases.motion
        variation = self._variations[step.group]
        if isinstance(variation, Causality):
            axes = self._axes_of_positions(variation, cases, path, before)
            return variation.aligned(step, cases.inputs, before, after, axes)
        return variation.aligned(step, cases.inputs, before, after)

    def _axes_of_positions(
        self, variation: Causality, cases: Moved, path: str, before: Tensor
    ) -> list[int] | None:
        """Those that shrink with the inputs. A width may equal the length by chance."""
        length = variation.length(cases.inputs)
        if before.shape[:1] == (len(tensor_list(cases.inputs)[0]) * length,):
            return None  # The positions are flattened into the batch.
        if self._position_axes is None:
            try:
                with torch.no_grad():
                    shorter = parts_of(self.subject(variation.prefix(cases.inputs, length - 1)))
            except AlgebraError:  # The model takes one length only.
                shorter = {}
            self._position_axes = {
                name: [k for k, size in enumerate(each.shape) if size == length - 1]
                for name, each in shorter.items()
            }
        axes = self._position_axes.get(path)
        if not any(self._position_axes.values()):  # Another input sets the length of the outputs.
            return None
        return axes and [k for k in axes if k < before.ndim and before.shape[k] == length]
