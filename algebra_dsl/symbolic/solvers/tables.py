"""Finite groups and monoids with all their elements listed."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from algebra_dsl.answers import Size
from algebra_dsl.budget import Meter
from algebra_dsl.concrete.points import PointMaps, follow, letter_moves
from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.symbolic.permutations.shrinking import small_faithful_action
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.solvers.base import Solver
from algebra_dsl.symbolic.verify.actions import check_action, check_faithful
from algebra_dsl.symbolic.verify.rejection import require
from algebra_dsl.theory import Letters


class TableSolver(Solver):
    """From the action on the elements, with the identity as point 0. Normal forms are shortlex."""

    method = "a table of the elements"

    def __init__(self, presentation: Presentation, regular: PointMaps, meter: Meter) -> None:
        self.order: int = regular.shape[1]
        self.tree = SchreierTree.of(regular, presentation.letters)
        require(len(self.tree.parents) == self.order, "a table has a point that no word reaches")
        meter.finish(check_action(presentation, self.tree.action))
        self.moves = letter_moves(self.tree.action, presentation.is_group)
        self._is_group = presentation.is_group
        self._meter = meter

    def normal_form(self, word: Letters) -> Letters:
        element = 0
        for letter in word:
            element = self.moves.item(letter, element)
        return self.tree.word(element)

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        return self.numbers(words, [words.shape[1]])[0].tolist()

    def numbers(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray:
        return np.concatenate(list(follow(self.moves, np.zeros(1), words, ends)), dtype=np.int64)

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        if not self._is_group:
            return super().element_orders(words)
        _, chosen, spread = np.unique(
            self.numbers(words, [words.shape[1]]), return_index=True, return_inverse=True
        )
        orders = np.zeros(len(chosen), dtype=np.int64)
        pending, powers = np.arange(len(chosen)), np.zeros(len(chosen), dtype=np.int64)
        while pending.size:
            self._meter.check()
            for letters in words[chosen[pending]].T:
                powers = self.moves[letters, powers]
            orders[pending] += 1
            pending, powers = pending[powers != 0], powers[powers != 0]
        return orders[spread.ravel()].tolist()

    def faithful_action(self) -> PointMaps:
        if self._is_group and self.order > 1:
            action = small_faithful_action(self.tree, self._meter)
            check_faithful(self.tree, action)
            return action
        return self.tree.action
