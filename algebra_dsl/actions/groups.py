"""The groups that act, and their elements. No data is moved here."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from random import Random
from typing import Any, NamedTuple

import numpy as np

from algebra_dsl.answers import Order
from algebra_dsl.symbolic.knowledge import element_words, engine_for
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.words import padded

MOST_LISTED = 1024
"""The order up to which a group's elements are listed."""
LONGEST_SHIFT = 32
_WORD_LENGTHS = (2, 2, 2, 3, 3, 4, 5, 7, 8)


class Step(NamedTuple):
    """A generator, from 0, to a power. The power of a Lie generator X is the t of exp(t X)."""

    group: Group
    generator: int
    amount: float = 1


class Motion(tuple[Step, ...]):
    """An element of a group, as steps that are applied first to last."""

    def inverse(self) -> Motion:
        return Motion(step._replace(amount=-step.amount) for step in reversed(self))

    @property
    def length(self) -> int:
        return sum(step.group.length(step) for step in self)

    def __repr__(self) -> str:
        return " ".join(step.group.spell(step) for step in reversed(self)) or "1"


class Group(ABC):
    """Two actions share their elements if their groups are equal."""

    theory: Theory | None = None
    continuous = 0
    """How many of the generators, counted from the first, are Lie generators."""
    is_local = False
    """Whether it acts only near the identity and the origin, so that nothing may go further."""

    def __init__(self, name: str, generators: Sequence[str], key: Hashable) -> None:
        self.name, self.generators, self.key = name, tuple(generators), key
        self.label: str | None = None

    @abstractmethod
    def draw(self, random: Random) -> Motion:
        """A random element, and not the identity if there is another."""

    def basic(self) -> list[Motion]:
        """One motion for each generator."""
        return [Motion([Step(self, place)]) for place in range(len(self.generators))]

    def trials(self, random: Random) -> Iterator[Motion]:
        """What a check tries, the simplest first."""
        yield from self.basic()
        yield from (self.draw(random) for _ in range(6))

    def word(self, letters: Sequence[int]) -> Motion:
        """The motion of a Tietze word, whose last letter acts first."""
        runs = groupby(reversed(letters))
        return Motion(
            Step(self, abs(letter) - 1, len(list(run)) * (1 if letter > 0 else -1))
            for letter, run in runs
        )

    def length(self, step: Step) -> int:
        return 1 if step.generator < self.continuous else int(abs(step.amount))

    def spell(self, step: Step) -> str:
        name = self.generators[step.generator]
        if step.generator < self.continuous:
            return f"exp({step.amount:.3g} {name})"
        return name if step.amount == 1 else f"{name}^{step.amount}"

    def __eq__(self, other: object) -> bool:
        same_label = isinstance(other, Group) and self.label == other.label
        return self is other or (same_label and self.key == other.key)  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.label, len(self.generators)))  # A theory is slow to hash.


class PresentedGroup(Group):
    """A group or monoid with generators and relations.

    Its motions hold no inverses: a map that commutes with a motion commutes with its undoing.
    """

    theory: Theory

    def __init__(self, theory: Theory) -> None:
        super().__init__(theory.name, theory.generators, theory)
        self.theory = theory

    def draw(self, random: Random) -> Motion:
        return self.word(random.choice(self._pool))

    def trials(self, random: Random) -> Iterator[Motion]:
        yield from self.basic()
        for length in _WORD_LENGTHS:
            yield self.word(random.choices(self._letters, k=length))

    @property
    def _letters(self) -> range:
        return range(1, len(self.generators) + 1)

    @cached_property
    def order(self) -> Order:
        return engine_for(self.theory).order()

    @cached_property
    def listed(self) -> list[Letters] | None:
        """A word without inverses for each element of a group, if there are few."""
        is_group = self.theory.kind == "group"
        return element_words(self.theory, self._letters, MOST_LISTED) if is_group else None

    def keys(self, words: list[Letters]) -> Sequence[Hashable]:
        """Equal exactly for equal elements. There are none if the engine cannot tell."""
        return engine_for(self.theory).element_keys(padded(words)) or ()

    @cached_property
    def _pool(self) -> list[Letters]:
        if self.listed is not None:
            return self.listed[1:] or [()]
        random, longest = Random(0), max(8, 2 * len(self.generators))
        words = [(), *((letter,) for letter in self._letters)]
        for _ in range(MOST_LISTED):
            words.append(tuple(random.choices(self._letters, k=random.randint(2, longest))))
        distinct: dict[Hashable, Letters] = {}
        for key, word in zip(self.keys(words), words, strict=False):
            distinct.setdefault(key, word)
        return list(distinct.values())[1:] or words[1:]


