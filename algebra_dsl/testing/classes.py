"""Which words differ even up to symmetries such as conjugation."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations

import numpy as np
from networkx.utils import UnionFind

from algebra_dsl.laws.words.moves import Symmetry
from algebra_dsl.symbolic.knowledge import element_words, engine_for
from algebra_dsl.theory import Equation, Law, Letters, Theory
from algebra_dsl.theory.words import padded, word_term

_MOST_IMAGES = 60_000
_MOST_GENERATORS = 32
_MOST_POINTS = 1000


class Classes:
    """Which of a list of words are proved to lie in different classes.

    In a small group the classes are found outright. Otherwise only conjugation is understood,
    through what it cannot change: the image in the abelianization, and the lengths of cycles.
    """

    def __init__(
        self, theory: Theory, words: Sequence[Letters], symmetries: Sequence[Symmetry]
    ) -> None:
        keys = [_orbits(theory, words, symmetries)]
        if keys == [None] and {each.law for each in symmetries} == {"conjugation"}:
            keys = [_abelian_images(theory, words), _cycle_types(theory, words)]
        self._keys = [each for each in keys if each is not None]

    def among(self, pairs: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        """The `pairs` of places whose words are in different classes."""
        return ((u, v) for u, v in pairs if any(keys[u] != keys[v] for keys in self._keys))


def _orbits(
    theory: Theory, words: Sequence[Letters], symmetries: Sequence[Symmetry]
) -> list[Hashable] | None:
    # A symmetry that needs its words aligned depends on their spelling, not only on the element.
    if theory.kind != "group" or any(each.align for each in symmetries):
        return None
    elements = element_words(theory, theory.alphabet, _MOST_IMAGES // len(symmetries))
    if elements is None:
        return None
    engine, order = engine_for(theory), len(elements)
    images = [each.image(word, ()) for each in symmetries for word in elements]
    keys = engine.element_keys(padded([*elements, *images, *words]))
    if keys is None:
        return None
    orbits = UnionFind()
    for element, image in zip(keys[:order] * len(symmetries), keys[order:], strict=False):
        orbits.union(element, image)
    return [orbits[key] for key in keys[-len(words) :]]


def _abelian_images(theory: Theory, words: Sequence[Letters]) -> list[Hashable] | None:
    count = len(theory.generators)
    if not theory.presented or count > _MOST_GENERATORS:
        return None
    swaps = combinations(range(1, count + 1), 2)
    equations = tuple(Equation(word_term((a, b)), word_term((b, a))) for a, b in swaps)
    laws = (*theory.laws, Law("all generators commute", equations)) if equations else theory.laws
    abelian = Theory(theory.name, theory.operations, laws, theory.generators, theory.sorts)
    return engine_for(abelian).element_keys(padded(words))


def _cycle_types(theory: Theory, words: Sequence[Letters]) -> list[Hashable] | None:
    """As the number of fixed points of each power."""
    action = engine_for(theory).faithful_action() if theory.kind == "group" else None
    if action is None or action.shape[1] > _MOST_POINTS:
        return None
    points = np.arange(action.shape[1])
    table = np.concatenate([points[None], action, action.argsort(1)[::-1]])
    images = np.tile(points, (len(words), 1))
    for letters in padded(words).T:
        images = np.take_along_axis(table[letters], images, 1)
    powers, counts = images, []
    for _ in points[:_MOST_GENERATORS]:
        counts.append((powers == points).sum(1))
        powers = np.take_along_axis(images, powers, 1)
    return list(map(tuple, np.transpose(counts).tolist()))
