"""The shortest words of a group or monoid, for testing which elements matrices keep apart."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from algebra_dsl.representations.evaluation import Floats
from algebra_dsl.symbolic import Engine
from algebra_dsl.symbolic.permutations.tables import SchreierTree
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import padded

_LARGEST_RADIUS = 24
_CANDIDATES = 12
"""A layer is left out if it could be this many times larger than the ball was meant to be."""


@dataclass(frozen=True)
class Ball:
    """Words in order of length. Each is an earlier one, its parent, and one more letter."""

    words: list[Letters]
    parents: np.ndarray
    last_letters: np.ndarray
    layer_ends: list[int]
    distinct: bool
    """Whether the words are proved to be different elements."""
    whole: bool
    """Whether every element is among them."""

    @classmethod
    def grow(cls, engine: Engine, size: int, finite: bool = False) -> Ball:
        """Whole layers, until there are `size` words. If words are undecided, all reduced ones."""
        theory = engine.theory
        words: list[Letters] = [()]
        parents, ends = [0], [0, 1]
        decided = finite or engine.word_method() is not None
        keys = engine.element_keys(np.zeros((1, 1), dtype=np.int64)) if decided else None
        seen, distinct = set(keys or ()), keys is not None
        while len(words) < size and (layer := range(ends[-2], ends[-1])):
            crowded = len(words) > 1 and len(layer) * len(theory.alphabet) > _CANDIDATES * size
            if crowded or (not finite and len(words[-1]) >= _LARGEST_RADIUS):
                break
            longer = [
                (parent, (*words[parent], letter))
                for parent in layer
                for letter in theory.alphabet
                if words[parent][-1:] != (-letter,)
            ]
            keys = engine.element_keys(padded([word for _, word in longer])) if distinct else None
            distinct = keys is not None
            for place, (parent, word) in enumerate(longer):
                if keys is None or keys[place] not in seen:
                    seen.add(word if keys is None else keys[place])
                    words.append(word)
                    parents.append(parent)
            ends.append(len(words))
        last_letters = np.array([0, *(word[-1] for word in words[1:])])
        return cls(words, np.array(parents), last_letters, ends[1:], distinct, ends[-2] == ends[-1])

    @property
    def radius(self) -> int:
        return len(self.words[-1])


def images(
    tree: Ball | SchreierTree, letters: Floats, probes: Floats, most: int | None = None
) -> Floats:
    """`probes @ M(word)` for the first `most` words of `tree`: `[words, probes, dim]`."""
    rows = np.empty((len(tree.parents[:most]), *probes.shape))
    rows[0] = probes
    for start, stop in pairwise(tree.layer_ends):
        if start >= len(rows):
            break
        layer = np.arange(start, min(stop, len(rows)))
        for letter in np.unique(tree.last_letters[layer]):
            own = layer[tree.last_letters[layer] == letter]
            before = rows[tree.parents[own]]
            rows[own] = (before.reshape(-1, before.shape[-1]) @ letters[letter]).reshape(
                before.shape
            )
    return rows