class ShiftGroup(PresentedGroup):
    """A free abelian group, whose random elements are longer than words would make them."""

    def draw(self, random: Random) -> Motion:
        places = range(len(self.generators))
        return Motion(Step(self, place, random.randint(1, LONGEST_SHIFT)) for place in places)

    def trials(self, random: Random) -> Iterator[Motion]:
        return Group.trials(self, random)


class Lie(Group):
    """Lie generators, then discrete ones. A matrix for each Lie generator sets its `reaches`."""

    def __init__(
        self, theory: Theory | None, continuous: int, discrete: int, matrices: Any = ()
    ) -> None:
        names = theory.generators if theory else [f"X{k + 1}" for k in range(continuous)]
        extras = [f"discrete[{place}]" for place in range(discrete)]
        name = theory.name if theory else "the given matrices"
        super().__init__(name, [*names, *extras], (theory, continuous, discrete))
        self.theory, self.continuous = theory, continuous
        self.reaches = [_reach(matrix) for matrix in matrices[:continuous]] or [1.0] * continuous
        """For each Lie generator X, the largest t of a random exp(t X)."""

    def draw(self, random: Random) -> Motion:
        steps = [
            Step(self, place, random.uniform(-reach, reach))
            for place, reach in enumerate(self.reaches)
        ]
        discrete = range(self.continuous, len(self.generators))
        steps += [Step(self, place) for place in discrete if random.random() < 0.5]
        if not steps and discrete:
            steps = [Step(self, random.choice(discrete))]
        return Motion(random.sample(steps, len(steps)))

    def basic(self) -> list[Motion]:
        # No short fraction of a turn, which a function with a finite symmetry would keep.
        amounts = [0.3719 * reach for reach in self.reaches] + [1] * len(self.generators)
        return [Motion([Step(self, k, amounts[k])]) for k in range(len(self.generators))]


class Shuffles(Group):
    """Every permutation of however many items the data has, with no presentation.

    Generator 0 swaps the first two items and generator 1 cycles all of them. Any higher number
    is the seed of a random permutation.
    """

    def __init__(self, name: str = "permutations") -> None:
        super().__init__(name, ("swap", "cycle"), name)

    def draw(self, random: Random) -> Motion:
        return Motion([Step(self, random.randrange(2, 2**31))])

    def spell(self, step: Step) -> str:
        name = self.generators[step.generator] if step.generator < 2 else "a random permutation"
        return name if step.amount == 1 else f"{name}^{step.amount}"

    @staticmethod
    def order_of(generator: int, count: int) -> np.ndarray:
        """For each place, the item that comes there."""
        items = np.arange(count)
        if generator == 0 or count < 3:
            return np.concatenate([items[:2][::-1], items[2:]])
        if generator == 1:
            return np.roll(items, 1)
        order = np.random.default_rng(generator).permutation(count)
        return np.roll(items, 1) if (order == items).all() else order


def _reach(matrix: np.ndarray) -> float:
    """How far to follow a Lie generator: half a turn if it turns, and else to a change of 1."""
    speeds, size = np.linalg.eigvals(matrix), float(np.linalg.norm(matrix, 2))
    turning = np.abs(speeds.imag)[np.abs(speeds.imag) > 1e-3 * size]
    reach = math.pi / turning.min() if len(turning) else 1 / (size or 1)
    return float(min(reach, 1 / (np.abs(speeds.real).max() + 1e-3 / reach)))
