"""Buchberger's algorithm for non-commuting variables, which records how it derives each rule.

Words are strings, ordered by length and then by letters. Nothing here is trusted: see
`verify/rings.py`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any

from algebra_dsl.budget import Meter
from algebra_dsl.symbolic.verify.rings import Derivation, Sum, derived, split_at_lead
from algebra_dsl.theory.numbers import reciprocal, simplest

_BYTES_OF_A_TERM = 300


class _Larger(str):
    """Comes first in a heap if it is the larger word."""

    __slots__ = ()

    def __lt__(self, other: str) -> bool:
        return len(self) > len(other) if len(self) != len(other) else str.__gt__(self, other)


class Groebner:
    """`facts` are zero in the ring: the relations, and then one for each of `derivations`."""

    def __init__(self, relations: Sequence[Sum], meter: Meter) -> None:
        self.facts: list[Sum] = list(relations)
        self.derivations: list[Derivation] = []
        self.rules: dict[str, int] = {}
        """By its leading word, whose coefficient is 1, the place of a rule among the facts."""
        self._meter, self._stored, self._numbers = meter, 0, count()
        self._by_length: dict[int, set[str]] = defaultdict(set)
        self._starting: dict[str, set[str]] = defaultdict(set)
        self._ending: dict[str, set[str]] = defaultdict(set)
        self._pending: list[tuple[int, int, Derivation]] = []
        for place, relation in enumerate(relations):
            self._postpone(max(map(len, relation), default=0), [(1, "", place, "")])

    @property
    def is_complete(self) -> bool:
        return not self._pending

    def advance(self) -> None:
        """Work off the shortest overlap. If the budget ends, nothing has changed."""
        start = self._pending[0][2]
        rest, steps = self.reduced(derived(start, self.facts))
        scale = rest and _plain(reciprocal(rest[lead := next(iter(rest))]))
        heappop(self._pending)
        if rest:
            self.facts.append({word: _plain(scale * each) for word, each in rest.items()})
            self.derivations.append([(scale * c, *where) for c, *where in (*start, *steps)])  # type: ignore[misc]
            self._stored += _BYTES_OF_A_TERM * (len(rest) + len(steps))
            self._add_rule(lead, len(self.facts) - 1)

    def reduced(self, value: Sum) -> tuple[Sum, Derivation]:
        """`value` without leading words, its largest word first; and what was added to it."""
        left, rest, steps = dict(value), {}, list[Any]()
        words = list(map(_Larger, left))
        heapify(words)
        lengths = sorted(length for length, leads in self._by_length.items() if leads)
        while words:
            word = "".join(heappop(words))
            if not (coefficient := left.pop(word)):
                continue
            self._meter.check(self._stored + _BYTES_OF_A_TERM * (len(left) + len(steps)))
            if (found := split_at_lead(word, self.rules, lengths)) is None:
                rest[word] = coefficient
                continue
            before, lead, after = found
            steps.append((-coefficient, before, self.rules[lead], after))
            for middle, each in self.facts[self.rules[lead]].items():
                if middle != lead:
                    if (new := before + middle + after) not in left:
                        heappush(words, _Larger(new))
                    left[new] = left.get(new, 0) - coefficient * each
        return rest, steps

    def _postpone(self, length: int, derivation: Derivation) -> None:
        heappush(self._pending, (length, next(self._numbers), derivation))
        self._stored += _BYTES_OF_A_TERM

    def _add_rule(self, lead: str, place: int) -> None:
        longer = (leads for length, leads in self._by_length.items() if length > len(lead))
        for old in sorted(old for leads in longer for old in leads if lead in old):
            self._postpone(0, [(1, "", self.rules.pop(old), "")])
            for index in self._indices(old):
                index.remove(old)
        self.rules[lead] = place
        for index in self._indices(lead):
            index.add(lead)
        for cut in range(1, len(lead)):
            for other in sorted(self._starting[lead[-cut:]]):
                self._overlap(lead, other, cut)
            for other in sorted(self._ending[lead[:cut]] - {lead}):
                self._overlap(other, lead, cut)

    def _indices(self, lead: str) -> Iterator[set[str]]:
        yield self._by_length[len(lead)]
        for cut in range(1, len(lead)):
            yield self._starting[lead[:cut]]
            yield self._ending[lead[-cut:]]

    def _overlap(self, first: str, second: str, shared: int) -> None:
        steps = [
            (1, "", self.rules[first], second[shared:]),
            (-1, first[:-shared], self.rules[second], ""),
        ]
        self._postpone(len(first) + len(second) - shared, steps)


def _plain(number: Any) -> Any:
    """Whole numbers are far quicker than fractions."""
    return simplest(number) if isinstance(number, Fraction) else number
