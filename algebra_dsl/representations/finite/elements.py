"""A finite group with its elements numbered, and multiplication in whole arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from algebra_dsl.concrete.orbits import regular_action
from algebra_dsl.concrete.points import PointMaps, letter_moves, orbit_labels
from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.representations.evaluation import Integers

MOST_ELEMENTS = 200_000


class Elements:
    """The group that a faithful `action` generates. Element 0 is the identity."""

    def __init__(self, action: PointMaps, order: int) -> None:
        self.order = order
        generators = range(1, len(action) + 1)
        letters = [sign * generator for generator in generators for sign in (1, -1)]
        regular = regular_action(action, order, is_order=True)
        if regular is None or regular.shape[1] != order:
            raise ValueError(f"this action is not that of a group of order {order}")
        self.tree = SchreierTree.of(regular, letters)
        self.moves = letter_moves(self.tree.action)
        self.generators = self.tree.action[:, 0]

    def products(self, factors: Sequence[int] | Integers) -> Integers:
        """Row i holds `factors[i] x` for every element x."""
        return self.tree.images(self.moves, factors).T

    @cached_property
    def inverses(self) -> Integers:
        by_letter = self.products(self.moves[:, 0])
        inverses = np.zeros(self.order, dtype=np.int64)
        for layer in self.tree.layers:
            letters = self.tree.last_letters[layer]
            inverses[layer] = by_letter[-letters, inverses[self.tree.parents[layer]]]
        return inverses

    @cached_property
    def real_classes(self) -> Integers:
        """Each element's conjugacy class, joined with that of its inverse. The identity's is 0."""
        return orbit_labels(np.vstack([self.tree.conjugations(), self.inverses]))
