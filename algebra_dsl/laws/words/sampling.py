"""Random contexts for moves, and random chains of rewrites."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple, TypeVar

import numpy as np

from algebra_dsl.laws.words.moves import Case, Move
from algebra_dsl.laws.words.rewrites import Pair, Rewrite
from algebra_dsl.theory import Letters

_LONGEST_CHAINED = 24
"""Longer relations are tested alone: in a chain they would crowd out everything else."""

_USUAL_SIZE = 6
_PLACES_TRIED = 4

Item = TypeVar("Item")


def random_cases(
    moves: Sequence[Move],
    alphabet: Letters,
    lengths: Sequence[int],
    count: int,
    random: Random,
    max_length: float = math.inf,
) -> list[Case]:
    """Random moves, each amid random letters whose number is one of `lengths`, if that fits."""
    rng, weights = _bulk(random), np.array(_weights(moves))
    chosen = rng.choice(len(moves), count, p=weights / weights.sum())
    room = np.maximum(max_length - np.array([move.size for move in moves]), 0)
    sizes = np.minimum(rng.choice(lengths, count), room[chosen]).astype(int)
    # A quarter each at the two ends, where padding and recurrent models go wrong.
    cuts = ((2 * rng.random(count) - 0.5) * (sizes + 1)).astype(int).clip(0, sizes)
    contexts = zip(chosen.tolist(), _random_words(alphabet, sizes, rng), cuts.tolist(), strict=True)
    return [Case(moves[move], word[:cut], word[cut:]) for move, word, cut in contexts]


def _bulk(random: Random) -> np.random.Generator:
    """Drawing letters one at a time would take longer than running a small model on them."""
    return np.random.default_rng(random.getrandbits(64))


def _random_words(
    alphabet: Letters, lengths: np.ndarray, rng: np.random.Generator
) -> list[Letters]:
    letters = tuple(rng.choice(alphabet, lengths.sum()).tolist())
    return [letters[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()])]


def _weights(moves: Sequence[Move]) -> list[float]:
    """Between an equal share for each law and for each move, and less for long moves."""
    counts = Counter(move.law for move in moves)
    return [counts[move.law] ** -0.5 / max(move.size, _USUAL_SIZE) for move in moves]


def cases_on(word: Letters, move: Move) -> Iterator[Case]:
    """Each way to apply `move` to `word`, which its side may overhang at either end."""
    for side in (move.lhs, move.rhs) if isinstance(move, Rewrite) else ((),):
        for start in range(min(0, 1 - len(side)), len(word) + 1):
            end = start + len(side)
            if word[max(start, 0) : end] == side[max(-start, 0) : len(word) - start]:
                yield Case(move, word[: max(start, 0)], word[end:])


class _Step(NamedTuple):
    """A rewrite in one direction."""

    rewrite: Rewrite
    old: Letters
    new: Letters


class RewriteChain(NamedTuple):
    """Two words, and the steps that lead from one to the other, each with its place."""

    start: Letters
    end: Letters
    steps: list[tuple[_Step, int]]
    padding: tuple[int, int] = (0, 0)

    @property
    def law(self) -> str:
        return self.steps[0][0].rewrite.law

    def pair(self) -> Pair:
        return self.start + (0,) * self.padding[0], self.end + (0,) * self.padding[1]

    def rounded_up(self, unit: int, max_length: float) -> RewriteChain:
        """While padding does no harm, it lets long words of several lengths share a call."""
        first, second = (
            -len(word) % unit * (2 * unit < len(word) <= max_length - unit) for word in self.pair()
        )
        return self._replace(padding=(first, second))

    def cases(self) -> Iterator[Case]:
        word = self.start
        for (rewrite, old, new), place in self.steps:
            left, right = word[:place], word[place + len(old) :]
            word = left + new + right
            yield Case(rewrite, left, right)


class Walker:
    """Applies rewrites in turn, in both directions, so that later ones overlap earlier ones."""

    def __init__(
        self, rewrites: Sequence[Rewrite], alphabet: Letters, max_length: float = math.inf
    ) -> None:
        steps = [
            _Step(rewrite, *sides)
            for rewrite in rewrites
            if rewrite.size <= _LONGEST_CHAINED
            for sides in ((rewrite.lhs, rewrite.rhs), (rewrite.rhs, rewrite.lhs))
        ]
        self._alphabet = alphabet
        self._max_length = max_length
        self._sides = [step.old for step in steps if step.old and 0 not in step.old]
        self._by_start: dict[Letters, list[_Step]] = {}
        self._insertions: list[_Step] = []
        for step in steps:
            if step.old:
                self._by_start.setdefault(step.old[:2], []).append(step)
            else:
                # Short insertions are listed more often, to keep the words from swelling.
                self._insertions += [step] * max(1, (_USUAL_SIZE // max(len(step.new), 2)) ** 2)

    def chains(self, lengths: Sequence[int], count: int, random: Random) -> list[RewriteChain]:
        """Rewrites of random words that hold sides of relations; more of them in longer words."""
        rng = _bulk(random)
        sizes = np.minimum(rng.choice(lengths, count), max(0, self._max_length - 2)).astype(int)
        return [self._chain(word, random) for word in _random_words(self._alphabet, sizes, rng)]

    def _chain(self, word: Letters, random: Random) -> RewriteChain:
        length, steps = len(word), 2 + len(word) // 6
        for _ in range(steps // 2 if self._sides else 0):
            side = _pick(self._sides, random)
            if len(side) <= length:
                place = int(random.random() * (length - len(side) + 1))
                word = word[:place] + side + word[place + len(side) :]
        return self.walk(word, steps, random)

    def walk(self, start: Letters, steps: int, random: Random) -> RewriteChain:
        word, taken = start, []
        for _ in range(steps):
            if (found := self._step(word, random)) is not None:
                (_, old, new), place = found
                if len(word) + len(new) - len(old) <= self._max_length:
                    word = word[:place] + new + word[place + len(old) :]
                    taken.append(found)
        return RewriteChain(start, word, taken)

    def _step(self, word: Letters, random: Random) -> tuple[_Step, int] | None:
        """A side that stands at a random place or soon after; or, half the time, an insertion."""
        place = int(random.random() * (len(word) + 1))
        if random.random() < 0.5 or not self._insertions:
            reach = _PLACES_TRIED if self._insertions else len(word)
            for at in range(place, min(place + reach, len(word))):
                steps = self._by_start.get(word[at : at + 2]) or self._by_start.get(
                    word[at : at + 1]
                )
                if steps and (step := _pick(steps, random)).old == word[at : at + len(step.old)]:
                    return step, at
        return (_pick(self._insertions, random), place) if self._insertions else None


def _pick(items: Sequence[Item], random: Random) -> Item:
    """`random.choice`, in a third of the time."""
    return items[int(random.random() * len(items))]
