"""The shortest words of a group or monoid, for testing which elements matrices keep apart."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.representations.evaluation import Floats
from algebra_dsl.symbolic import Engine
from algebra_dsl.symbolic.spheres import spheres
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import unpadded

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
        alphabet = engine.theory.alphabet
        distinct = finite or engine.word_method() is not None

        def keys(words: np.ndarray) -> Sequence[Hashable]:
            nonlocal distinct
            found = engine.element_keys(words) if distinct else None
            distinct = found is not None
            return [object() for _ in words] if found is None else found

        words: list[Letters] = []
        parents, ends, whole = [], [0, 0], False
        for radius, (layer, prefixes) in enumerate(spheres(keys, alphabet)):
            words += unpadded(layer)
            parents.append(ends[-2] + prefixes)
            ends.append(len(words))
            crowded = radius > 0 and len(layer) * len(alphabet) > _CANDIDATES * size
            if len(words) >= size or crowded or (not finite and radius >= _LARGEST_RADIUS):
                break
        else:
            whole = True
        last_letters = np.array([0, *(word[-1] for word in words[1:])])
        return cls(words, np.concatenate(parents), last_letters, ends[2:], distinct, whole)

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
            chosen = layer[tree.last_letters[layer] == letter]
            before = rows[tree.parents[chosen]]
            rows[chosen] = (before.reshape(-1, before.shape[-1]) @ letters[letter]).reshape(
                before.shape
            )
    return rows
