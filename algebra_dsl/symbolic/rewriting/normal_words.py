"""The elements of a confluent rewriting system: the words that hold no left side."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from algebra_dsl.answers import INFINITE, Size
from algebra_dsl.budget import Meter, Work
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.rewriting.knuth_bendix import LONGEST_RULE, RewritingSystem
from algebra_dsl.symbolic.solvers.base import Solver
from algebra_dsl.symbolic.solvers.tables import TableSolver
from algebra_dsl.symbolic.verify.rejection import require
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import unpadded


def count_avoiding(forbidden: Collection[str], letters: int) -> Work[Size]:
    """How many strings of the characters 0..letters-1 hold none of `forbidden`."""
    prefixes = {word[:cut] for word in forbidden for cut in range(len(word))} | {""}
    # A state is the longest end of a string that starts a forbidden one.
    following: dict[str, list[str]] = {}
    pending = [""]
    while pending:
        state = pending.pop()
        if state in following:
            continue
        following[state] = []
        for longer in (state + chr(letter) for letter in range(letters)):
            endings = [longer[cut:] for cut in range(len(longer) + 1)]
            if not any(ending in forbidden for ending in endings):
                following[state].append(next(end for end in endings if end in prefixes))
        pending += following[state]
        yield letters * (2 + len(state) // 4)
    counts: dict[str, int] = {}
    try:
        for state in TopologicalSorter(following).static_order():
            counts[state] = 1 + sum(counts[later] for later in following[state])
    except CycleError:
        return INFINITE
    return counts[""]


def count_untouched(presentation: Presentation) -> Work[Size]:
    """How many words of a monoid hold no side of a relation. Each is an element by itself."""
    sides = [side for pair in presentation.relations for side in pair]
    if not all(sides):
        return 0
    # A word without the start of a side is without the side, and the automaton stays small.
    forbidden = {"".join(chr(letter - 1) for letter in side[:LONGEST_RULE]) for side in sides}
    return (yield from count_avoiding(forbidden, presentation.rank))


class Rewriting(Solver):
    def __init__(self, system: RewritingSystem, order: Size, meter: Meter) -> None:
        self.order = order
        self.method = f"a complete rewriting system of {len(system.rules)} rules"
        self._system = system
        self._meter = meter
        self._longest_rule = max(map(len, system.rules), default=0)
        self._table: TableSolver | None = None

    def normal_form(self, word: Letters) -> Letters:
        return self._system.rewrite(word)

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        return [INFINITE if self._never_rewrites(word) else None for word in unpadded(words)]

    def numbers(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray:
        return self._meter.finish(self.tabulate()).numbers(words, ends)

    def faithful_action(self) -> PointMaps:
        return self._meter.finish(self.tabulate()).faithful_action()

    def tabulate(self) -> Work[TableSolver]:
        if self._table is not None:
            return self._table
        presentation = self._system.presentation
        elements: list[Letters] = [()]
        numbers, rows = {elements[0]: 0}, []
        for element in elements:
            products = [self.normal_form((*element, letter)) for letter in presentation.generators]
            for product in products:
                if numbers.setdefault(product, len(elements)) == len(elements):
                    elements.append(product)
            rows.append([numbers[product] for product in products])
            self._meter.check(len(elements) * (300 + 8 * len(element) + 8 * len(products)))
            yield len(products) * (4 + len(element))
        require(len(elements) == self.order, "normal forms were counted wrongly")
        self._table = TableSolver(presentation, np.array(rows, dtype=np.int32).T, self._meter)
        return self._table

    def _never_rewrites(self, word: Letters) -> bool:
        """Whether all powers of the normal form are normal forms, and so differ."""
        form = self.normal_form(word)
        power = form * (2 + self._longest_rule // max(1, len(form)))
        return bool(form) and self.normal_form(power) == power
