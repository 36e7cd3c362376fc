"""Eliminate the generators that a relator defines in terms of the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from algebra_dsl.answers import Size
from algebra_dsl.budget import Work
from algebra_dsl.concrete.points import PointMaps, letter_moves, word_map
from algebra_dsl.symbolic.presentation import Presentation, embed, project, renumbering
from algebra_dsl.symbolic.solvers.base import Solver
from algebra_dsl.symbolic.verify.rewriting import check_definition
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import free_reduce, invert, padded, substitute_words

_LONGEST_IMAGE = 60
_MOST_GROWTH = 4


@dataclass(frozen=True)
class Elimination:
    """The same group on the generators `kept`, and each old letter as a word in the new ones."""

    presentation: Presentation
    kept: tuple[int, ...]
    images: dict[int, Letters]

    def apply(self, word: Letters) -> Letters:
        return substitute(word, self.images)


def substitute(word: Letters, images: Mapping[int, Letters]) -> Letters:
    """`word` with the generators in `images` replaced, freely reduced."""
    return free_reduce(substitute_words(word, images))


def eliminate(presentation: Presentation) -> Work[Elimination | None]:
    """None if no generator can go while the words stay short."""
    images: dict[int, Letters] = {generator: (generator,) for generator in presentation.generators}
    kept = list(presentation.generators)
    longest = 100 + _MOST_GROWTH * sum(map(len, presentation.relators))
    while definition := _cheapest_definition(presentation):
        check_definition(presentation.relators, *next(iter(definition.items())))
        relators = [substitute(relator, definition) for relator in presentation.relators]
        updated = {generator: substitute(word, definition) for generator, word in images.items()}
        if sum(map(len, relators)) > longest or max(map(len, updated.values())) > _LONGEST_IMAGE:
            break
        presentation = Presentation(presentation.rank, tuple((word, ()) for word in relators))
        images = updated
        kept.remove(*definition)
        yield 2 * sum(map(len, relators)) + 2 * len(images)
    if len(kept) == presentation.rank:
        return None
    names = renumbering(kept)
    renamed = {generator: project(word, names) for generator, word in images.items()}
    return Elimination(presentation.split([kept])[0], tuple(kept), renamed)


def _cheapest_definition(presentation: Presentation) -> dict[int, Letters]:
    """The generator, and its value, whose elimination adds the fewest letters."""
    uses = Counter(abs(letter) for relator in presentation.relators for letter in relator)
    choices = [
        ((len(relator) - 2) * uses[generator], -generator, relator)
        for relator in presentation.relators
        for generator, count in Counter(map(abs, relator)).items()
        if count == 1
    ]
    if not choices:
        return {}
    _, inverse, relator = min(choices)
    relator = relator if inverse in relator else invert(relator)
    place = relator.index(inverse)
    return {-inverse: relator[place + 1 :] + relator[:place]}


class Substituted(Solver):
    """A solver for the shorter presentation, put to the words of the original."""

    def __init__(self, inner: Solver, elimination: Elimination) -> None:
        self.order, self.method = inner.order, inner.method
        self._inner = inner
        self._elimination = elimination
        images = list(elimination.images.values())
        self._blocks = padded([(0,), *images, *map(invert, reversed(images))])
        """Indexed by letter, its image, padded to one width."""

    def normal_form(self, word: Letters) -> Letters:
        return embed(self._inner.normal_form(self._elimination.apply(word)), self._elimination.kept)

    def equal(self, left: Letters, right: Letters) -> bool:
        return self._inner.equal(self._elimination.apply(left), self._elimination.apply(right))

    def keys(self, words: np.ndarray) -> Sequence[Hashable]:
        return self._inner.keys(self._expanded(words))

    def element_orders(self, words: np.ndarray) -> Sequence[Size | None]:
        return self._inner.element_orders(self._expanded(words))

    def numbers(self, words: np.ndarray, ends: Sequence[int]) -> np.ndarray | None:
        width = self._blocks.shape[1]
        return self._inner.numbers(self._expanded(words), [end * width for end in ends])

    def faithful_action(self) -> PointMaps | None:
        if (action := self._inner.faithful_action()) is None:
            return None
        moves = letter_moves(action)
        return np.array([word_map(moves, word) for word in self._elimination.images.values()])

    def _expanded(self, words: np.ndarray) -> np.ndarray:
        return self._blocks[words].reshape(len(words), words.shape[1] * self._blocks.shape[1])
