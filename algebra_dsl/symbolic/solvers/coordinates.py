"""Finite groups known through the cosets of a cyclic subgroup <h>, and the order of h."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property, reduce
from math import gcd

import numpy as np

from algebra_dsl.answers import Size
from algebra_dsl.budget import Meter
from algebra_dsl.concrete.points import PointMaps, letter_moves
from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.solvers.base import Solver, number_type
from algebra_dsl.symbolic.solvers.tables import TableSolver
from algebra_dsl.symbolic.verify.actions import letter_exponents
from algebra_dsl.symbolic.verify.replay import Cosets
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import free_reduce, invert

_LISTED_ENTRIES = 12_000_000
"""The largest order times rank for which the elements are listed when that helps."""


class CosetCoordinates(Solver):
    """A finite group in which each element is h^k t(c), for one exponent k and one coset c."""

    def __init__(
        self, presentation: Presentation, word: Letters, cosets: Cosets, meter: Meter
    ) -> None:
        assert cosets.modulus
        self._presentation, self._word, self._meter = presentation, word, meter
        self._action, self._modulus = cosets.action, cosets.modulus
        self._index = cosets.action.shape[1]
        self.order: int = self._index * self._modulus
        self._moves = letter_moves(cosets.action)
        exponents = letter_exponents(self._moves, cosets.exponents) % self._modulus
        self._exponents = exponents.astype(number_type(self.order))
        self._is_listed = self.order * presentation.rank <= _LISTED_ENTRIES
        self.method = TableSolver.method if self._is_listed else "the cosets of a cyclic subgroup"

    def normal_form(self, word: Letters) -> Letters:
        if self._is_listed:
            return self._table.normal_form(word)
        tail = self._tree.word(reduce(lambda at, k: self._tree_moves.item(k, at), word, 0))
        power = (self._locate(word)[0] - self._locate(tail)[0]) % self._modulus
        count = min(power, self._modulus - power)
        head = self._word if count == power else invert(self._word)
        self._meter.check(24 * count * len(head))
        return free_reduce(head * count + tail)

    def equal(self, left: Letters, right: Letters) -> bool:
        return self._locate(left) == self._locate(right)

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        return self._coordinates(words, [words.shape[1]])[0].tolist()

    def numbers(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray:
        return (
            self._table.numbers(words, ends) if self._is_listed else self._coordinates(words, ends)
        )

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        """The first power that lies in <h>, times the order of that."""
        keys = self.keys(words)
        rows = np.array(list({key: row for row, key in enumerate(keys)}.values()), dtype=np.int64)
        powers, cosets = np.zeros(len(rows), self._exponents.dtype), np.zeros_like(rows)
        orders, turns = {}, 0
        while rows.size:
            self._meter.check()
            powers, cosets = self._follow(powers, cosets, words[rows])
            turns, away = turns + 1, cosets != 0
            for row, power in zip(rows[~away].tolist(), powers[~away].tolist(), strict=True):
                orders[keys[row]] = turns * self._modulus // gcd(self._modulus, power)
            rows, powers, cosets = rows[away], powers[away], cosets[away]
        return [orders[key] for key in keys]

    def faithful_action(self) -> PointMaps | None:
        return self._table.faithful_action() if self._is_listed else None

    def _locate(self, word: Letters) -> tuple[int, int]:
        power = coset = 0
        for letter in word:
            power += self._exponents.item(letter, coset)
            coset = self._moves.item(letter, coset)
        return power % self._modulus, coset

    def _follow(
        self, powers: np.ndarray, cosets: np.ndarray, words: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        for letters in words.T:
            powers = (powers + self._exponents[letters, cosets]) % self._modulus
            cosets = self._moves[letters, cosets]
        return powers, cosets

    def _coordinates(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray:
        powers, cosets = np.zeros(len(words), self._exponents.dtype), np.zeros(len(words), int)
        numbers = np.empty((len(ends), len(words)), dtype=powers.dtype)
        for row, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
            powers, cosets = self._follow(powers, cosets, words[:, start:stop])
            numbers[row] = powers * self._index + cosets
        return numbers

    @cached_property
    def _table(self) -> TableSolver:
        self._meter.check(40 * self.order * self._presentation.rank)
        powers = np.arange(self._modulus)[:, None]
        regular = np.empty((len(self._action), self._modulus, self._index), dtype=np.int32)
        for generator, row in enumerate(regular, 1):
            row[:] = (powers + self._exponents[generator]) % self._modulus * self._index
            row += self._moves[generator]
        return TableSolver(self._presentation, regular.reshape(len(regular), -1), self._meter)

    @cached_property
    def _tree(self) -> SchreierTree:
        return SchreierTree.of(self._action, self._presentation.letters)

    @cached_property
    def _tree_moves(self) -> np.ndarray:
        return letter_moves(self._tree.action)
