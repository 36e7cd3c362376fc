"""Anneal patterns towards the shortest description of labelled words."""

from __future__ import annotations

import math
from random import Random
from typing import Any

import numpy as np
from scipy.special import xlogy

from algebra_dsl.algebras.finite.machines import Machine
from algebra_dsl.algebras.finite.search.patterns import (
    MOST_PATTERNS,
    MOST_POSITIONS,
    Editor,
    Patterns,
    description_length,
)
from algebra_dsl.algebras.finite.search.traces import START, Traces
from algebra_dsl.symbolic.native import Loop

_MOST_POSITIONS_READ = 60_000
_MOST_SUBSETS, _SLOTS = 400, 1_021
_TEMPERATURE = 1.0
_CONFIRMATIONS = 3
_MOST_DEPENDENCE = 0.01
"""The nats that a letter may say of the next, in words that count as random."""


class PatternSearch:
    """Words that were collected class by class say more than their labels.

    If every word of a class holds `a b c d`, then `a b c` may already tell the classes apart, but
    the longer pattern also explains why `d` always follows. So where one class looks like random
    words, patterns gain what they save in describing the words themselves.
    """

    def __init__(self, traces: Traces, most_states: int) -> None:
        self.traces = traces = traces.first(_MOST_POSITIONS_READ)
        self.most_states, width = most_states, traces.letter_count
        order = np.argsort(-traces.lengths, kind="stable")
        starts, lengths = traces.starts[order], traces.lengths[order]
        reading = [starts[lengths >= at] + at for at in range(1, lengths[0] + 1)]
        # All first letters, then all second ones: the steps of different words don't wait in turn.
        self._words = (
            traces.letters[np.concatenate([starts[:0], *reading])].astype(np.uint16),
            np.array([len(each) for each in reading], np.int64),
            traces.labels[starts + lengths],
            np.zeros(len(starts), np.uint32),
        )
        self._frequencies = _random_letters(traces)
        self._lengths = np.zeros((lengths[0] + 1, traces.label_count))
        np.add.at(self._lengths, (lengths, self._words[2]), 1)
        self._sets: dict[int, int] = {}
        self._members = np.zeros((64, width), np.int8)
        self._subsets = np.zeros(_MOST_SUBSETS + width, np.int64)
        self._targets = np.zeros(_MOST_SUBSETS * width, np.uint32)
        self._matches = np.zeros(_MOST_SUBSETS, np.int64)
        self._counts = np.zeros((2**MOST_PATTERNS, traces.label_count))
        self._scratch = np.zeros((3, width), np.int64), np.zeros(_SLOTS, np.int64)
        self._chances = np.zeros((2, _MOST_SUBSETS))
        self._costs: dict[Patterns, float] = {}

    def best(self, seed: int, edits: int) -> tuple[Machine, float]:
        """A machine, and the nats that its patterns take."""
        random, width = Random(seed), self.traces.letter_count
        editor, patience = Editor(width, random), min(edits // 3, 2_000 + 150 * width)
        best: Patterns = ()
        current, lowest, idle, confirmed = best, self.cost(best), 0, 0
        for _ in range(edits):
            edited, idle = editor.edited(current), idle + 1
            cost = self.cost(edited)
            if cost < self.cost(best) and len(self._machine(edited)) > self.most_states:
                cost = self._costs[edited] = math.inf
            if cost < self.cost(current) + _TEMPERATURE * random.expovariate(1):
                current = edited
            if cost < lowest - 1:
                lowest, idle = cost, 0
            if cost < self.cost(best):
                confirmed *= cost > self.cost(best) - 1
                best = edited
            if idle > patience:
                confirmed += abs(lowest - self.cost(best)) < 2
                if confirmed == _CONFIRMATIONS:
                    break
                current = tuple(each for each in best if random.random() < 0.5)[: len(best) - 1]
                lowest, idle = self.cost(current), 0
        return self._machine(best), description_length(best, width)

    def cost(self, patterns: Patterns) -> float:
        if patterns not in self._costs:
            cost = math.inf
            if count := self._determinise(patterns):
                chances = self._frequencies, self._lengths, self._chances
                cost = _COST(
                    self._words, self._targets, self._matches, count, self._counts, *chances
                )
                cost += description_length(patterns, self.traces.letter_count)
            self._costs[patterns] = cost
        return self._costs[patterns]

    def _determinise(self, patterns: Patterns) -> int:
        """How many states it has written to `_targets` and `_matches`; 0 if there are too many."""
        positions: list[int] = []
        ends = []
        for steps, gaps, phase in patterns:
            first, last = len(positions) // 2, len(positions) // 2 + len(steps)
            ends += [first, last, last if phase is None else first + phase, phase is not None]
            for step, gap in zip((0, *steps), gaps, strict=True):
                positions += [self._row(step), self._row(gap)]
        if len(patterns) > MOST_PATTERNS or len(positions) > 2 * MOST_POSITIONS:
            return 0
        layout = np.array(positions, np.int64), np.array(ends, np.int64), self._members
        return _DETERMINISE(*layout, *self._scratch, self._subsets, self._targets, self._matches)

    def _row(self, letters: int) -> int:
        if letters not in self._sets:
            row, width = len(self._sets), self.traces.letter_count
            if row == len(self._members):
                self._members = np.vstack([self._members, self._members])
            self._sets[letters], self._members[row] = row, [letters >> x & 1 for x in range(width)]
        return self._sets[letters]

    def _machine(self, patterns: Patterns) -> Machine:
        count, width = self._determinise(patterns), self.traces.letter_count
        targets = self._targets[: count * width].reshape(count, width).astype(np.int64) // width
        seen, matches = (
            self.traces.tally(targets, self.traces.transitions(targets)),
            self._matches[:count],
        )
        # A combination of matches that no word shows takes its label from the nearest that do.
        differences = matches[:, None] ^ matches
        distances = sum(differences >> bit & 1 for bit in range(MOST_PATTERNS))
        labels = (1e-6**distances @ seen).argmax(1)
        return Machine.of_states(targets, labels).minimal(by_state=True)


def _random_letters(traces: Traces) -> np.ndarray:
    """The frequencies of the letters in a class whose words look random; or else zeros."""
    width, ends = traces.letter_count, traces.starts + traces.lengths
    words = {traces.letters[a:b].tobytes() for a, b in zip(traces.starts, ends + 1, strict=True)}
    classes, best = np.repeat(traces.labels[ends], traces.lengths + 1), np.zeros(width)
    is_pair = (traces.letters[1:] != START) & (traces.letters[:-1] != START)
    for label in range(traces.label_count if len(words) > 0.9 * len(ends) else 0):
        seconds = np.flatnonzero(is_pair & (classes[1:] == label)) + 1
        if len(seconds) < max(width**2, len(traces) / 10):
            continue
        pairs = np.bincount(
            traces.letters[seconds - 1] * width + traces.letters[seconds], None, width**2
        )
        shares = pairs.reshape(width, width) / len(seconds)
        dependence = _entropy(shares.sum(0)) + _entropy(shares.sum(1)) - _entropy(shares)
        is_random = dependence < _MOST_DEPENDENCE + 0.7 * width**2 / len(seconds)
        if is_random and _entropy(shares.sum(0)) > _entropy(best):
            best = (shares.sum(0) * len(seconds) + 1) / (len(seconds) + width)
    is_even = _entropy(best) > math.log(width) - _MOST_DEPENDENCE
    return np.full(width, 1 / width) if is_even else best


def _entropy(shares: np.ndarray) -> float:
    return -float(xlogy(shares, shares).sum())


def _determinise(
    positions: Any, ends: Any, members: Any, masks: Any, slots: Any, subsets: Any, targets: Any,
    matches: Any,
) -> int:  # fmt: skip
    """The subset construction, with a bit for each position. A target is its row's offset."""
    width = members.shape[1]
    for letter in range(width):
        entering = staying = 0
        for at in range(len(positions) // 2):
            entering |= members[positions[2 * at], letter] << at
            staying |= members[positions[2 * at + 1], letter] << at
        masks[0, letter], masks[1, letter] = entering, staying
    for slot in range(len(slots)):
        slots[slot] = -1
    subsets[0], state, count = 0, 0, 1
    for at in range(0, len(ends), 4):
        subsets[0] |= 1 << ends[at]
    slots[subsets[0] % len(slots)] = 0
    while state < count:
        subset, matches[state] = subsets[state], 0
        for at in range(0, len(ends), 4):
            matches[state] |= (subset >> ends[at + 2] & 1) << at // 4
            subset |= (subset >> ends[at + 1] & ends[at + 3]) << ends[at]
            matches[state] |= (subset >> ends[at + 2] & 1) << at // 4
        previous, target = -1, 0
        for letter in range(width):
            reached = subset << 1 & masks[0, letter] | subset & masks[1, letter]
            if reached != previous:
                slot = reached % _SLOTS
                while slots[slot] >= 0 and subsets[slots[slot]] != reached:
                    slot = (slot + 1) % _SLOTS
                if slots[slot] < 0:
                    if count == len(matches):
                        return 0
                    slots[slot], subsets[count] = count, reached
                    count += 1
                previous, target = reached, slots[slot] * width
            targets[state * width + letter] = target
        state += 1
    return count


def _cost(
    words: Any, targets: Any, matches: Any, count: int, counts: Any, frequencies: Any, lengths: Any,
    chances: Any,
) -> float:  # fmt: skip
    """The nats of the labels given the matches, less those that the matches save on the words."""
    letters, readers, labels, states = words
    width, read, cost = len(frequencies), 0, 0.0
    for word in range(len(states)):
        states[word] = 0
    for reading in readers:
        column = letters[read : read + reading]
        for word in range(reading):
            states[word] = targets[states[word] + column[word]]
        read += reading
    for match in range(counts.shape[0]):
        for label in range(counts.shape[1]):
            counts[match, label] = 0.0
    for word in range(len(states)):
        counts[matches[states[word] // width], labels[word]] += 1.0
    for match in range(counts.shape[0]):
        total = 0.0
        for label in range(counts.shape[1]):
            total += counts[match, label]
        for label in range(counts.shape[1]):
            seen = counts[match, label]
            counts[match, label] = seen / total if total else 1 / counts.shape[1]
            if seen > 0:
                cost += 0.5 * math.log(seen) + 1 - seen * math.log(seen / total)
    return cost + _class_sizes(targets, matches, count, counts, frequencies, lengths, chances)


def _class_sizes(
    targets: Any, matches: Any, count: int, shares: Any, frequencies: Any, lengths: Any,
    chances: Any,
) -> float:  # fmt: skip
    """Summed over the words: the log of the chance that a random word as long gets its label."""
    width, total = len(frequencies), 0.0
    for state in range(count):
        chances[0, state], chances[1, state] = 1.0 * (state == 0), 0.0
    for length in range(len(lengths) if frequencies[0] else 0):
        now, then = length % 2, 1 - length % 2
        for label in range(lengths.shape[1]):
            size = 1e-300
            for state in range(count if lengths[length, label] else 0):
                size += chances[now, state] * shares[matches[state], label]
            total += lengths[length, label] * math.log(size)
        for state in range(count):
            chance, chances[now, state] = chances[now, state], 0.0
            share = 0.0
            for letter in range(width if chance else 0):
                at, share = state * width + letter, share + frequencies[letter]
                if letter == width - 1 or targets[at] != targets[at + 1]:
                    chances[then, targets[at] // width] += chance * share
                    share = 0.0
    return total


_DETERMINISE, _COST = Loop(_determinise, ()), Loop(_cost, (_class_sizes,))
