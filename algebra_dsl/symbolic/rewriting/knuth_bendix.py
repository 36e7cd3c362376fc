"""Knuth-Bendix completion of string rewriting systems."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from algebra_dsl.budget import Meter, OutOfBudget, Work
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.verify.rejection import require
from algebra_dsl.symbolic.verify.rewriting import Derivation, DerivedEquations, Greater, Steps
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import invert

LONGEST_RULE = 600
_STEPS_BETWEEN_CHECKS = 100_000
_STEPS_PER_MICROSECOND = 4
_END = ""


def shortlex(one: str, other: str) -> bool:
    return (len(one), one) > (len(other), other)


def wreath(one: str, other: str) -> bool:
    """Fewer of the highest letter first, then the stretches between them, from the left.

    Low letters move right and may multiply, as they must in nilpotent groups and HNN extensions.
    """
    while one != other:
        top = max(one + other)
        ones, others = one.split(top), other.split(top)
        if len(ones) != len(others):
            return len(ones) > len(others)
        one, other = next(pair for pair in zip(ones, others, strict=True) if pair[0] != pair[1])
    return False


class RewritingSystem:
    """Rules that follow from the relations. Letter `letters[k]` is the character k.

    Each equation carries its derivation, which `DerivedEquations` checks before it becomes a rule.
    """

    def __init__(
        self, presentation: Presentation, letters: Sequence[int], greater: Greater, meter: Meter
    ) -> None:
        self.presentation = presentation
        self.letters = letters
        self.rules: dict[str, str] = {}
        self._characters = {letter: chr(place) for place, letter in enumerate(letters)}
        if presentation.is_group:
            self._characters |= {-k: self._characters[k] for k in presentation.involutions}
        self._known = DerivedEquations(presentation, self._encode)
        self._numbers: dict[str, int] = {}
        """For each left side, the number of its rule among the known equations."""
        self._greater = greater
        self._meter = meter
        self._endings: dict[str, Any] = {}
        """A trie of the left sides, read backwards, with the rest of the rule under _END."""
        self._by_prefix: dict[str, dict[str, None]] = defaultdict(dict)
        self._by_suffix: dict[str, dict[str, None]] = defaultdict(dict)
        self._pending: list[tuple[int, str, str, Derivation]] = []
        self._steps = self._bytes = 0

    def rewrite(self, word: Letters) -> Letters:
        return tuple(self.letters[ord(char)] for char in self._reduce(self._encode(word)))

    def joins(self, left: Letters, right: Letters) -> bool:
        """Whether the rules so far prove the words equal, without blowing them up."""
        pairs = [(left, right)] + [(left + invert(right), ())] * self.presentation.is_group
        steps = self._steps
        try:
            return any(self._join(self._encode(one), self._encode(other)) for one, other in pairs)
        except OutOfBudget:
            return False
        finally:
            self._steps = steps

    def complete(self, most_bytes: float) -> Work[bool]:
        """Whether the rules were made confluent, and checked. Shortest equations go first."""
        try:
            for number, (lhs, rhs) in enumerate(self._known.axioms):
                self._push(lhs, rhs, (lhs, [], [0, number]))
            while self._pending:
                size, one, other, derivation = heapq.heappop(self._pending)
                self._bytes -= _pending_bytes(size, derivation)
                if size > LONGEST_RULE or self._bytes > most_bytes:
                    return False
                yield from self._orient(size, one, other, derivation)
            rules = {self._numbers[lhs]: (lhs, rhs) for lhs, rhs in self.rules.items()}
            yield from self._known.check_complete(rules, self._greater, self._reduction)
        except OutOfBudget:
            return False
        return True

    def _join(self, one: str, other: str) -> bool:
        left: Steps = []
        right: Steps = []
        if self._reduce(one, left) != self._reduce(other, right):
            return False
        joined = self._known.rewritten(one, left) == self._known.rewritten(other, right)
        require(joined, "a rewriting of two words does not make them equal")
        return True

    def _orient(self, size: int, one: str, other: str, derivation: Derivation) -> Work[None]:
        self._steps = 40
        start, to_one, to_other = derivation
        one, other = self._reduce(one, to_one), self._reduce(other, to_other)
        if one != other and len(one) + len(other) > size:
            self._push(one, other, derivation)
        elif one != other:
            if not self._greater(one, other):
                one, other, derivation = other, one, (start, to_other, to_one)
            self._add_rule(one, other, self._known.admit(one, other, derivation))
            for left, right, pair in self._critical_pairs(one):
                self._push(self._reduce(left, pair[1]), self._reduce(right, pair[2]), pair)
                if self._steps > 1000 * _STEPS_PER_MICROSECOND:
                    yield self._steps // _STEPS_PER_MICROSECOND
                    self._steps = 0
        yield self._steps // _STEPS_PER_MICROSECOND

    def _push(self, one: str, other: str, derivation: Derivation) -> None:
        if one != other:
            heapq.heappush(self._pending, (len(one) + len(other), one, other, derivation))
            self._bytes += _pending_bytes(len(one) + len(other), derivation)

    def _add_rule(self, lhs: str, rhs: str, number: int) -> None:
        for old in [old for old in self.rules if lhs in old]:
            self._push(old, self.rules.pop(old), (old, [], [0, self._numbers.pop(old)]))
            del self._node(old)[_END]
            for cut in range(1, len(old)):
                del self._by_prefix[old[:cut]][old], self._by_suffix[old[cut:]][old]
        self.rules[lhs], self._numbers[lhs] = rhs, number
        self._node(lhs)[_END] = (len(lhs), rhs[::-1], number)
        for cut in range(1, len(lhs)):
            self._by_prefix[lhs[:cut]][lhs] = self._by_suffix[lhs[cut:]][lhs] = None
        self._steps += len(self.rules) // 4 + 10 * len(lhs)
        self._bytes += len(lhs) * (800 + len(lhs))

    def _node(self, lhs: str) -> dict[str, Any]:
        node = self._endings
        for char in reversed(lhs):
            node = node.setdefault(char, {})
        return node

    def _critical_pairs(self, lhs: str) -> Iterator[tuple[str, str, Derivation]]:
        """The two rewritings of each word in which `lhs` overlaps a left side."""
        for cut in range(1, len(lhs)):
            for later in self._by_prefix.get(lhs[cut:], ()):
                yield self._overlap(lhs, cut, later)
            for earlier in self._by_suffix.get(lhs[:cut], ()):
                yield self._overlap(earlier, len(earlier) - cut, lhs)

    def _overlap(self, earlier: str, place: int, later: str) -> tuple[str, str, Derivation]:
        head, tail = earlier[:place], later[len(earlier) - place :]
        derivation = (head + later, [0, self._numbers[earlier]], [place, self._numbers[later]])
        return self.rules[earlier] + tail, head + self.rules[later], derivation

    def _reduction(self, text: str) -> Steps:
        record: Steps = []
        self._reduce(text, record)
        return record

    def _encode(self, word: Letters) -> str:
        return "".join(map(self._characters.__getitem__, word))

    def _reduce(self, text: str, record: Steps | None = None) -> str:
        """Rewriting may blow a word up. A question has its budget; with a `record`, it gives up."""
        completing = record is not None
        done: list[str] = []
        rest = list(text[::-1])
        endings, steps = self._endings, 8
        limit = _STEPS_BETWEEN_CHECKS + 20 * len(text)
        while rest:
            done.append(rest.pop())
            node: Any = endings
            for char in reversed(done):
                steps += 1
                if (node := node.get(char)) is None:
                    break
                if _END in node:
                    length, replacement, number = node[_END]
                    del done[-length:]
                    if record is not None:
                        record += len(done), number
                    rest += replacement
                    break
            if steps > limit:
                if completing:
                    raise OutOfBudget
                self._meter.check(16 * (len(done) + len(rest)))
                limit += _STEPS_BETWEEN_CHECKS
        self._steps += steps * completing
        return "".join(done)


def _pending_bytes(size: int, derivation: Derivation) -> int:
    return 500 + 2 * size + 10 * (len(derivation[1]) + len(derivation[2]))


def rewriting_systems(presentation: Presentation, meter: Meter) -> list[RewritingSystem]:
    """One for each order worth trying, shortlex first: few presentations complete under all."""
    forwards = presentation.letters
    backwards = sorted(forwards, key=abs, reverse=True)

    def wreath_from_the_right(one: str, other: str) -> bool:
        return wreath(one[::-1], other[::-1])

    return [
        RewritingSystem(presentation, letters, greater, meter)
        for greater in (shortlex, wreath, wreath_from_the_right)
        for letters in (forwards, backwards)
    ]
