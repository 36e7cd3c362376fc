"""A finite group with its elements numbered, and multiplication in whole arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from algebra_dsl.representations.evaluation import Integers
from algebra_dsl.symbolic.permutations.tables import PointMaps, SchreierTree, letter_moves

MOST_ELEMENTS = 200_000


class Elements:
    """The group that a faithful `action` generates. Element 0 is the identity."""

    def __init__(self, action: PointMaps, order: int) -> None:
        self.order = order
        generators = range(1, len(action) + 1)
        letters = [sign * generator for generator in generators for sign in (1, -1)]
        self.tree = SchreierTree.of(_regular_action(action, order), letters)
        self.moves = letter_moves(self.tree.action)
        self.generators = self.tree.action[:, 0]
        self._layers = [slice(*ends) for ends in pairwise(self.tree.layer_ends)]

    def products(self, factors: Sequence[int] | Integers) -> Integers:
        """Row i holds `factors[i] x` for every element x."""
        table = np.empty((self.order, len(factors)), dtype=self.moves.dtype)
        table[0] = factors
        for layer in self._layers:
            letters = self.tree.last_letters[layer, None]
            table[layer] = self.moves[letters, table[self.tree.parents[layer]]]
        return table.T

    @cached_property
    def inverses(self) -> Integers:
        by_letter = self.products(self.moves[:, 0])
        inverses = np.zeros(self.order, dtype=np.int64)
        for layer in self._layers:
            letters = self.tree.last_letters[layer]
            inverses[layer] = by_letter[-letters, inverses[self.tree.parents[layer]]]
        return inverses

    @cached_property
    def real_classes(self) -> Integers:
        """Each element's conjugacy class, joined with that of its inverse. The identity's is 0."""
        undone = self.products(self.inverses[self.generators])
        targets = np.vstack([np.take_along_axis(self.tree.action, undone, axis=1), self.inverses])
        sources = np.broadcast_to(np.arange(self.order), targets.shape)
        links = (np.ones(targets.size, dtype=bool), (sources.ravel(), targets.ravel()))
        return connected_components(coo_array(links), directed=False)[1]


def orbit_action(
    start: np.ndarray,
    images: Callable[[np.ndarray], np.ndarray],
    keys: Callable[[np.ndarray], np.ndarray],
    most: int,
) -> PointMaps | None:
    """The action on the orbit of the row `start`, unless it has more than `most` members.

    `images` takes rows to `[generators, rows, ...]`, and `keys` takes them to rows of integers.
    """
    numbers: dict[bytes, int] = {}

    def number(rows: np.ndarray) -> np.ndarray:
        integers = np.ascontiguousarray(keys(rows))
        packed = integers.view((np.void, integers[0].nbytes)).ravel().tolist()
        return np.array([numbers.setdefault(key, len(numbers)) for key in packed], dtype=np.int32)

    layer, targets = start[None], []
    number(layer)
    while len(layer):
        known = len(numbers)
        reached = images(layer).reshape(-1, len(start))
        found = number(reached)
        if len(numbers) > most:
            return None
        targets.append(found.reshape(-1, len(layer)))
        distinct, first = np.unique(found, return_index=True)
        layer = reached[first[distinct >= known]]
    return np.concatenate(targets, axis=1)


def _regular_action(action: PointMaps, order: int) -> PointMaps:
    """The action on tuples of points, with enough of them to tell all elements apart."""
    images = action.astype(np.min_scalar_type(action.shape[1]))
    points = np.random.default_rng(0).permutation(action.shape[1]).astype(images.dtype)
    for doublings in range(3, len(points).bit_length() + 4):
        start = points[: 1 << doublings]
        regular = orbit_action(start, lambda rows: images[:, rows], np.asarray, order)
        if regular is not None and regular.shape[1] == order:
            return regular
    raise ValueError(f"this action is not that of a group of order {order}")
