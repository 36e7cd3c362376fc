"""`ActionClaim`: f(g.x) = g.f(x), for a function of anything that a group moves."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Motion
from algebra_dsl.actions.movers import Mover
from algebra_dsl.actions.reach import Generator, straight_generators, stretched, stretches
from algebra_dsl.actions.verification import (
    idle_generators,
    idle_warning,
    is_still,
    require_examples_apart,
    scrambled,
    verify_pair,
)
from algebra_dsl.errors import AlgebraError, AlgebraWarning, listing
from algebra_dsl.laws.averages import Averages
from algebra_dsl.laws.claim import Batch, Description, Progress, Role, Scales, Sides
from algebra_dsl.laws.moved import EQUIVARIANCE, Moved, MovedClaim
from algebra_dsl.laws.simple_values import simplified
from algebra_dsl.laws.subject import Examples, Subject
from algebra_dsl.nn.precision import as_rows, epsilon, is_exact, magnitude, uncertainty
from algebra_dsl.nn.trees import (
    map_tensors,
    paired,
    parts_of,
    take_rows,
    tensor_list,
    tensors_of,
    with_tensors,
)

if TYPE_CHECKING:
    from algebra_dsl.laws.choices import Chooser

_MOST_EXAMPLES_AT_ONCE = 256
_EXAMPLES_PER_PRODUCT = 16
_EXAMPLES_PER_EXTREME = 4
_HEAVY_PRODUCTS = 2
_FAR = ((1e2, 3), (1e5, 8))
"""By how much translations, and all other Lie generators, go further than usual."""
_EXTREME_SCALES = tuple(each * math.pi / 3 for each in (1, 1, 1 / 16, 16))
"""Not round, since whole numbers count as exact, and a singular matrix would show no rounding."""
_LARGEST_UNCERTAINTY = 1e-3
_TIE_BREAK = 1e-3

_verified: WeakKeyDictionary[Mover, dict[Hashable, list[Generator]]] = WeakKeyDictionary()
"""The shapes on which training has verified an action, and what it found to move straight."""


class ActionClaim(MovedClaim):
    """Each generator is tried on every example, and products of generators on a few.

    It refuses an action that breaks a relation of its group by more than `slack`.

    Args:
        computed: the function's outputs for `inputs`, if they are at hand.
        draws: for a random function, how many calls to average on each side.
    """

    is_whole = False
    """Whether the rows of the inputs are the parts of one example."""

    def __init__(
        self,
        subject: Subject,
        moves: Action,
        follows: Action,
        inputs: Any,
        *,
        computed: Any = None,
        draws: int = 1,
        max_length: int | None = None,
        slack: float | None = None,
    ) -> None:
        super().__init__(subject, moves, inputs, computed)
        self.follows, self._max_length = follows, max_length or math.inf
        leaves = (leaf for group in moves.movers for leaf in moves.leaves(group))
        self.is_whole |= any(leaf.moves_examples for leaf in leaves)
        self._averages = Averages(draws)
        self._notes: list[str] = []
        self._keeps_inputs = False
        if not subject.trains:
            self._prepare_search(slack or 0.0)

    def sides(self, cases: Moved) -> Sides:
        def once() -> dict[str, tuple[Tensor, Tensor]]:
            outputs = self.subject(cases.inputs) if cases.outputs is None else cases.outputs
            moved = self.subject(self.moves(cases.motion, cases.inputs), moved_by=cases.motion)
            return self.compared(cases, moved, outputs)

        parts = self._averages.of(once)
        if self.subject.trains:
            return [pair for pair in parts.values() if pair[0].numel()]
        if list(parts) != self._names:
            raise AlgebraError("the function's outputs have other parts for other inputs")
        return cases.rows_of(parts.values())

    def compared(self, cases: Moved, moved: Any, outputs: Any) -> dict[str, tuple[Tensor, Tensor]]:
        """The parts of f(g.x) beside those of g.f(x)."""
        return paired(moved, self.follows_for(cases.inputs)(cases.motion, outputs))

    def follows_for(self, inputs: Any) -> Action:
        """The action on the outputs for these inputs."""
        return self.follows

    def draw(self, rng: torch.Generator | None) -> Moved:
        inputs = self.inputs
        outputs = self.subject(inputs) if self.computed is None else self.computed
        factors = stretches(self.moves, inputs, self._verify_once(outputs))
        return Moved(stretched(self.moves.draw(rng), factors), inputs, outputs=outputs)

    def batches(self, random: Random, count: int | None, progress: Progress) -> Iterator[Batch]:
        generators, total = self._generators, self.examples.count
        few = self._few
        actions = self.moves, self.follows_for(few.inputs)
        blank = scrambled(few.inputs), scrambled(few.outputs)
        products = [
            stretched(motion, self._stretches)
            for motion in dict.fromkeys(self.moves.trials(random))
            if motion not in self._unstretched
            and motion.length <= self._max_length
            # The identity would only water down the rate.
            and not all(map(is_still, actions, (motion, motion), blank))
        ]
        products = products[-_HEAVY_PRODUCTS:] if self.is_heavy else products
        share = count and -(-count // (len(generators) + len(products)))
        if self._averages.draws > 1:
            generators, products = [], (products or generators)[-2:]
        for motions, most in ((generators, total), (products, _EXAMPLES_PER_PRODUCT)):
            rows = sorted(random.sample(range(total), min(share or most, total)))
            size = _MOST_EXAMPLES_AT_ONCE if self.examples.is_separable else len(rows)
            for start in range(0, len(rows) * bool(motions), size):
                cases = self.cases(
                    Motion(), rows[start : start + size], with_outputs=self._averages.draws == 1
                )
                for motion in motions:
                    batch = replace(cases, motion=motion)
                    yield Batch(batch, length=self.length(batch))
        if progress.is_strict(EQUIVARIANCE):
            yield from self._beyond_the_inputs(random, progress)

    def choose(self, chooser: Chooser, given: Moved | None) -> Moved:
        scale = 1.0
        if given is None:
            row = chooser.number(min(self.examples.count, _EXAMPLES_PER_EXTREME) - 1, 0)
            given = self.cases(chooser.awkward(self._awkward_motions), [row])
            scale = chooser.awkward(_EXTREME_SCALES[: 1 if self._is_local else None])
        if self._keeps_inputs:
            return given

        def simpler(values: Tensor) -> Tensor:
            if not given.is_separable:
                return simplified(chooser, values) * scale
            return torch.stack([simplified(chooser, values[0]) * scale] * len(values))

        return replace(given, inputs=self._map_moved(simpler, given.inputs))

    def rescaled(self, cases: Moved, factor: float) -> Moved:
        def scaled(values: Tensor) -> Tensor:
            return values if is_exact(as_rows(values[None])).all() else values * factor

        return replace(cases, inputs=self._map_moved(scaled, cases.inputs), outputs=None)

    def untied(self, case: Moved, seed: int) -> Moved:
        rng = torch.Generator().manual_seed(seed)

        def shaken(values: Tensor) -> Tensor:
            size = float(magnitude(values[None])) if values.numel() else 0.0
            step = max(_TIE_BREAK, 4 * epsilon(values.dtype)) * (size or 1.0)
            return values + step * torch.randn(values.shape, generator=rng, device="cpu").to(values)

        return replace(case, inputs=self._map_moved(shaken, case.inputs), outputs=None)

    def scales(self, cases: Moved) -> Scales:
        return Scales(self._floors)

    def describe(self, case: Moved, part: int) -> Description:
        return Description(
            f"the action of g = {case.motion}",
            ("f(g.x)", "g.f(x)"),
            assignment=case.assignment(),
            part=self._names[part],
            in_theory=False,
        )

    def joined(self, singles: Sequence[Moved]) -> Sequence[Moved]:
        if not self.examples.is_separable:
            return singles[:_EXAMPLES_PER_EXTREME]
        alike = defaultdict(list)
        for case in singles:
            alike[case.motion].append(tensor_list(case.inputs))
        like, batches = singles[0].inputs, []
        for motion, examples in alike.items():
            # A lone example is there twice, which a tensor that all examples share is not.
            columns = zip(*examples, strict=True)
            tensors = [
                torch.cat(each) if each[0].shape[:1] == (2,) else each[0] for each in columns
            ]
            batches.append(
                Moved(motion, with_tensors(like, tensors), range(0, 2 * len(examples), 2), True)
            )
        return batches

    def rank(self, case: Moved) -> Any:
        return case.motion.length, sum(int(x.count_nonzero()) for x in tensor_list(case.inputs))

    def length(self, case: Moved) -> int:
        return 1 << max(case.motion.length - 1, 0).bit_length()

    def untested(self) -> Sequence[str]:
        return self.laws if self._symmetric or self._averages.unseen >= 1 else ()

    def faults(self) -> Sequence[str]:
        is_vacuous = len(self._inert) == len(self._generators)
        return ["the action moves none of the inputs, so nothing was tested."] * is_vacuous

    def notes(self) -> Sequence[str]:
        notes = [*self._notes, *[idle_warning(self._inert)] * bool(self._inert)]
        if self._symmetric:
            names = listing(f"`{name}`" for name in self._symmetric)
            notes.append(f"the inputs are symmetric under {names}, which they so cannot test.")
        if self._averages.unseen:
            notes.append(
                f"sampling noise hides differences under about {self._averages.unseen:.1g}."
            )
        return notes

    @cached_property
    def sample_parts(self) -> dict[str, Tensor]:
        """The outputs for the first examples, with a row for each."""
        parts = parts_of(self._sample.outputs)
        return parts if self.examples.has_rows else {k: part[None] for k, part in parts.items()}

    def _prepare_search(self, slack: float) -> None:
        self.examples = Examples(self.subject, self.inputs, self._averages.draws > 1, self.is_whole)
        rows = range(min(self.examples.count, _EXAMPLES_PER_PRODUCT))
        self._sample = sample = self.cases(Motion(), rows, with_outputs=True)
        if sample.is_separable:  # The actions are tried on these, which is quicker.
            rows = range(min(len(rows), 2 if self.is_heavy else _EXAMPLES_PER_EXTREME))
            sample = replace(sample.take(rows), outputs=take_rows(sample.outputs, rows))
        self._few = sample
        for path, part in parts_of(sample.outputs).items():
            if part.numel() == 0 and not self.is_whole:
                raise AlgebraError(
                    f"the function returned the shape {list(part.shape)}{path and ' at '}{path}",
                    hint="Return tensors or arrays that hold numbers.",
                )
        self._names = list(self.sample_parts)
        self._floors = [
            float(magnitude(part).median()) if part.numel() else 0.0
            for part in self.sample_parts.values()
        ]
        self._verify(sample.inputs, sample.outputs, slack)
        straight = straight_generators(self.moves, sample.inputs)
        self._symmetric, self._inert = idle_generators(self.moves, sample.inputs, straight)
        if self._symmetric:
            self._symmetric, _ = idle_generators(self.moves, self.inputs, straight)
        self._stretches = stretches(self.moves, self.inputs, straight)
        self._unstretched = [motion for group in self.moves.movers for motion in group.basic()]
        self._generators = [stretched(motion, self._stretches) for motion in self._unstretched]
        self._is_local = any(group.is_local for group in self.moves.movers)
        if self._averages.draws > 1:  # A rerun would draw other numbers.
            self.tolerance = 8 * max(uncertainty(each.dtype) for each in self.sample_parts.values())

    def _verify(self, inputs: Any, outputs: Any, slack: float) -> None:
        inputs, outputs = (map_tensors(Tensor.detach, each) for each in (inputs, outputs))
        if not self.is_whole:
            require_examples_apart(self.moves, inputs, "the inputs")
            require_examples_apart(self.follows, outputs, "the outputs")
        found = verify_pair(self.moves, inputs, self.follows, outputs, slack)
        precisions = [mover.precision for mover, _ in self._pieces(inputs, outputs)]
        self.uncertainty = min(8 * max([found.defect, *precisions]), _LARGEST_UNCERTAINTY)
        self._notes += found.notes

    def _verify_once(self, outputs: Any) -> list[Generator]:
        """Gives the `straight_generators`. A step of training can afford neither anew."""
        pieces = self._pieces(self.inputs, outputs)
        key = tuple(
            (id(mover), *(x.ndim for x in tensors_of(data).values())) for mover, data in pieces
        )
        if all(key in _verified.get(mover, ()) for mover, _ in pieces):
            return _verified[pieces[0][0]][key]
        with torch.no_grad():
            self._verify(self.inputs, outputs, 0.0)
            straight = straight_generators(self.moves, self.inputs)
            symmetric, inert = idle_generators(self.moves, self.inputs, straight)
        for note in [*self._notes, *[idle_warning(inert)] * bool(inert)]:
            warnings.warn(AlgebraWarning(note), stacklevel=5)
        for mover, _ in () if symmetric else pieces:  # Such inputs verify too little.
            _verified.setdefault(mover, {})[key] = straight
        return straight

    def _pieces(self, inputs: Any, outputs: Any) -> list[tuple[Mover, Any]]:
        return [
            piece
            for action, data in ((self.moves, inputs), (self.follows, outputs))
            for group in action.movers
            for piece in action.pieces(group, data)
        ]

    def _beyond_the_inputs(self, random: Random, progress: Progress) -> Iterator[Batch]:
        """Long moves, and the test of whether inputs other than the user's are fair."""
        few = self._few
        few = replace(few, outputs=None) if self._averages.draws > 1 else few
        flows = [(group, k) for group in self.moves.movers for k in range(group.continuous)]
        if flows and not self._is_local:
            # The model may have a length of its own, which tiny data do not reach.
            is_tiny = min(self._stretches.values(), default=1) < 1e-3
            reaches: list[dict[Generator, float]] = [{}] * is_tiny
            for straight, curved in _FAR:
                factors = {key: each * straight for key, each in self._stretches.items()}
                reaches.append(dict.fromkeys(flows, curved) | factors)
            for factors in reaches:
                motion = stretched(self.moves.random_element(random), factors)
                yield Batch(replace(few, motion=motion), Role.EXTRA)
        # A function of unit vectors or of symmetric matrices need keep the law on those alone.
        rng = torch.Generator().manual_seed(0)

        def jittered(values: Tensor) -> Tensor:
            noise = torch.rand(values.shape, generator=rng, device="cpu").to(values.device)
            return (values * (0.75 + noise / 2)).to(values.dtype)

        nearby = self._map_moved(jittered, few.inputs)
        for motion in self._awkward_motions[: 1 if self.is_heavy else 2]:
            if progress.is_open(EQUIVARIANCE) and not self._keeps_inputs:
                yield Batch(replace(few, motion=motion, inputs=nearby, outputs=None), Role.SCREEN)
                self._keeps_inputs = bool(progress.suspects)
        if self._keeps_inputs:
            self._notes.append(
                "the law holds on these inputs, but not once their entries are changed at random. "
                "That is right only for a function of special inputs, such as unit vectors."
            )

    @cached_property
    def _awkward_motions(self) -> list[Motion]:
        """A few elements that together involve every generator."""
        random = Random(0)
        products = (stretched(self.moves.random_element(random), self._stretches) for _ in range(2))
        few = self._generators if len(self._generators) <= 2 and not self.is_heavy else []
        return [*dict.fromkeys([*products, *few])]

    def _map_moved(self, function: Any, data: Any) -> Any:
        """Masks, whole numbers and all else that the action leaves alone stay as they are."""
        movers = zip(
            *(self.moves.tensor_movers(group, data) for group in self.moves.movers), strict=True
        )
        tensors = (
            function(each)
            if any(moving) and (each.is_floating_point() or each.is_complex())
            else each
            for each, moving in zip(tensor_list(data), movers, strict=True)
        )
        return with_tensors(data, tensors)
