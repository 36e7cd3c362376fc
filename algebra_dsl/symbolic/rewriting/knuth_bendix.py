"""Knuth-Bendix completion of string rewriting systems."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from algebra_dsl.budget import Meter, OutOfBudget, Work
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import invert

Greater = Callable[[str, str], bool]
"""A well-order on strings that concatenation respects."""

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
    """Rules that follow from the relations. Letter `letters[k]` is the character k."""

    def __init__(
        self, presentation: Presentation, letters: Sequence[int], greater: Greater, meter: Meter
    ) -> None:
        self.presentation = presentation
        self.letters = letters
        self.rules: dict[str, str] = {}
        self._characters = {letter: chr(place) for place, letter in enumerate(letters)}
        if presentation.is_group:
            self._characters |= {-k: self._characters[k] for k in presentation.involutions}
        self._greater = greater
        self._meter = meter
        self._endings: dict[str, Any] = {}
        """A trie of the left sides, read backwards, with the reversed right side under _END."""
        self._by_prefix: dict[str, dict[str, None]] = defaultdict(dict)
        self._by_suffix: dict[str, dict[str, None]] = defaultdict(dict)
        self._pending: list[tuple[int, str, str]] = []
        self._steps = self._bytes = 0

    def rewrite(self, word: Letters) -> Letters:
        return tuple(self.letters[ord(char)] for char in self._reduce(self._encode(word)))

    def joins(self, left: Letters, right: Letters) -> bool:
        """Whether the rules so far prove the words equal, without blowing them up."""
        pairs = [(left, right)] + [(left + invert(right), ())] * self.presentation.is_group
        steps = self._steps
        try:
            return any(
                self._reduce(self._encode(one), True) == self._reduce(self._encode(other), True)
                for one, other in pairs
            )
        except OutOfBudget:
            return False
        finally:
            self._steps = steps

    def complete(self, most_bytes: float) -> Work[bool]:
        """Whether the rules became confluent. Shortest equations go first."""
        try:
            for lhs, rhs in self._axioms():
                self._push(self._encode(lhs), self._encode(rhs))
            while self._pending:
                size, one, other = heapq.heappop(self._pending)
                self._bytes -= 200 + size
                if size > LONGEST_RULE or self._bytes > most_bytes:
                    return False
                yield from self._orient(size, one, other)
        except OutOfBudget:
            return False
        return True

    def _axioms(self) -> Iterator[tuple[Letters, Letters]]:
        if not self.presentation.is_group:
            yield from self.presentation.relations
            return
        yield from (((letter, -letter), ()) for letter in self.letters)
        for relator in self.presentation.folded_relators:
            half = (len(relator) + 1) // 2
            yield relator[:half], invert(relator[half:])

    def _orient(self, size: int, one: str, other: str) -> Work[None]:
        self._steps = 40
        one, other = self._reduce(one, True), self._reduce(other, True)
        if one != other and len(one) + len(other) > size:
            self._push(one, other)
        elif one != other:
            lhs, rhs = (one, other) if self._greater(one, other) else (other, one)
            self._add_rule(lhs, rhs)
            for left, right in self._critical_pairs(lhs):
                self._push(self._reduce(left, True), self._reduce(right, True))
                if self._steps > 1000 * _STEPS_PER_MICROSECOND:
                    yield self._steps // _STEPS_PER_MICROSECOND
                    self._steps = 0
        yield self._steps // _STEPS_PER_MICROSECOND

    def _push(self, one: str, other: str) -> None:
        if one != other:
            heapq.heappush(self._pending, (len(one) + len(other), one, other))
            self._bytes += 200 + len(one) + len(other)

    def _add_rule(self, lhs: str, rhs: str) -> None:
        for old in [old for old in self.rules if lhs in old]:
            self._push(old, self.rules.pop(old))
            del self._node(old)[_END]
            for cut in range(1, len(old)):
                del self._by_prefix[old[:cut]][old], self._by_suffix[old[cut:]][old]
        self.rules[lhs] = rhs
        self._node(lhs)[_END] = (len(lhs), rhs[::-1])
        for cut in range(1, len(lhs)):
            self._by_prefix[lhs[:cut]][lhs] = self._by_suffix[lhs[cut:]][lhs] = None
        self._steps += len(self.rules) // 4 + 10 * len(lhs)
        self._bytes += len(lhs) * (800 + len(lhs))

    def _node(self, lhs: str) -> dict[str, Any]:
        node = self._endings
        for char in reversed(lhs):
            node = node.setdefault(char, {})
        return node

    def _critical_pairs(self, lhs: str) -> Iterator[tuple[str, str]]:
        """The two rewritings of each word in which `lhs` overlaps a left side."""
        rules, rhs = self.rules, self.rules[lhs]
        for cut in range(1, len(lhs)):
            head, tail = lhs[:cut], lhs[cut:]
            for later in self._by_prefix.get(tail, ()):
                yield rhs + later[len(tail) :], head + rules[later]
            for earlier in self._by_suffix.get(head, ()):
                yield rules[earlier] + tail, earlier[:-cut] + rhs

    def _encode(self, word: Letters) -> str:
        return "".join(map(self._characters.__getitem__, word))

    def _reduce(self, text: str, completing: bool = False) -> str:
        """Rewriting may blow a word up: completion then gives up, and a question has its budget."""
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
                    length, replacement = node[_END]
                    del done[-length:]
                    rest += replacement
                    break
            if steps > limit:
                if completing:
                    raise OutOfBudget
                self._meter.check(16 * (len(done) + len(rest)))
                limit += _STEPS_BETWEEN_CHECKS
        self._steps += steps * completing
        return "".join(done)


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
