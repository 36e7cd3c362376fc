"""The order of a large finite group, from the subgroups on its first 1, 2, 3, ... generators.

The relators among the first k generators present a group that maps onto the k-th subgroup, so
the indices found in those presentations multiply to an upper bound. A permutation image of
that size meets the bound, and is therefore faithful.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np

from algebra_dsl.symbolic.actions import Action, SchreierTree, disjoint_union, word_map
from algebra_dsl.symbolic.budget import Meter, Work
from algebra_dsl.symbolic.cosets import enumerate_cosets
from algebra_dsl.symbolic.permutations import PermutationSolver, StabiliserChain
from algebra_dsl.symbolic.presentation import Presentation, project
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import invert

_LARGEST_INDEX = 2000
_BYTES_FOR_ONE_INDEX = 2e6
_SMALLEST_ORDER = 20_000
"""Smaller groups are better listed, which gives shortest normal forms."""


class Tower(PermutationSolver):
    """A normal form has one coset representative from each step of the tower."""

    def __init__(
        self, action: Action, sequence: Sequence[int], steps: Sequence[Action], meter: Meter
    ) -> None:
        super().__init__(action, prod(step.shape[1] for step in steps), meter)
        self._sequence = sequence
        self._steps = steps

    def normal_form(self, word: Letters) -> Letters:
        element = word_map(self._moves, word)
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
        names = dict(enumerate(self._sequence, 1))
        for count, step in enumerate(self._steps):
            below = self._whole_chain(self._action[[k - 1 for k in self._sequence[:count]]], order)
            tree = SchreierTree.of(step, range(1, count + 2))
            words = [project(tree.word(point), names) for point in range(step.shape[1])]
            levels.append((below, [(word, word_map(self._moves, invert(word))) for word in words]))
            order *= step.shape[1]
        return levels


def climb(presentation: Presentation, meter: Meter) -> Work[Tower | None]:
    """Tries the generators in the order declared, and then in reverse."""
    actions = []
    for sequence in (presentation.generators, presentation.generators[::-1]):
        steps = yield from _steps(presentation, sequence)
        if steps is None or (order := prod(step.shape[1] for step in steps)) < _SMALLEST_ORDER:
            continue
        actions.append(steps[-1][np.argsort(sequence)])
        action = disjoint_union(actions).astype(np.int16)
        meter.check(2 * len(steps) * action.shape[1] ** 2)
        if (yield from StabiliserChain(action).reach(order)):
            return Tower(action, sequence, steps, meter)
    return None


def _steps(presentation: Presentation, sequence: Sequence[int]) -> Work[list[Action] | None]:
    steps = []
    for count in range(1, len(sequence) + 1):
        (part,) = presentation.split([sequence[:count]])
        yield 3 * len(presentation.relators)
        room = _BYTES_FOR_ONE_INDEX * (1 + count // 4)
        step = yield from enumerate_cosets(part, [(k,) for k in range(1, count)], room)
        if step is None or step.shape[1] > _LARGEST_INDEX:
            return None
        steps.append(step)
    return steps
