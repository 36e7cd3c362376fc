"""The order of a large finite group, from subgroups on 1, 2, 3, ... of its generators.

The relators among the first k generators present a group that maps onto the k-th subgroup, so
the indices found in those presentations multiply to an upper bound. A permutation image of
that size meets the bound, and is therefore faithful.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np

from algebra_dsl.budget import Meter, Work
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.groups import PermutationGroup
from algebra_dsl.concrete.points import PointMaps, disjoint_union
from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.symbolic.cosets.enumeration import bytes_for_cosets, enumerate_cosets
from algebra_dsl.symbolic.permutations.groups import PermutationSolver
from algebra_dsl.symbolic.presentation import Presentation, embed
from algebra_dsl.symbolic.verify.actions import least_order
from algebra_dsl.symbolic.verify.rejection import require
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import invert

_LARGEST_INDEX = 2000
_ROOMS = (64, 500, 20_000)
"""About how many cosets an enumeration may define, in ever more patient rounds."""
SMALLEST_TOWER = 20_000
"""Smaller groups are better listed, which gives shortest normal forms."""


class Tower(PermutationSolver):
    """A normal form has one coset representative from each step of the tower."""

    def __init__(
        self, action: PointMaps, sequence: Sequence[int], steps: Sequence[PointMaps], meter: Meter
    ) -> None:
        super().__init__(PermutationGroup(action), prod(step.shape[1] for step in steps), meter)
        self._sequence = sequence
        self._steps = steps

    def normal_form(self, word: Letters) -> Letters:
        element = self._group.element(word)
        form: Letters = ()
        for below, representatives in reversed(self._levels):
            for representative, undo in representatives:
                if undo[element] in below:
                    element, form = undo[element], representative + form
                    break
        return form

    @cached_property
    def _levels(self) -> list[tuple[StabiliserChain, list[tuple[Letters, np.ndarray]]]]:
        levels, order = [], 1
        for count, step in enumerate(self._steps):
            below = self._ascending_chain(self._group.letters[list(self._sequence[:count])], order)
            tree = SchreierTree.of(step, range(1, count + 2))
            words = [embed(tree.word(point), self._sequence) for point in range(step.shape[1])]
            levels.append((below, [(word, self._group.element(invert(word))) for word in words]))
            order *= step.shape[1]
        return levels


def climb(presentation: Presentation, meter: Meter) -> Work[Tower | None]:
    """Builds the tower from the top, each time leaving out a generator that has few cosets."""
    rest = list(presentation.generators)
    sequence: list[int] = []
    steps: list[dict[int, np.ndarray]] = []
    while rest:
        yield 3 * len(presentation.relators)
        if (found := (yield from _small_step(presentation.split([rest])[0]))) is None:
            return None
        left_out, cosets = found
        steps.insert(0, dict(zip(rest, cosets, strict=True)))
        sequence.insert(0, rest.pop(left_out - 1))
    actions = [np.array([step[k] for k in sequence[: len(step)]]) for step in steps]
    if (order := prod(action.shape[1] for action in actions)) < SMALLEST_TOWER:
        return None
    action = yield from _faithful_action(
        presentation, np.array([*steps[-1].values()]), order, meter
    )
    return None if action is None else Tower(action, sequence, actions, meter)


def _small_step(presentation: Presentation) -> Work[tuple[int, PointMaps] | None]:
    """A generator that the others do not generate, and the action on their cosets."""
    for room in _ROOMS:
        for left_out in reversed(presentation.generators):
            action = yield from _cosets_without(presentation, left_out, room)
            if action is not None and action.shape[1] > 1:
                return left_out, action
    return None


def _faithful_action(
    presentation: Presentation, action: PointMaps, order: int, meter: Meter
) -> Work[PointMaps | None]:
    """`action`, with the cosets of other such subgroups beside it until the image has `order`."""
    others = list(presentation.generators)
    while True:
        meter.check(4 * order.bit_length() * action.shape[1] ** 2)
        stabilisers = StabiliserChain.ascending(action)
        if (yield from stabilisers.reach(order)):
            require(
                least_order(stabilisers.transversals()) == order, "the bounds on an order differ"
            )
            return action
        more = None
        while more is None:
            if not others or action.shape[1] > _LARGEST_INDEX:
                return None
            more = yield from _cosets_without(presentation, others.pop(0), _ROOMS[-1])
        action = disjoint_union([action, more])


def _cosets_without(presentation: Presentation, left_out: int, room: int) -> Work[PointMaps | None]:
    subgroup = [(generator,) for generator in presentation.generators if generator != left_out]
    most_bytes = bytes_for_cosets(presentation, room)
    action = yield from enumerate_cosets(presentation, subgroup, most_bytes, fillings=0)
    return action if action is not None and action.shape[1] <= min(room, _LARGEST_INDEX) else None
