"""Machines for long words with one label each, of which a tree of prefixes shows nothing.

A pattern is a regular expression `A0* B1 A1* ... Bk Ak*` in sets of letters, perhaps repeated, and
a word's label depends on which of a few patterns it matches. One small edit of a pattern changes
many transitions of the machine at once, and half of a pattern already predicts something. So
annealing finds machines here that it would not find by their transitions.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from random import Random
from typing import NamedTuple

NONE = 0
"""Sets of letters are bit masks."""
MOST_PATTERNS, MOST_POSITIONS = 6, 60


class LetterPattern(NamedTuple):
    steps: tuple[int, ...]
    """The sets `B`, of which one letter is read."""
    gaps: tuple[int, ...]
    """The sets `A`, of which any number are read: one before each step, and one at the end."""
    phase: int | None = None
    """If it repeats: how many steps into a repetition a matching word ends."""


Patterns = tuple[LetterPattern, ...]


def description_length(patterns: Patterns, letters: int) -> float:
    """In nats. Each set is spelled out once, for itself and for its complement."""
    everything = 2**letters - 1
    slots = [each for pattern in patterns for each in (*pattern.steps, *pattern.gaps)]
    sets = {min(each, everything ^ each) for each in slots} - {NONE}
    sizes = (each.bit_count() for each in sets)
    spelling = sum(math.log(math.comb(letters, k) * min(k, letters - k)) for k in sizes)
    changes = sum(len({*pattern.gaps}) for pattern in patterns)
    return spelling + len(slots) * math.log(len(sets) + 2) / 2 + changes + 3 * len(patterns)


class Editor:
    """Draws small edits of patterns."""

    def __init__(self, letters: int, random: Random) -> None:
        self.letters, self.everything, self.random = letters, 2**letters - 1, random

    def edited(self, patterns: Patterns) -> Patterns:
        random, kept = self.random, list(patterns)
        choice = random.random()
        if not kept or choice < 0.2:
            kept.append(self._new(kept))
            return tuple(sorted(kept, key=_order))
        chosen = kept.pop(random.randrange(len(kept)))
        if choice < 0.8:
            kept.append(self._edit(chosen, patterns))
        elif choice < 0.87:
            kept += [chosen, self._edit(chosen, patterns)]
        elif choice < 0.94:
            old = random.choice((*chosen.steps, *chosen.gaps))
            kept = [
                self._replaced(each, old, old ^ self._letter(patterns)) for each in [chosen]
            ] + kept
        elif choice < 0.96:
            old, letter = random.choice(chosen.gaps), self._letter(patterns)
            kept = [self._replaced(each, old, old ^ letter) for each in patterns]
        elif choice < 0.98:
            after = kept.pop(random.randrange(len(kept))) if kept and choice < 0.97 else chosen
            gaps = (*chosen.gaps[:-1], self._gap(patterns), *after.gaps[1:])
            kept.append(LetterPattern(chosen.steps + after.steps, gaps))
        return tuple(sorted({each for each in kept if each.steps and all(each.steps)}, key=_order))

    def _new(self, patterns: Sequence[LetterPattern]) -> LetterPattern:
        random, everything = self.random, self.everything
        if random.random() < 0.15:
            period, counted = random.choice((2, 2, 3, 3, 4, 5, 6, 7)), self._step(patterns)
            gaps = (everything ^ counted,) * (period + 1)
            return LetterPattern((counted,) * period, gaps, random.randrange(period))
        steps = tuple(self._letter(patterns) for _ in range(random.choice((1, 2, 2, 2, 3, 3))))
        gap = self._gap(patterns)
        ends = [everything if random.random() < 0.8 else gap for _ in range(2)]
        return LetterPattern(steps, (ends[0], *[gap] * (len(steps) - 1), ends[1]))

    def _edit(self, pattern: LetterPattern, patterns: Patterns) -> LetterPattern:
        random, steps, gaps = self.random, list(pattern.steps), list(pattern.gaps)
        choice, step, gap = (
            random.random(),
            random.randrange(len(steps)),
            random.randrange(len(gaps)),
        )
        if choice < 0.45:
            steps.insert(gap, self._step(patterns))
            gaps.insert(gap + random.randrange(2), self._gap(patterns))
        elif choice < 0.53:
            del steps[step], gaps[step + random.randrange(2)]
        elif choice < 0.61:
            steps[step] = self._step(patterns)
        elif choice < 0.68:
            steps[step] ^= self._letter(patterns)
        elif choice < 0.76:
            gaps[gap] = self._gap(patterns)
        elif choice < 0.83:
            gaps[gap] ^= self._letter(patterns)
        elif choice < 0.95:
            letter = self._letter(patterns)
            change = letter * random.randrange(2)
            gaps[1:-1] = [each & ~letter | change for each in gaps[1:-1]]
        elif choice < 0.98:
            gaps[1:-1] = [self._gap(patterns)] * (len(gaps) - 2)
        else:
            return pattern._replace(phase=random.choice((None, step)))
        phase = pattern.phase and min(pattern.phase, len(steps))
        return LetterPattern(tuple(steps), tuple(gaps), phase)

    def _replaced(self, pattern: LetterPattern, old: int, new: int) -> LetterPattern:
        """The set `old` throughout, and its complement. Open ends stay open."""
        swaps = {self.everything ^ old: self.everything ^ new, old: new}
        if old in (NONE, self.everything):
            inner = (new if each == old else each for each in pattern.gaps[1:-1])
            return pattern._replace(gaps=(pattern.gaps[0], *inner, pattern.gaps[-1]))
        steps, gaps = (tuple(swaps.get(each, each) for each in sets) for sets in pattern[:2])
        return LetterPattern(steps, gaps, pattern.phase)

    def _letter(self, patterns: Sequence[LetterPattern]) -> int:
        if patterns and self.random.random() < 0.3:
            step = self.random.choice(self.random.choice(patterns).steps)
            return step & -step
        return 1 << self.random.randrange(self.letters)

    def _step(self, patterns: Sequence[LetterPattern]) -> int:
        choice = self.random.random()
        if choice < 0.85:
            return self._letter(patterns)
        if choice < 0.9:
            return self._letter(patterns) | self._letter(patterns)
        return self.everything ^ self._gap(patterns) or self.everything

    def _gap(self, patterns: Sequence[LetterPattern]) -> int:
        choice = self.random.random()
        if not patterns or choice < 0.5:
            return self.random.choice((NONE, self.everything))
        pattern = self.random.choice(patterns)
        if choice < 0.9:
            return self.random.choice(pattern.gaps[1:-1] or pattern.gaps)
        return self.everything ^ _union(pattern.steps)


def _union(sets: Iterable[int]) -> int:
    union = NONE
    for each in sets:
        union |= each
    return union


def _order(pattern: LetterPattern) -> tuple[tuple[int, ...], ...]:
    return pattern[:2]
