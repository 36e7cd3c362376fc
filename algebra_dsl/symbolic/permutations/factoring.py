"""Write a permutation as a word of moderate length, by Minkwitz's method."""

from __future__ import annotations

import random
from math import inf

import numpy as np

from algebra_dsl.budget import Meter
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.orbits import Orbit, distinct_letters
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import free_reduce, invert

Spelt = tuple[Letters, np.ndarray]

_PARTNERS = 4


class Transversals:
    """For each level of a whole chain and each point of its orbit, a word that takes it home.

    Products of known words are sifted, and a shorter word takes the place of a longer one.
    """

    def __init__(self, chain: StabiliserChain, meter: Meter) -> None:
        group, draw = chain.group, random.Random(0)
        self._points = [level.point for level in chain.levels]
        self._tables: list[dict[int, Spelt]] = [{p: ((), group.letters[0])} for p in self._points]
        letters = [((k,), group.letters[k]) for k in distinct_letters(group)]
        self._missing = sum(len(level.orbit) - 1 for level in chain.levels[1:])
        needed = (self._missing + len(chain.levels[0].orbit)) * group.letters[0].nbytes
        meter.check(needed)
        self._tables[0] = _shortest_homes(chain, meter)
        longest = 2.0 * max(len(word) for word, _ in self._tables[0].values())
        while self._missing:
            longest *= 1.2
            for depth, table in enumerate(self._tables):
                below = [each for lower in self._tables[depth:] for each in lower.values()]
                for word, home in list(table.values()):
                    if not self._missing:
                        return
                    meter.check(needed)
                    away, there = invert(word), _inverse(home)
                    for after, other in draw.choices(below, k=_PARTNERS) if depth else letters:
                        self._sift(free_reduce(away + after), other.take(there), depth, longest)

    def _sift(self, word: Letters, element: np.ndarray, depth: int, longest: float) -> None:
        for point, table in zip(self._points[depth:], self._tables[depth:], strict=True):
            if not 0 < len(word) <= longest:
                return
            known = table.get(image := element.item(point))
            if known is None or len(word) < len(known[0]):
                table[image] = invert(word), _inverse(element)
            if known is None:
                self._missing -= 1
                return
            if known[0]:
                word, element = free_reduce(word + known[0]), known[1].take(element)

    def word(self, element: np.ndarray) -> Letters:
        undoing: Letters = ()
        for point, table in zip(self._points, self._tables, strict=True):
            word, home = table[element.item(point)]
            undoing, element = undoing + word, home[element]
        return free_reduce(invert(undoing))


def _shortest_homes(chain: StabiliserChain, meter: Meter) -> dict[int, Spelt]:
    group, start = chain.group, chain.base[None, :1]
    orbit = Orbit(group, start, distinct_letters(group))
    meter.finish(orbit.grow(inf))
    points = [start.item()]
    homes: list[Spelt] = [((), group.letters[0])]
    for parent, letter in zip(orbit.parents[1:], orbit.last_letters[1:], strict=True):
        word, home = homes[parent]
        points.append(group.letters.item(letter, points[parent]))
        homes.append(((-letter, *word), home.take(group.letters[-letter])))
    return dict(zip(points, homes, strict=True))


def _inverse(element: np.ndarray) -> np.ndarray:
    inverse = np.empty_like(element)
    inverse[element] = np.arange(len(element))
    return inverse
