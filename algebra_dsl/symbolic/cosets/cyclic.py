"""List a group from the cosets of a cyclic subgroup, which are far fewer than its elements."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from algebra_dsl.budget import Work
from algebra_dsl.symbolic.cosets.enumeration import enumerate_cosets
from algebra_dsl.symbolic.permutations.tables import (
    PointMaps,
    SchreierTree,
    cycle_lengths,
    letter_moves,
    word_map,
)
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.theory.words import period


def enumerate_over_cycle(presentation: Presentation, most_bytes: float) -> Work[PointMaps | None]:
    """The regular action, by way of the relator w^n with the highest power.

    The order is at most n times the index of <w>, and exactly that if w has a cycle of length n
    on the cosets. None if it has no such cycle, or if memory runs out.
    """
    powers = [(len(word) // period(word), word) for word in presentation.folded_relators]
    order, relator = max(powers, key=lambda power: power[0], default=(1, ()))
    if order < 3:
        return None
    root = relator[: len(relator) // order]
    cosets = yield from enumerate_cosets(presentation, [root], most_bytes)
    if cosets is None or 40 * order * cosets.size > most_bytes:
        return None
    tree = SchreierTree.of(cosets, presentation.letters)
    moves = letter_moves(tree.action)
    turn = word_map(moves, root)
    cycle = np.flatnonzero(cycle_lengths(turn[:, None]) == order)[:1].tolist()
    if not cycle:
        return None
    while len(cycle) < order:
        cycle.append(turn[cycle[-1]])
    return _lift(tree, moves, cycle)


def _lift(tree: SchreierTree, moves: np.ndarray, cycle: list[int]) -> PointMaps:
    """Element w^k t, for the tree's word t of a coset, is known by where it takes `cycle[0]`."""
    order = len(cycle)
    images = np.empty((moves.shape[1], order), dtype=moves.dtype)
    images[0] = cycle
    for start, stop in pairwise(tree.layer_ends):
        letters, parents = tree.last_letters[start:stop, None], tree.parents[start:stop]
        images[start:stop] = moves[letters, images[parents]]
    regular = np.empty((len(tree.action), *images.shape), dtype=np.int32)
    for row, generator in zip(regular, tree.action, strict=True):
        shifts = (images[generator] == generator[images[:, :1]]).argmax(axis=1)
        row[:] = generator[:, None] * order + (shifts[:, None] + np.arange(order)) % order
    return regular.reshape(len(regular), -1)
